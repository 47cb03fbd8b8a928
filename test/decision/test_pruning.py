"""Pruning, with the duplicate coupling and the budget's cuts."""

from itertools import product

import numpy as np
import pytest

from ctx_verifier.decision.budget import Budget
from ctx_verifier.decision.pruning import DuplicateCoupling, Problem, join, prune
from support.examples import view_of
from support.models import random_boxes
from support.random_images import iou

BOX, COPY, FAR = [0, 0, 100, 100], [5, 5, 105, 105], [300, 0, 400, 100]


def problem_of(view, local, keep_odds, coupling):
    return Problem.pairwise(view, local, coupling).with_unary(local, keep_odds)


def pruned(boxes, local, keep_odds, classes=0, scores=0.0, coupling=None):
    view = view_of(boxes, classes, scores)
    problem = problem_of(view, np.array(local), np.array(keep_odds, float), coupling)
    return prune(problem, np.zeros(len(boxes))).tolist()


@pytest.mark.parametrize(
    ("other", "classes", "keep_odds", "expected"),
    [
        pytest.param(FAR, 0, 5, [False, False], id="alone"),
        pytest.param(COPY, 0, 5, [True, False], id="copy of a kept box"),
        pytest.param(COPY, 0, -5, [False, True], id="copy of a pruned box"),
        pytest.param(COPY, [0, 1], 5, [False, False], id="under another class"),
    ],
)
def test_a_sure_box_goes_only_as_the_duplicate_of_a_kept_one(other, classes, keep_odds, expected):
    assert pruned([BOX, other], [0.9, 0.89], [-5, keep_odds], classes) == expected


@pytest.mark.parametrize(("keep_odds", "alone"), [([-0.1, -0.2], True), ([0.2, 0.1], False)])
def test_the_coupling_keeps_one_box_of_a_doubtful_pair(keep_odds, alone):
    pair = [BOX, COPY], [0.5, 0.5], keep_odds, 0, [2, 1]
    assert pruned(*pair) == [alone, alone]
    assert pruned(*pair, DuplicateCoupling(0.25)) == [False, True]


def crowded_view(seed):
    rng = np.random.default_rng(seed)
    boxes = random_boxes(rng, 2)[rng.integers(2, size=6)] + rng.normal(0, 3, (6, 4))
    return view_of(boxes, rng.random(6) < 0.2, rng.normal(0.5, 1, 6))


@pytest.mark.parametrize("seed", range(5))
def test_the_coupling_charges_beta_for_each_pair_with_one_fate(seed):
    view = crowded_view(seed)
    pairs = [
        (i, j)
        for i, j in np.ndindex(6, 6)
        if i < j
        and view.classes[i] == view.classes[j]
        and iou(view.boxes[i], view.boxes[j]) >= 0.5
        and max(view.scores[[i, j]]) > 0
    ]
    assert pairs
    linear, first, second, weights = DuplicateCoupling(0.7).energy(view, None)
    for y in np.array(list(product((0, 1), repeat=6))):
        energy = linear @ y + weights @ (y[first] * y[second]) + 0.7 * len(pairs)
        assert energy == pytest.approx(0.7 * sum(y[i] == y[j] for i, j in pairs))


def test_joined_frames_are_pruned_as_each_is_alone():
    rng, coupling = np.random.default_rng(0), DuplicateCoupling(0.25)
    problems = [
        problem_of(crowded_view(seed), rng.uniform(0.7, 1, 6), rng.normal(size=6), coupling)
        for seed in range(30)
    ]
    alone = np.concatenate([prune(problem, np.zeros(6)) for problem in problems])
    assert 0.2 < alone.mean() < 0.8
    np.testing.assert_array_equal(prune(join(problems), np.zeros(180)), alone)


def test_a_budget_buys_each_class_the_deepest_cut_that_it_covers():
    depths, losses = [[-3, -1, 2], [-2, 0, 1]], [[0, 0.005, 0.1], [0.02, 0.03, 0.04]]
    budget = Budget(np.array([depths], float), np.array([losses]), 0.01, np.zeros(2))
    assert budget.cuts(0.05).tolist() == [[-1, 1]]
    assert budget.cuts(0.001)[0, 0] == -3
    assert budget.cuts(0.01)[0, 1] < -1000
    assert (budget.cuts(0) < -1000).all()
