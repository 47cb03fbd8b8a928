"""What the bundled model loses when the images are bad, and the boxes are those of good ones."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from accuracy_data import held_out, read_clips, recipe
from accuracy_pixels import CLASSES, least_objects, verified
from accuracy_rig import print_table

from ctx_verifier import Model
from ctx_verifier.evaluation.evaluate import evaluate

NOISE = np.random.default_rng(0).integers(0, 8, (1080, 1920, 3), np.uint8)


def with_noise(image):
    return cv2.add(image, NOISE[: image.shape[0], : image.shape[1]])


FAULTS = {
    "None": lambda image: image,
    "Dark: a tenth of the light, with noise": lambda image: with_noise(image // 10),
    "Blurred by 2 px": lambda image: cv2.GaussianBlur(image, (0, 0), 2),
    "Blurred by 6 px": lambda image: cv2.GaussianBlur(image, (0, 0), 6),
    "Grey": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
    "Red and blue swapped": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2RGB),
    "Lens covered": lambda image: with_noise(0 * image),
    "Wrong camera": None,
}


def spoilt(fault, images, others, index):
    if FAULTS[fault]:
        return FAULTS[fault](images(index))
    return cv2.resize(others.images(index % len(others.frames)), images(index).shape[1::-1])


def measure(fault, cases):
    """The worst figures over some cases, each a list of runs."""
    lost, objects, removed, looked = [], [], [], []
    for runs in cases:
        runs = [
            replace(run, images=partial(spoilt, fault, run.images, others))
            for run, others in zip(runs, runs[1:] + runs[:1], strict=True)
        ]
        verdicts = verified(Model.bundled(), runs)
        scores = evaluate(runs, verdicts)
        looked += [each.looked.any() for run in verdicts for each in run if each.judged.any()]
        lost += [scores.pruning[name].objects_lost_percent for name in CLASSES]
        removed += [scores.pruning[name].false_boxes_removed_percent for name in CLASSES]
        objects += [least_objects(scores, name) for name in CLASSES]
    least = min(float(each) for each in objects if each != "-")
    return [
        fault,
        f"{max(lost):.2f}",
        least,
        f"{np.mean(removed):.1f}",
        f"{100 * np.mean(looked):.0f}",
    ]


def main(workers):
    clips = read_clips("yolox-nano", {run.name for run in recipe().held_out})
    cases = [held_out("bdd100k nanodet"), clips]
    header = ["Fault", "Largest loss, %", "Objects at the worst threshold, % of raw"]
    header += ["False removed, %", "Frames with looks, %"]
    print_table(
        "Bad images", header, workers.map("verifying", measure, [(f, cases) for f in FAULTS])
    )
