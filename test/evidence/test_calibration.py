"""Eq. 3."""

import numpy as np
import pytest

from ctx_verifier.arrays import sigmoid
from ctx_verifier.evidence.calibration import fit_calibration
from ctx_verifier.papers.oramas.method import fit_published_calibration


@pytest.mark.parametrize("fit", [fit_calibration, fit_published_calibration])
def test_each_class_gets_its_own_curve(fit):
    rng = np.random.default_rng(0)
    scores, classes = rng.normal(0, 2, 20_000), rng.integers(2, size=20_000)

    def truth(scores, classes):
        return sigmoid(np.where(classes, 2 * np.tanh(scores), scores - 1))

    calibration = fit(scores, classes, rng.random(20_000) < truth(scores, classes), 2)
    points = np.tile(np.linspace(-3, 3, 13), 2), np.repeat([0, 1], 13)
    assert sigmoid(calibration.logits(*points)) == pytest.approx(truth(*points), abs=0.05)


@pytest.mark.parametrize(
    ("scores", "true"),
    [
        ([0, 1, 2, 3, 9], [0, 1, 1, 1, 0]),
        ([3, 2, 1, 0], [0, 0, 1, 1]),
        ([27.6] * 500 + [0, 1, 2], [1] * 500 + [0, 1, 0]),
        ([1, 1, 1], [1, 1, 1]),
        ([4], [0]),
    ],
)
def test_the_default_curve_keeps_the_detectors_order_whatever_the_data(scores, true):
    classes, points = np.zeros(len(true), int), np.linspace(-40, 40, 500)
    calibration = fit_calibration(np.array(scores, float), classes, np.array(true, bool), 2)
    for label in (0, 1):
        assert (np.diff(calibration.logits(points, np.full(500, label))) > 0).all()
