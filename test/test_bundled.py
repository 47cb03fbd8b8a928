"""What must hold of the bundled model, however it is retrained."""

from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Camera, Detections, Frame, Model
from ctx_verifier.model import BUNDLED
from support.models import assert_same, changed, joined, run, unseen_drive

MODEL = Model.bundled()
FRAMES = unseen_drive().frames


def test_it_is_small_tied_to_no_camera_and_never_saw_sequence_0000():
    assert BUNDLED.stat().st_size < 4_000_000
    assert (MODEL.camera, MODEL.score_scale, MODEL.budget.default) == (None, "probability", 0.01)
    assert "kitti/0004" in MODEL.info["sequences"]
    assert "kitti/0000" not in MODEL.info["sequences"]


@pytest.mark.parametrize(
    "names",
    [
        ("car", "Car", "CAR"),
        ("person", "Person", "PEDESTRIAN"),
        ("cyclist", "Cyclist"),
        ("truck", "Truck"),
        ("bus", "BUS"),
    ],
)
def test_it_knows_its_classes_in_any_letter_case(names):
    frames = [Frame(Detections([[100, 150, 160, 220]], [0.7], [name])) for name in names]
    verdicts = run(MODEL, [FRAMES[0], *frames])[1:]  # one score alone is never judged
    assert joined(verdicts, "judged").all()
    assert len(set(joined(verdicts))) == 1
    assert [verdict.input.classes[0] for verdict in verdicts] == list(names)


def test_the_image_size_is_not_read():
    assert_same(run(MODEL, [replace(frame, camera=None) for frame in FRAMES]), run(MODEL, FRAMES))


@pytest.mark.parametrize(("scale", "shift"), [(1, (300, 700)), (0.25, (0, 0)), (3.1, (-40, 90))])
def test_shifting_or_rescaling_the_image_changes_no_judgement(scale, shift):
    moved = [
        replace(changed(f, boxes=f.detections.boxes * scale + shift * 2), camera=Camera(4000, 3000))
        for f in FRAMES
    ]
    before, after = (run(MODEL, frames, max_recall_loss=0.1) for frames in (FRAMES, moved))
    # Rounding may carry a rare feature across a tree's threshold.
    assert (
        np.mean(np.abs(joined(before, "probabilities") - joined(after, "probabilities")) > 1e-4)
        < 0.02
    )
    assert np.mean(joined(before, "keep") != joined(after, "keep")) < 0.01
