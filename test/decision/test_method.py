"""Reasons for pruning, and the modes of a method."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from ctx_verifier.decision.combiner import Correction
from ctx_verifier.decision.forest import Forest
from ctx_verifier.decision.method import Assessment, Belief, Method, mode_for, modes_of
from ctx_verifier.decision.pruning import Problem
from ctx_verifier.evidence.view import CAMERA, LOOKS, PAST, Feature
from ctx_verifier.papers.inoue.method import SvmRescorer
from ctx_verifier.reasons import DUPLICATE, LOW_SCORE, MISFIT, ODD_SHAPE, UNSEEN
from support.examples import street_examples

FEATURES = Feature("shape", "layout", ODD_SHAPE), Feature("new", "history", UNSEEN)
# An odd shape costs 1 in log odds, and being new costs 2.
TREE = Forest(
    np.array([[0], [1], [0], [0]]), np.full((4, 1), 0.5), -(np.arange(16.0)[None] % 4), np.zeros(1)
)
TREES = Correction((TREE,), (), -100, ("shape", "new"), np.zeros(2), np.zeros(2))
NO_BLAME = SvmRescorer(np.zeros(4), np.zeros((1, 0)), 0)


def reasons(combiner, evidence=(0, 0), keep_odds=-0.5, pruned=(False, True), copies=False):
    """For two boxes under a cut at zero, of which the second is described."""
    duplicates = np.array([[0, 1], [1, 0]])[:, : 2 * copies]
    belief = Belief(np.zeros(2), np.zeros(2), np.array([-9, keep_odds]))
    problem = Problem(None, None, duplicates)
    assessment = Assessment(0, None, np.array([(0, 0), evidence]), belief, problem)
    method = Method(None, (SimpleNamespace(features=FEATURES),), combiner)
    return method.explain(assessment, np.zeros(2), np.array(pruned))


@pytest.mark.parametrize(
    ("evidence", "keep_odds", "reason"),
    [
        ((1, 0), -0.5, ODD_SHAPE),
        ((1, 1), -0.5, UNSEEN),
        ((0, 0), -0.5, LOW_SCORE),
        ((1, 0), -2.5, LOW_SCORE),
        ((1, 1), -2.5, UNSEEN),
    ],
)
def test_evidence_is_named_when_it_weighs_much_or_would_have_saved_the_box(
    evidence, keep_odds, reason
):
    assert reasons(TREES, evidence, keep_odds) == [reason]


def test_only_a_copy_of_a_kept_box_is_a_duplicate():
    assert reasons(TREES, (1, 0), copies=True) == [DUPLICATE]
    assert reasons(TREES, (1, 0), copies=True, pruned=(True, True)) == [LOW_SCORE, ODD_SHAPE]


def test_without_blame_a_box_that_its_score_would_keep_is_a_misfit():
    assert reasons(NO_BLAME, keep_odds=0.4) == [MISFIT]
    assert reasons(NO_BLAME, keep_odds=-0.4) == [LOW_SCORE]


def modes_needing(*needs):
    return modes_of([SimpleNamespace(needs=each) for each in needs])


@pytest.mark.parametrize(
    ("needs", "modes"),
    [
        ([0, 0], [0]),
        ([0, PAST, PAST], [PAST, 0]),
        ([CAMERA], [CAMERA, 0]),
        ([CAMERA, 0, PAST], [PAST | CAMERA, CAMERA, PAST, 0]),
    ],
)
def test_the_order_of_modes_is_the_one_in_stored_models(needs, modes):
    assert list(modes_needing(*needs)) == modes


@pytest.mark.parametrize(
    ("needs", "inputs", "used"),
    [
        ([PAST, CAMERA, LOOKS], PAST | CAMERA | LOOKS, PAST | CAMERA | LOOKS),
        ([PAST, CAMERA, LOOKS], PAST | CAMERA, PAST | CAMERA),
        ([PAST, CAMERA, LOOKS], PAST | LOOKS, PAST | LOOKS),
        ([PAST, CAMERA, LOOKS], CAMERA | LOOKS, CAMERA | LOOKS),
        pytest.param([PAST, CAMERA, LOOKS], PAST, PAST, id="two are lacking"),
        ([PAST, CAMERA, LOOKS], 0, 0),
        pytest.param([PAST], PAST | CAMERA, PAST, id="one is not needed"),
        ([PAST], CAMERA, 0),
    ],
)
def test_a_frame_gets_the_richest_mode_that_its_inputs_allow(needs, inputs, used):
    modes = modes_needing(*needs)
    assert modes[mode_for(inputs, modes)] == used


def test_a_frame_is_assessed_in_the_mode_of_what_it_has(street_model):
    method, view = street_model.method, street_examples([7], frames=3)[-1].view
    lacking = [{}, {"past": None}, {"camera": None}, {"past": None, "camera": None}]
    used = [method.modes[method.assess(replace(view, **each)).mode] for each in lacking]
    assert used == [PAST | CAMERA, CAMERA, PAST, 0]


def test_a_mode_is_given_no_evidence_that_it_was_not_fitted_on(street_model):
    view = street_examples([0], frames=5)[-1].view
    method = street_model.method
    history = [feature.group == "history" for feature in method.features]
    assert method.assess(view).evidence[:, history].any()
    assert not replace(method, modes=(CAMERA, 0)).assess(view).evidence[:, history].any()
