"""Hoiem coordinates, the Cauchy models and the MRF's pairwise terms."""

import itertools

import numpy as np
import pytest
from scipy.stats import cauchy

from ctx_verifier.arrays import sigmoid
from ctx_verifier.decision.window_coupling import WindowCoupling
from ctx_verifier.evidence.hoiem import coordinates
from ctx_verifier.frames import Camera
from ctx_verifier.training.hoiem import fit_cauchy_bayes, fit_window_context
from support.examples import street_examples, view_of


def test_coordinates_by_hand():
    view = view_of([[0, 100, 10, 140], [0, 40, 10, 60]], [0, 1], camera=Camera(300, 200))
    expected = [[20 * 2 / 40, -50 * 1 / 20], [np.log(2 * 100 / 40), np.log(100 / 20)]]
    assert coordinates(view, np.array([2.0, 1.0]), 0.5) == pytest.approx(np.array(expected))


def test_the_fit_recovers_the_posterior_and_an_unseen_group_borrows_it():
    rng = np.random.default_rng(0)
    true = rng.random(40_000) < 0.25
    noise = rng.standard_cauchy(len(true))
    values = np.where(true, 1 + 0.3 * noise, -0.5 + 2 * noise)
    model = fit_cauchy_bayes(values, true, np.zeros(len(true), int), np.zeros(2, int))
    points = np.linspace(-5, 5, 21)
    correct, incorrect = 0.25 * cauchy.pdf(points, 1, 0.3), 0.75 * cauchy.pdf(points, -0.5, 2)
    for group in (0, 1):
        found = sigmoid(model.log_odds(points, np.full(21, group)))
        assert found == pytest.approx(correct / (correct + incorrect), abs=0.02)


def test_the_energy_rewards_each_kept_pair_by_its_affinity():
    examples = street_examples([0, 1])
    context = fit_window_context(examples, 2, 0.5, seed=0)
    view = next(e.view for e in examples if 4 <= len(e.view) <= 8 and len(set(e.view.classes)) > 1)
    local, affinity = np.linspace(0.1, 0.9, len(view)), context.affinities(view).mean(axis=0)
    assert affinity == pytest.approx(affinity.T)
    linear, first, second, weights = WindowCoupling(context, 2.0).energy(view, local)

    def literal(y):
        return sum(
            -2.0 * affinity[i, j] * local[j] / (1 + local.sum()) * (1 - y[i]) * (1 - y[j])
            for i, j in itertools.combinations(range(len(y)), 2)
        )

    for y in np.array(list(itertools.product([0, 1], repeat=len(view)))):
        found = linear @ y + weights @ (y[first] * y[second])
        assert found == pytest.approx(literal(y) - literal(0 * y))
