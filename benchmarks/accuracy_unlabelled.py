"""The bundled recipe and `adapt` without images, on detectors and drives left out of both."""

from dataclasses import replace

import numpy as np
from accuracy_data import DATA, TRACKING_DETECTORS, detector_of, kept, read_source, recipe
from accuracy_downstream import downstream_rows, print_downstream
from accuracy_rig import (
    FOLDS,
    MAIN,
    SCALES,
    fewer,
    geometric_mean,
    pooled,
    print_table,
    run,
    split,
)

from ctx_verifier import Camera, Detections, Frame, Labels, adapt, train
from ctx_verifier.evaluation.evaluate import evaluate

SOURCES = (*TRACKING_DETECTORS, "mot17")
GROUPS = (("yolox", "rrc"), ("pointrcnn", "yolov3"), ("mot17",))  # Left out together, to save time.
CROP = np.array([220.0, 60, 1020, 375])


def rescaled(drive, factor=2):
    """The verifier's input only: labels and the scoring rules stay in KITTI's pixels."""
    camera = Camera(1242 * factor, 375 * factor)
    frames = [
        Frame(Detections(found.boxes * factor, found.scores, found.classes), camera, frame.stamp)
        for frame in drive.frames
        for found in [frame.detections]
    ]
    return replace(drive, frames=frames)


def cropped(drive):
    """The boxes and objects that are mostly inside CROP, clipped to it."""

    def cut(boxes):
        clipped = np.clip(boxes, np.tile(CROP[:2], 2), np.tile(CROP[2:], 2))
        rows = np.flatnonzero(clipped[:, 2] - clipped[:, 0] > (boxes[:, 2] - boxes[:, 0]) / 2)
        return clipped[rows] - np.tile(CROP[:2], 2), rows

    frames, kept, camera = [], [], Camera(*(CROP[2:] - CROP[:2]).astype(int))
    for frame, labels in zip(drive.frames, drive.labels, strict=True):
        boxes, rows = cut(frame.detections.boxes)
        found = frame.detections.select(rows)
        frames.append(Frame(Detections(boxes, found.scores, found.classes), camera, frame.stamp))
        boxes, rows = cut(labels.boxes)
        fields = (labels.occlusion, labels.truncation, labels.crowd, labels.tracks)
        kept.append(Labels(boxes, [labels.classes[i] for i in rows], *(f[rows] for f in fields)))
    return replace(drive, frames=frames, labels=kept)


def thinned(drive):
    """A 10 Hz drive at 5 Hz."""
    rows = [i for i, frame in enumerate(drive.frames) if round(frame.stamp * 10) % 2 == 0]
    frames, labels = ([each[i] for i in rows] for each in (drive.frames, drive.labels))
    return replace(drive, frames=frames, labels=labels, frame_names=None)


CHANGES = {"rescaled": rescaled, "cropped": cropped, "at 5 Hz": thinned}


def base_model(source, fold):
    """The recipe without images, fitted without a source's group and without a fold's drives."""
    [group] = [each for each in GROUPS if source in each]
    tested = {f"kitti/{drive.name}" for drive in split(read_source(DATA, "yolox"), fold)[1]}

    def left_out(run):
        if source == "mot17":
            return run.name.startswith("mot17")
        return run.name in tested or (run.name.startswith("kitti") and detector_of(run) in group)

    def build():
        # A clip is a part of a drive that is there without images too.
        runs = [
            replace(run, images=None)
            for run in recipe().combiner + recipe().held_out
            if not left_out(run) and not (run.images and detector_of(run) in TRACKING_DETECTORS)
        ]
        return train(runs, recipe().settings)

    return kept(f"boxes-without-{group[0]}-{fold}", build)


def one_fold(source, fold):
    """Verdicts on a fold of a source, by kind of run, from models that saw neither."""
    drives = read_source(DATA, source)
    # No other source has MOT17's drives, so one model serves all its folds.
    folds = FOLDS if source == "mot17" else [fold]
    base, scale, results = base_model(source, fold), SCALES.get(source), []
    for own in folds:
        unlabelled, test = split(drives, own)
        verdicts = {"": run(base, test, score_scale=scale)}
        unlabelled = [replace(drive, labels=None) for drive in unlabelled]
        verdicts["adapted"] = run(adapt(unlabelled, base=base, jobs=1), test)
        if source == "yolox":
            verdicts |= {
                name: run(base, list(map(change, test))) for name, change in CHANGES.items()
            }
        results.append(verdicts)
    return results


def scored(drives, folds, kind):
    if kind in ("cropped", "at 5 Hz"):
        drives = list(map(CHANGES[kind], drives))
    verdicts = [
        [replace(v, input=f.detections) for v, f in zip(answers, drive.frames, strict=True)]
        for drive, answers in zip(
            drives, pooled(drives, [fold[kind] for fold in folds]), strict=True
        )
    ]
    return evaluate(drives, verdicts)


def main(workers):
    calls = [(source, fold) for source in SOURCES for fold in ([0] if source == "mot17" else FOLDS)]
    results = list(zip(calls, workers.map("training", one_fold, calls), strict=True))
    rows, gains, downstream = [], [], {"": [], "adapted": []}
    for source in SOURCES:
        drives = read_source(DATA, source)
        folds = [fold for (own, _), found in results if own == source for fold in found]
        runs = {kind: scored(drives, folds, kind) for kind in folds[0]}
        for kind in downstream.keys() & runs.keys():
            verdicts, scale = (
                pooled(drives, [f[kind] for f in folds]),
                SCALES.get(source, "probability"),
            )
            downstream[kind].append(downstream_rows(source, drives, verdicts, runs[kind], scale))
        adapted = runs.pop("adapted", None)
        for kind, scores in runs.items():
            for name, raw in scores.raw.items():
                lost, new = scores.pruning[name], [scores.verified[name]]
                new += [adapted.verified[name]] if adapted and not kind else []
                cells = [
                    (f"{each['ap'] - raw['ap']:+.2f}", f"{fewer(raw, each):.2f}") for each in new
                ]
                pruning = (
                    f"{lost.false_boxes_removed_percent:.1f}",
                    f"{lost.objects_lost_percent:.2f}",
                )
                case = f"{source} {name} {kind}".strip()
                rows.append([case, *cells[0], *pruning, *(cells[1] if cells[1:] else ("", ""))])
                if source in MAIN and not kind:
                    gains.append([fewer(raw, each) for each in new])
    header = ["Left out", "AP change", "Times fewer", "False removed, %", "Objects lost, %"]
    print_table("Without labels", [*header, "`adapt`: AP change", "Times fewer"], rows)
    bundled, adapted = map(geometric_mean, zip(*gains, strict=True))
    print(f"\nyolox and pointrcnn: {bundled:.2f} times fewer false boxes; adapted, {adapted:.2f}.")
    print_downstream("The bundled recipe", downstream[""])
    print_downstream("After `adapt`", downstream["adapted"])
