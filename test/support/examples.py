"""Views and training examples for the tests of evidence."""

from dataclasses import replace

import numpy as np

from ctx_verifier.evidence.view import View
from ctx_verifier.frames import KITTI_CAMERA
from ctx_verifier.training.data import examples_of
from support.street import street_recording

CLASSES = ("car", "pedestrian")


def view_of(boxes, classes=0, scores=0.0, *, poses=None, camera=KITTI_CAMERA, scene=None):
    count = len(boxes)
    poses = None if poses is None else np.array(poses, dtype=float)
    boxes, scores = np.array(boxes, dtype=float), np.full(count, scores, dtype=float)
    return View(boxes, np.full(count, classes), scores, poses, camera, None, scene)


def street_examples(seeds, frames=40):
    """Generated drives, with a made-up pose for each box."""
    examples = [
        example
        for seed in seeds
        for example in examples_of(
            street_recording(seed, frames), seed, CLASSES, "probability", "voc"
        )
    ]
    for example in examples:
        example.view.poses = 3 * np.sin(example.view.boxes[:, 0] / 90)
    return examples


def first_box_only(example):
    view = view_of(example.view.boxes[:1])
    return replace(example, view=view, true=example.true[:1], known=example.known[:1])


def believe(method, view):
    return method.assess(view).belief
