"""Contacts, layout, overlap and placement against loops over pairs of boxes."""

import math

import numpy as np
import pytest

from ctx_verifier.evidence import layout, overlap, placement
from ctx_verifier.frames import Camera
from support.examples import view_of
from support.models import random_boxes
from support.random_images import area, iou, shared_area


@pytest.fixture(params=[1, 2, 5, 25])
def view(request):
    count, rng = request.param, np.random.default_rng(request.param)
    scores = rng.integers(-4, 8, count) / 2  # with ties
    return view_of(random_boxes(rng, count), rng.integers(2, size=count), scores)


def likely(score):
    return 1 / (1 + math.exp(-score))


def others(view, row):
    """Each other box, its score, and whether it has the row's class."""
    return [
        (view.boxes[j], view.scores[j], view.classes[j] == view.classes[row])
        for j in range(len(view))
        if j != row
    ]


def assert_features(features, measured, expected):
    assert measured.shape == (len(expected), len(features))
    for feature, column in zip(features, measured.T, strict=True):
        wanted = [row[feature.id] for row in expected]
        np.testing.assert_allclose(column, wanted, atol=1e-4, err_msg=feature.id)


def test_contacts_are_the_pairs_that_touch(view):
    expected = {(i, i): [0, 0, 0] for i in range(len(view))}
    for i, j in np.ndindex(len(view), len(view)):
        a, b = view.boxes[i], view.boxes[j]
        if i != j and shared_area(a, b):
            expected[i, j] = [iou(a, b), shared_area(a, b) / area(a), shared_area(a, b) / area(b)]
    pairs = list(zip(view.contacts.box, view.contacts.other, strict=True))
    assert pairs == sorted(expected)
    np.testing.assert_allclose(view.contacts.shares.T, [expected[p] for p in pairs], atol=1e-5)
    copies = [(i, j) for i, j in pairs if expected[i, j][0] >= 0.5]
    same = [(i, j) for i, j in copies if view.classes[i] == view.classes[j]]
    assert list(zip(*view.duplicates, strict=True)) == same


def literal_overlap(view, row):
    box, values = view.boxes[row], {feature.id: 0 for feature in overlap.FEATURES}
    for other, score, same in others(view, row):
        stronger, kind = score > view.scores[row], "" if same else "_of_other_class"
        inside, held = (shared_area(box, other) / area(each) for each in (box, other))
        for name, value in {
            f"iou_with_stronger{kind}": iou(box, other) * stronger,
            f"iou_with_likely{kind}": iou(box, other) * likely(score),
            "share_inside_likely": inside * likely(score) * same,
            "share_held_of_likely": held * likely(score) * same,
        }.items():
            values[name] = max(values[name], value)
        values["share_inside_stronger"] += inside * stronger * same
        if other[3] > box[3]:
            values["share_hidden_by_nearer"] += inside
        else:
            values["farther_boxes_hidden"] += held * likely(score)
    return values


def test_overlap(view):
    expected = [literal_overlap(view, row) for row in range(len(view))]
    assert_features(overlap.FEATURES, overlap.Overlap().measure(view, None), expected)


def literal_layout(view, row):
    left, top, right, foot = view.boxes[row]
    height, strength = foot - top, math.asinh(view.scores[row])
    own = foreign = strengths = tops = feet = heights = 0
    for (x1, y1, x2, y2), score, same in others(view, row):
        both, taller = height + y2 - y1, math.log(height / (y2 - y1))
        sideways = (left + right - x1 - x2) / 2 / both
        pull = likely(score) ** 2 / (1 + sideways**2 + 4 * taller**2)
        own += pull * same
        foreign += pull * (not same)
        strengths += pull * same * math.asinh(score)
        tops += pull * (top - y1) / both
        feet += pull * (foot - y2) / both
        heights += pull * taller
    support, neighbours = own + foreign + 0.05, strengths / (own + 0.05)
    return {
        "class": view.classes[row],
        "score": strength,
        "aspect_ratio": math.log((right - left) / height),
        "neighbours_of_own_class": own,
        "neighbours_of_other_classes": foreign,
        "neighbours_score": neighbours,
        "score_above_neighbours": strength - neighbours,
        "top_below_neighbours": tops / support,
        "foot_below_neighbours": feet / support,
        "height_above_neighbours": heights / support,
    }


def test_layout(view):
    expected = [literal_layout(view, row) for row in range(len(view))]
    assert_features(layout.FEATURES, layout.Layout().measure(view, None), expected)


@pytest.mark.parametrize("box", [[100, 200, 300, 280], [700, 200, 900, 280]])
@pytest.mark.parametrize("scale", [1, 3])
def test_placement_of_a_box_and_its_mirror_image(box, scale):
    view = view_of([np.multiply(box, scale)], camera=Camera(1000 * scale, 400 * scale))
    expected = {
        "height": 0.2,
        "width": 0.2,
        "column": (box[0] + box[2]) / 2000,
        "distance_from_centre": 0.3,
        "top_row": 0.5,
        "foot_row": 0.7,
        "distance_from_side": 0.1,
        "foot_below_horizon": 120 / 80,
        "sideways_offset": 300 / 80,
        "bearing": math.atan(120 / 300),
    }
    assert_features(placement.FEATURES, placement.Placement(0.4).measure(view, None), [expected])


def test_the_horizon_is_the_median_top_of_the_best_boxes():
    views = [
        view_of([[0, 10, 50, 390], [0, top, 50, 390]], scores=[0, 1], camera=Camera(1000, 400))
        for top in (100, 120, 300)
    ]
    assert placement.horizon_of(views) == pytest.approx(0.3)
    assert placement.horizon_of([view_of([[0, 10, 50, 390]], camera=None)]) == 0.5
