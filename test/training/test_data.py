from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier.frames import KITTI_CAMERA, Camera
from ctx_verifier.training.data import Coverage, common_camera
from support.examples import street_examples
from support.models import unseen_drive
from support.random_images import iou


def test_coverage_counts_each_object_once_for_each_class_on_it():
    examples, rng = street_examples([0, 1], frames=10), np.random.default_rng(0)
    pruned, kept = [], {}
    for frame, example in enumerate(examples):
        example.view.classes = rng.integers(2, size=len(example.view))
        for box, label in zip(example.view.boxes, example.view.classes, strict=True):
            pruned.append(rng.random() < 0.5)
            for index, target in enumerate(example.labels.boxes):
                if iou(box, target) >= 0.3:
                    key = frame, index, label
                    kept[key] = kept.get(key, False) or not pruned[-1]
    coverage = Coverage.of(examples, 2)
    found = zip(coverage.frames, coverage.classes, coverage.lost(np.array(pruned)), strict=True)
    assert sorted(found) == sorted((key[0], key[2], not stays) for key, stays in kept.items())


def test_tracks_are_counted_once_in_each_drive():
    examples = street_examples([0, 1], frames=10)
    tracks = {
        (example.drive, example.labels.tracks[label], example.view.classes[box])
        for example in examples
        for box, label in np.argwhere(example.covers)
    }
    assert Coverage.of(examples, 2).track_shares.sum() == pytest.approx(len(tracks))


@pytest.mark.parametrize(
    ("other", "common"), [(Camera(1224, 370), KITTI_CAMERA), (Camera(640, 480), None), (None, None)]
)
def test_a_model_is_tied_to_a_camera_that_saw_every_frame(other, common):
    first, second = unseen_drive().frames[:2]
    assert common_camera([first, replace(second, camera=other)]) == common
