"""RF1, RF2 and RF3, worked by hand, and X-means on clusters whose number is known."""

import numpy as np
import pytest

from ctx_verifier.evidence.view import CannotJudgeError
from ctx_verifier.frames import Camera
from ctx_verifier.papers.oramas.relations import hypotheses, relate, xmeans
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


def blobs(count):
    rng = np.random.default_rng(count)
    centres = np.column_stack([1.3 ** np.arange(count) * 100, rng.uniform(0, 50, count)])
    return centres, centres.repeat(200, axis=0) + rng.normal(size=(200 * count, 2))


@pytest.mark.parametrize("count", [4, 7, 12])
def test_xmeans_finds_separate_clusters(count):
    centres, points = blobs(count)
    found = xmeans(points, 4, 64)
    assert found[found[:, 0].argsort()] == pytest.approx(centres, abs=0.3)


def test_xmeans_stays_in_range():
    assert len(xmeans(blobs(1)[1], 4, 64)) == 4
    assert len(xmeans(blobs(12)[1], 4, 6)) == 6


def test_identical_points_make_one_cluster():
    assert xmeans(np.ones((500, 3)), 4, 64).tolist() == [[1, 1, 1]]
