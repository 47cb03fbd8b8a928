"""Ignore regions: their spellings, their geometry, and what a verifier does with them."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ctx_verifier import Camera, Detections, Frame, InputError, Verifier, notices
from ctx_verifier.frames import KITTI_CAMERA
from ctx_verifier.regions import Region, regions_of
from support.needs import need
from support.streams import BONNET, BUDGET, drive, verdicts, with_bonnet

SQUARE = Region(((0, 300), (1242, 300), (1242, 375), (0, 375)))


@pytest.mark.parametrize(
    "given",
    [
        "0,300 1242,300 1242,375 0,375",
        " 0, 300,  1242, 375 ;",
        "[[0, 300], [1242, 300], [1242, 375], [0, 375]]",
        "(0,300) (1242.0,375)",
        ["0,300 1242,375"],
        [[(0, 300), (1242, 375)]],
        np.array([[(0, 300), (1242, 375)]]),
        [0, 300, 1242, 375],
        [SQUARE],
    ],
)
def test_every_spelling_gives_the_same_region(given):
    assert regions_of(given) == (SQUARE,)


def test_a_region_may_name_its_camera():
    found = regions_of("robot::front: 0,300 1242,375; 0,300 1242,375")
    assert found == (replace(SQUARE, frame_id="robot::front"), SQUARE)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("0,300 1242", "x,y pairs"),
        ("bonnet", "x,y pairs"),
        (True, "x,y pairs"),
        ("5,5", "no area"),
        ("0,0 5,5 9,9", "no area"),
        ("0,300 1242,300 0,375 1242,375", "edges cross"),
        ("0,0.8 1,1", "pixels"),
        ("0,0 nan,5", "not in or near"),
        ("[[[0,0],[9,9]], [[20,20],[30,30]]]", "semicolon"),
        ("front: 0,0 200,40, rear: 0,300 1242,375", "semicolon"),
        (" ".join(f"{n},{n * n}" for n in range(101)), "over 100 corners"),
        (["0,0 9,9"] * 101, "up to 100"),
    ],
)
def test_a_bad_region_is_refused_with_the_cause(given, words):
    with pytest.raises(InputError, match=words):
        Verifier(ignore_regions=given)


@given(st.integers(0, 9999))
def test_mostly_inside_is_what_counting_points_says(seed):
    need("cv2")
    import cv2

    random = np.random.default_rng(seed)
    angles = (np.arange(7) + random.random(7)) * 2 * np.pi / 7  # a star, so often concave
    corners = 50 + random.uniform(10, 70, (7, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    (x1, x2), (y1, y2) = np.sort(random.uniform(0, 100, (2, 2)))
    grid = (np.arange(40) + 0.5) / 40
    outline = corners.astype(np.float32)
    points = [(x1 + x * (x2 - x1), y1 + y * (y2 - y1)) for x in grid for y in grid]
    share = np.mean([cv2.pointPolygonTest(outline, point, False) > 0 for point in points])
    assume(abs(share - 0.5) > 0.02)
    (region,) = regions_of([corners])
    assert region.holds(x1, y1, x2, y2) == (share > 0.5)


@pytest.mark.parametrize("name", ["car", "boat"])
def test_the_bonnet_goes_and_is_no_evidence_for_the_others(name):
    frames = [with_bonnet(frame, name) for frame in drive()]
    found = verdicts(frames, KITTI_CAMERA, ignore_regions=BONNET)
    for verdict, alone in zip(found, verdicts(drive(), KITTI_CAMERA), strict=True):
        assert verdict.keep.tolist() == [False, *alone.keep]
        assert verdict.scores.tolist() == [0.97, *alone.scores]
        others = {row + 1: reason for row, reason in alone.reasons.items()}
        assert pickle.loads(pickle.dumps(verdict)).reasons == {0: "in an ignore region", **others}
        assert verdict.notices == alone.notices


def judged(boxes, camera=KITTI_CAMERA, frame_id="", **options):
    detections = Detections(boxes, np.linspace(0.95, 0.99, len(boxes)), ["person"] * len(boxes))
    verifier = Verifier(**{"ignore_regions": SQUARE} | options)
    return verifier.verify(Frame(detections, camera, frame_id=frame_id))


def test_a_person_who_reaches_into_a_region_stays():
    boxes = [[100, 200, 140, 375], [300, 226, 340, 375], [500, 225, 540, 375], [np.nan] * 4]
    assert judged(boxes).keep.tolist() == [True, False, True, True]


def test_only_the_part_of_a_box_in_the_image_counts():
    assert not judged([[0, 310, 1242, 900]]).keep[0]


def test_without_pruning_an_ignored_box_is_only_reported():
    verdict = judged([[0, 310, 900, 375]], prune=False)
    assert verdict.keep[0] and verdict.rejected[0]


def test_boxes_in_other_pixels_are_not_held_against_a_region():
    verdict = judged([[10, 310, 90, 370], *[[2000, 900, 2100, 990]] * 5], Camera(1242, 375))
    assert verdict.keep.all() and isinstance(verdict.notices[0], notices.BoxesOutside)


@pytest.mark.parametrize("name", ["person", "boat"])
def test_fractions_of_the_image_are_not_all_in_a_region_at_its_corner(name):
    detections = Detections([[0.1, 0.2, 0.3, 0.9]] * 2, [0.9, 0.8], [name] * 2)
    verdict = Verifier(ignore_regions="0,0 200,40").verify(Frame(detections, KITTI_CAMERA))
    assert verdict.keep.all() and verdict.notices == (notices.FractionalBoxes(),)


def test_a_region_is_for_its_camera():
    verifier = Verifier(ignore_regions=f"front: {BONNET}", max_recall_loss=BUDGET)
    for frame in map(with_bonnet, drive()):
        front, rear = (verifier.verify(replace(frame, frame_id=name)) for name in ("front", "rear"))
        assert (front.keep[0], rear.keep[0]) == (False, True)
