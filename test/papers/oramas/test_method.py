"""`--method cautious` against the exact, literal implementation."""

from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.metrics import average_precision, of_class
from ctx_verifier.evidence.examples import Boxes
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.model import _pack, _unpack
from ctx_verifier.papers.oramas.method import CautiousSettings, add_combiner, fit, fit_relational
from ctx_verifier.training.data import examples_of
from ctx_verifier.training.settings import Settings
from ctx_verifier.training.train import train
from support.examples import CLASSES, believe, first_box_only, street_examples, view_of
from support.literal_cautious import LiteralCautious
from support.models import changed, training_drives, with_frames

QUICK = CautiousSettings("RF3", max_pairs=500)


@pytest.fixture(scope="module")
def drives():
    return street_examples(range(3))


@pytest.fixture(scope="module")
def method(drives):
    return fit(drives, 2, QUICK, seed=0)


@pytest.mark.parametrize(
    "choices",
    [
        ("RF1", "class", "global", "cautious"),
        ("RF1", "relation", "near", "aggressive"),
        ("RF2", "class", "near", "cautious"),
        ("RF2", "relation", "global", "aggressive"),
        ("RF3", "class", "global", "aggressive"),
        ("RF3", "relation", "near", "cautious"),
    ],
)
def test_each_option_follows_the_literal_implementation(drives, choices):
    options = CautiousSettings(*choices, scores="relational", max_pairs=400)
    baked = fit(drives, 2, options, seed=0)
    literal = LiteralCautious(drives, [], options)
    views = [example.view for example in street_examples([5], frames=15)]
    expected = np.concatenate([literal.scores(view) for view in views])
    found = np.concatenate([believe(baked, view).probabilities for view in views])
    assert np.abs(found - expected).mean() < 0.05 * expected.std()


def test_tables_stay_within_a_tenth_of_a_point_of_ap_on_real_drives(data):
    root = data / "kitti-tracking"
    examples = []
    for drive, run in enumerate(read_recordings(root / "detections/yolox", root / "label_02")):
        examples += examples_of(run, drive, ["car"], "probability", "voc")
    training, validation, test = (
        [each for each in examples if each.drive % 3 == part][::4] for part in range(3)
    )
    options = CautiousSettings(max_pairs=4000)
    baked = add_combiner(fit_relational(training, 1, options, seed=0), validation)
    literal = LiteralCautious(training, validation, options)
    true = Boxes.of(test).true
    objects = sum(of_class(each.labels.classes, "car").sum() for each in test)
    exact = np.concatenate([literal.scores(each.view) for each in test])
    found = np.concatenate([believe(baked, each.view).probabilities for each in test])
    assert average_precision(found, true, objects) == pytest.approx(
        average_precision(exact, true, objects), abs=0.1
    )


def test_far_from_all_training_pairs_the_vote_is_the_prior(drives):
    method = fit_relational(drives, 2, QUICK, seed=0)
    _, classes, true = Boxes.of(drives).labelled()
    far = view_of([[0, 0, 40, 30], [9e4, 9e4, 9e4 + 40, 9e4 + 30]], scores=[3, -1])
    assert believe(method, far).probabilities == pytest.approx(
        [true[classes == 0].mean()] * 2, abs=0.005
    )


def test_a_box_alone_in_its_class_keeps_its_local_probability(method):
    view = view_of([[100, 180, 160, 220], [300, 170, 320, 230]], [0, 1], [1.0, 0.3])
    assert believe(method, view).probabilities == pytest.approx(
        method.calibration.probabilities(view)
    )


def test_a_class_that_training_never_saw_keeps_its_local_probability(drives):
    method = fit(drives, 3, QUICK, seed=0)
    view = view_of([[100, 180, 160, 220], [300, 170, 320, 230]], 2)
    assert believe(method, view).probabilities == pytest.approx(
        method.calibration.probabilities(view)
    )


def test_it_survives_packing_and_can_be_drawn(drives, method):
    arrays = {}
    again, view = _unpack(_pack(method, arrays), arrays), drives[0].view
    assert np.array_equal(believe(again, view).probabilities, believe(method, view).probabilities)
    maps = again.relation_maps(CLASSES)
    assert [drawn.values.shape for drawn in maps] == [(len(m.y), len(m.x)) for m in maps]
    assert ["car" in drawn.title for drawn in maps] == [True, False]


def test_training_refuses_rf1_without_poses():
    bare = [with_frames(d, lambda frame: changed(frame, poses=None)) for d in training_drives()]
    with pytest.raises(InputError, match="pose"):
        train(bare, Settings("cautious", jobs=1, cautious=CautiousSettings("RF1")))


def test_training_refuses_frames_without_pairs(drives):
    lone = list(map(first_box_only, drives))
    with pytest.raises(InputError, match="two or more boxes"):
        fit(lone, 2, QUICK, seed=0)


def test_training_refuses_too_little_to_learn_from(drives):
    with pytest.raises(InputError, match="too few"):
        fit(drives[:2], 2, QUICK, seed=0)
    ignored = [replace(e, true=e.true & False, known=e.known & False) for e in drives]
    with pytest.raises(InputError, match="only ignored"):
        fit(ignored, 2, QUICK, seed=0)


@pytest.mark.parametrize(
    "values",
    [
        {"cautious": {"relations": "RF4"}},
        {"cautious": {"inference": ["cautious"]}},
        {"cautious": {"max_pairs": 1e4}},
        {"mrf": {"beta": -1}},
        {"mrf": {"beta": True}},
        {"mrf": {"horizon": float("nan")}},
        {"mrf": {"svm_c": "1"}},
    ],
)
def test_a_bad_option_is_named(values):
    [(section, [name])] = values.items()
    with pytest.raises(InputError, match=f"{section}.{name} is"):
        Settings.from_mapping(values)
