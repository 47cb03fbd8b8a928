"""Whether the recall budget holds after training on few drives, and behind new detectors."""

import os
from pathlib import Path

import numpy as np
from accuracy_downstream import downstream_rows, print_downstream
from accuracy_rig import DATA, MAIN, fewer, pooled, print_table, run, trained
from train_bundled import read_source

from ctx_verifier import Camera, Model
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings

SPLITS = 20
CLASSES = ("car", "pedestrian")
SMALL_DETECTORS = ("yolox-nano", "nanodet")
# Each set's detections and labels. None had a part in building the bundled model.
STILLS = {
    "bdd100k": ("detections/{}.json", "instances.json"),
    "voc2007": ("detections/{}_b.json", "instances_b.json"),
    "exdark": ("detections/{}.json", "instances.json"),
    "wheelchairs": ("detections/{}.json", "instances.json"),
}
MOT15_FPS = {"0000": 14, "0001": 25, "0002": 25}


def one_split(source, number):
    """The pruning figures on all other drives, after training on 3 to 7 random ones."""
    drives, rng = read_source(DATA, source), np.random.default_rng([MAIN.index(source), number])
    picked = rng.choice(len(drives), rng.integers(3, 8), replace=False)
    training = [drives[index] for index in sorted(picked)]
    test = [drive for drive in drives if drive not in training]
    return evaluate(test, pooled(test, [trained(training, test)])).pruning


def few_drives(workers):
    rows = []
    for source in MAIN:
        results = workers.map("splitting", one_split, [(source, n) for n in range(SPLITS)])
        lost, removed = (
            np.array([[getattr(each[name], key) for name in CLASSES] for each in results])
            for key in ("objects_lost_percent", "false_boxes_removed_percent")
        )
        summaries = (lost.max(axis=0).round(2), (removed > 0).sum(axis=0), removed.mean(0).round(1))
        held = f"{(lost <= 1).all(axis=1).sum()} of {SPLITS}"
        rows.append([source, held, *(" / ".join(map(str, values)) for values in summaries)])
    header = ["Detector", "Budget held", "Largest loss, %", "Splits that prune", "False removed, %"]
    print_table("Training on 3 to 7 random drives (car / pedestrian)", header, rows)


def unseen_set(images, name, detector):
    """Rows of the bundled model's pruning figures, and for video those of `downstream_rows`."""
    if name == "mot15":
        paths = images / name / "detections" / detector, images / name / "label_02"
        drives = [
            read_recordings(*paths, ReadOptions((drive,), Camera(640, 480), fps))[0]
            for drive, fps in MOT15_FPS.items()
        ]
    else:
        drives = read_recordings(*(images / name / path.format(detector) for path in STILLS[name]))
    verdicts = pooled(drives, [run(Model.bundled(), drives)])
    scores, case = evaluate(drives, verdicts), f"{name} {detector}"
    rows = [
        [
            f"{case} {each}",
            f"{scores.pruning[each].objects_lost_percent:.2f}",
            f"{scores.pruning[each].false_boxes_removed_percent:.1f}",
            f"{fewer(scores.raw[each], scores.verified[each]):.2f}",
        ]
        for each in CLASSES
        if each in scores.raw
    ]
    if name in STILLS:
        return rows, ([], [])
    return rows, downstream_rows(case, drives, verdicts, scores, "probability", MOT15_FPS)


def main(workers):
    if images := os.environ.get("CTX_IMAGES"):
        calls = [(Path(images), name, d) for name in (*STILLS, "mot15") for d in SMALL_DETECTORS]
        rows, downstream = zip(*workers.map("verifying", unseen_set, calls), strict=True)
        header = ["Set, detector, class", "Objects lost, %", "False removed, %", "Times fewer"]
        print_table("The bundled model on new detectors", header, [r for own in rows for r in own])
        print_downstream("The bundled model on mot15", downstream)
    few_drives(workers)
