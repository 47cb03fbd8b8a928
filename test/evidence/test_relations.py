"""RF1, RF2 and RF3, worked by hand."""

import numpy as np
import pytest

from ctx_verifier.evidence.relations import hypotheses, relate
from ctx_verifier.evidence.view import CannotJudgeError
from ctx_verifier.frames import Camera
from support.examples import view_of

# Centres (120, 65) and (60, 30); scales 20 and 10; aspect ratios 4 and 1.
BOXES = [[100, 60, 140, 70], [55, 25, 65, 35]]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("RF1", [60, 35, 6 - 2 * np.pi]),
        ("RF2", [20 + 40 * 2, 15 + 20 * 2, 2, 4]),
        ("RF3", [60, 35]),
    ],
)
def test_by_hand(form, expected):
    described = hypotheses(view_of(BOXES, poses=[3, -3], camera=Camera(200, 100)), form)
    assert relate(described[:1], described[1:], form)[0] == pytest.approx(expected)


@pytest.mark.parametrize("poses", [None, [0.5, np.nan]])
def test_rf1_refuses_a_box_without_a_pose(poses):
    with pytest.raises(CannotJudgeError, match="pose"):
        hypotheses(view_of(BOXES, poses=poses), "RF1")


def test_only_rf2_needs_a_camera():
    assert hypotheses(view_of(BOXES, camera=None), "RF3").shape == (2, 2)
    with pytest.raises(CannotJudgeError, match="image size"):
        hypotheses(view_of(BOXES, camera=None), "RF2")
