"""Hoiem coordinates and the Cauchy models."""

import numpy as np
import pytest
from scipy.stats import cauchy

from ctx_verifier.arrays import sigmoid
from ctx_verifier.frames import Camera
from ctx_verifier.papers.inoue.context import coordinates, fit_cauchy_bayes
from support.examples import view_of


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
