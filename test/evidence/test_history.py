import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier.evidence.history import FEATURES, MAX_TRACKS, History
from support.examples import view_of

BOX = np.array([100.0, 100, 200, 180])
FAR = np.add(BOX, [600, 0, 600, 0])
IDS = [feature.id for feature in FEATURES]


def see(history, stamp, boxes=(BOX,), classes=0, scores=1.0):
    """The features by id, or None."""
    values = history.update(replace(view_of(boxes, classes, scores), stamp=stamp))
    return None if values is None else dict(zip(IDS, values.features.T.tolist(), strict=True))


def watching(*stamps):
    history = History()
    for stamp in stamps:
        see(history, stamp)
    return history


def test_means_are_weighted_sums_over_the_track():
    rng = np.random.default_rng(0)
    stamps, scores = np.cumsum(rng.integers(2, 20, 15) / 100), rng.normal(0, 2, 15)
    history = History()
    see(history, -0.1, [FAR])
    for stamp, score in zip(stamps, scores, strict=True):
        seen = see(history, stamp - stamps[0], scores=score)
    steps = [0.1, *np.diff(stamps)]
    for span, seconds in (("short", 0.25), ("long", 1.5)):
        weights = [
            (1 - math.exp(-step / seconds)) * math.exp((stamp - stamps[-1]) / seconds)
            for stamp, step in zip(stamps, steps, strict=True)
        ]
        mean = np.average(np.arcsinh(scores), weights=weights)
        assert seen[f"presence_{span}"] == pytest.approx([sum(weights)], abs=1e-4)
        assert seen[f"mean_score_{span}"] == pytest.approx([mean], abs=1e-4)
        assert seen[f"mean_aspect_ratio_{span}"] == pytest.approx([math.log(100 / 80)], abs=1e-4)


@pytest.mark.parametrize("rate", [5, 10, 30, 60])
def test_age_presence_and_speed_go_by_time_and_not_by_frames(rate):
    history = History()
    see(history, -1 / rate, [FAR])
    for stamp in np.arange(rate + 1) / rate:
        seen = see(history, stamp, [BOX + stamp * np.array([40, 0, 40, 0])])
    assert seen["age"] == pytest.approx([1], abs=0.01)
    assert seen["presence_long"] == pytest.approx([1 - math.exp(-(1 + 1 / rate) / 1.5)], abs=0.01)
    assert seen["sideways_speed"] == pytest.approx([2 * 40 / 80], abs=0.01)  # of both edges
    assert seen["iou_with_prediction"] == pytest.approx([1], abs=0.01)


def test_a_box_elsewhere_or_of_another_class_is_new():
    seen = see(watching(0, 0.1), 0.2, [BOX, FAR, BOX], classes=[1, 0, 0])
    assert seen["iou_with_prediction"] == pytest.approx([0, 0, 1])
    assert seen["age"][:2] == [0, 0]


def test_only_the_closest_of_two_boxes_inherits_the_whole_track():
    copy, heir = see(watching(0, 0.1), 0.2, [BOX + 10, BOX])["age"]
    assert 0 < copy < heir / 2


@pytest.mark.parametrize(("missed", "remembered"), [(4, True), (8, False)])
def test_a_missed_object_is_remembered_for_a_while(missed, remembered):
    history = watching(0)
    for frame in range(1, missed + 1):
        see(history, frame / 10, [FAR])
    assert (see(history, (missed + 1) / 10)["age"][0] > 0) == remembered


@pytest.mark.parametrize("stamp", [None, 5.2, 5.15, 4.3])
def test_a_still_or_a_repeated_or_late_frame_has_no_past_and_leaves_no_trace(stamp):
    history = watching(5, 5.1, 5.2)
    assert see(history, stamp, scores=-4.0) is None
    assert see(history, 5.3) == see(watching(5, 5.1, 5.2), 5.3)


@pytest.mark.parametrize("stamp", [0.0, 6.3, 1.8e9])
def test_a_jump_in_time_starts_afresh(stamp):
    history = watching(5, 5.1, 5.2)
    assert see(history, stamp) is None
    assert see(history, stamp + 0.1) == see(watching(0), 0.1)


@pytest.mark.parametrize("stamp", [math.nan, math.inf, -math.inf])
def test_history_recovers_from_a_stamp_that_is_not_finite(stamp):
    history = watching(0, 0.1)
    assert see(history, stamp) is None
    see(history, 0.2)
    assert see(history, 0.3)["iou_with_prediction"] == pytest.approx([1])


def test_memory_is_bounded_when_no_box_is_ever_continued():
    history, sizes = History(), []
    for frame in range(40):
        corners = np.column_stack([np.arange(200) * 50, np.full(200, frame * 50)])
        see(history, frame / 1000, np.hstack([corners, corners + 20]))
        sizes.append(len(pickle.dumps(history)))
    assert sizes[0] < sizes[20] == sizes[-1] < 200 * MAX_TRACKS


def test_the_gap_is_the_distance_from_the_tracks_fading_best_score():
    history = History()
    for stamp, score in ((0, 2.0), (0.1, 1.0), (0.2, 1.0)):
        view = replace(view_of([BOX, BOX + 10, FAR], scores=[score, 0.5, 0]), stamp=stamp)
        past = history.update(
            view if stamp == 0.2 else replace(view_of([BOX], 0, score), stamp=stamp)
        )
    assert past.gaps_to_best == pytest.approx(
        [math.asinh(2) - 0.02 - math.asinh(1), 0, 0], abs=1e-5
    )
