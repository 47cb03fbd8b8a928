"""Rules 6 and 7: what a stack that thresholds or tracks the published scores is given."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from ctx_verifier import Detections, Frame, Model, Settings, Verifier, train
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.evaluation.runs import verify_recordings
from ctx_verifier.evidence.view import Past
from ctx_verifier.formats.sources import ReadOptions, read_recordings
from ctx_verifier.frames import KITTI_CAMERA
from support.examples import view_of
from support.models import joined, run, unseen_drive

FORMAT_1 = Path(__file__).with_name("stored_models") / "format_1"
PARKED = np.array([[100.0, 180, 260, 260], [900, 175, 1010, 235]])
WALKER = np.array([600.0, 160, 630, 240])
FOCAL_LENGTH = 721  # KITTI's, in pixels


def kitti(data, detector, sequences):
    root = data / "kitti-tracking"
    options = ReadOptions(tuple(sequences.split()))
    return read_recordings(root / "detections" / detector, root / "label_02", options)


@cache
def yolox_model(data):
    return train(kitti(data, "yolox", "1 4 12 14 15 17"), Settings(jobs=1))


@pytest.fixture(scope="module", params=["bundled", "trained", "context", "adapted", "mrf"])
def model(request):
    if request.param == "trained":
        return yolox_model(request.getfixturevalue("data"))
    if request.param == "bundled":
        return Model.bundled()
    return Model.load(FORMAT_1 / f"{request.param}.npz")


def published(model, scores, box=WALKER, name="Pedestrian", rate=10, motion=lambda time: (0, 0)):
    """The scores published for one box beside two parked cars; 0 where it is absent or pruned."""
    verifier, jitter, out = Verifier(model), np.random.default_rng(0), []
    for index, score in enumerate(scores):
        boxes = np.vstack([PARKED, box]) + np.tile(motion(index / rate), 2)
        found = Detections(boxes, [*jitter.uniform(0.9, 0.95, 2), score], ["Car", "Car", name])
        found = found.select(found.scores > 0)
        verdict = verifier.verify(Frame(found, KITTI_CAMERA, index / rate))
        assert verdict.judged.all()
        out.append(verdict.scores[-1] * verdict.keep[-1] if score else 0)
    return np.array(out)


def test_a_new_pedestrian_is_published_at_once(model):
    assert published(model, [0] * 20 + [0.8] * 30)[20:].min() >= 0.7


def test_a_new_pedestrian_scored_six_tenths_passes_a_threshold_of_a_half(data):
    for model in (Model.bundled(), yolox_model(data)):
        assert published(model, [0] * 20 + [0.6] * 30)[20:].min() >= 0.5


def test_a_pedestrian_who_steps_out_is_not_held_back_by_the_past(model):
    assert published(model, [0.1] * 30 + [0.8] * 10)[30:].min() >= 0.7


@pytest.mark.parametrize(
    ("rate", "motion"),
    [
        pytest.param(2, lambda time: (150 * time - 200, 0), id="2 Hz"),
        pytest.param(
            10, lambda time: (FOCAL_LENGTH * np.tan(np.radians(30 * time - 8)), 0), id="turn"
        ),
        pytest.param(10, lambda time: (0, 45 * np.cos(10 * np.pi * time)), id="pitching"),
    ],
)
def test_a_pedestrian_whom_history_cannot_link_is_published(model, rate, motion):
    thin = np.array([600.0, 170, 612, 205])
    assert published(model, [0.8] * 7, thin, rate=rate, motion=motion).min() >= 0.7


@pytest.mark.parametrize("height", [12, 40])
def test_steady_junk_in_the_sky_is_not_raised(model, height):
    sky = np.array([500.0, 20, 500 + 1.5 * height, 20 + height])
    assert published(model, [0.4] * 50, sky, "Car").max() <= 0.4


def test_a_dip_on_a_good_track_is_raised_but_not_above_the_tracks_best():
    dip = published(Model.bundled(), [0.85] * 20 + [0.4], PARKED[0] + [300, 0, 300, 0], "Car")[-1]
    assert 0.45 < dip < 0.85


def test_a_new_copy_is_doubted_but_for_an_unknown_detector_neither_box_is_lowered():
    def last_verdict(*last):
        frames = [
            Frame(Detections([WALKER, WALKER + 1][: len(s)], s, ["person"] * len(s)), None, i / 10)
            for i, s in enumerate([[0.82], [0.84], last])
        ]
        return run(Model.bundled(), frames, prune=False)[-1]

    copied, alone = last_verdict(0.86, 0.8), last_verdict(0.8)
    assert copied.scores.tolist() == [0.86, 0.8]
    assert copied.probabilities[1] < alone.probabilities[0]


def test_no_evidence_takes_more_than_nine_points_off_a_good_score():
    scores = np.linspace(0.6, 0.999, 20)
    view = view_of([WALKER] * 20, scores=np.log(scores / (1 - scores)))
    view.past = Past(None, np.full(20, 5.0))
    log_odds = Model.bundled().rescoring.publish(view, mode=0, support=np.full(20, -9.0))
    assert 1 / (1 + np.exp(-log_odds)) == pytest.approx(scores - 0.09, abs=1e-3)


def test_the_verdict_keeps_the_probability_beside_the_published_score(any_model):
    verdicts = run(any_model, unseen_drive().frames, rescore=False)
    probabilities = joined(verdicts, "probabilities")
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    assert np.abs(probabilities - joined(verdicts)).max() > 0.1
    [passed] = run(any_model, [Frame(Detections([WALKER], [0.5], ["Tram"]))])
    assert np.isnan(passed.probabilities).all()


@pytest.mark.parametrize("bundled", [False, True])
def test_thresholds_keep_the_objects_of_real_unseen_drives(data, bundled):
    verifier = Verifier(Model.bundled() if bundled else yolox_model(data))
    drives = kitti(data, "yolox", "0" if bundled else "0 3 6 10 11")
    scores = evaluate(drives, verify_recordings(verifier, drives, jobs=1))
    assert scores.verified["car"] != scores.raw["car"]
    for figures in scores.downstream.values():
        assert not any(each.falls_short for each in figures)
