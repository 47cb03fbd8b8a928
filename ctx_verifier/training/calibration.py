"""Fitting the local classifier: Oramas et al., Eq. 3."""

from __future__ import annotations

import numpy as np
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.calibration import Calibration, sigmoid
from ctx_verifier.errors import InputError
from ctx_verifier.training.kde import log_odds, posterior_log_odds, share, silverman

_KNOTS = 256
_PUBLISHED_KNOTS = 2048
_TREND_BOXES = 2.0  # The logistic trend counts as this many boxes at every score.
TILT = 0.02  # The share of the trend in the curve, so that no two scores tie.


def fit_calibration(
    scores: Floats, classes: Ints, true: Bools, class_count: int, tilt: float = TILT
) -> Calibration:
    """Eq. 3 by binned KDE, made to rise with the score, from boxes that are not ignored.

    Where a class has few boxes, its curve follows a logistic trend fitted on all the classes.
    """
    knots = _knots(scores, _KNOTS)
    slope, trend = _trend(scores, true, knots)
    curves = []
    for label in range(class_count):
        own = classes == label
        hits, misses = _smoothed_counts(scores[own], true[own], knots)
        boxes = hits + misses + _TREND_BOXES
        probability = (hits + _TREND_BOXES * sigmoid(trend)) / boxes
        rising = IsotonicRegression().fit_transform(knots, probability, sample_weight=boxes)
        rising = np.clip(rising, 1e-6, 1 - 1e-6)
        curves.append((1 - tilt) * np.log(rising / (1 - rising)) + tilt * trend)
    return Calibration(float(knots[0]), float(knots[-1]), np.array(curves), slope)


def fit_published_calibration(
    scores: Floats, classes: Ints, true: Bools, class_count: int
) -> Calibration:
    """Eq. 3 as printed. It need not rise with the score, and is flat beyond the scores seen."""
    knots = _knots(scores, _PUBLISHED_KNOTS)
    curves = []
    for label in range(class_count):
        own = classes == label
        held = np.clip(knots, scores[own].min(), scores[own].max()) if own.any() else knots
        curves.append(posterior_log_odds([held], scores[own, None], true[own], share(true[own])))
    return Calibration(float(knots[0]), float(knots[-1]), np.array(curves))


def _knots(scores: Floats, count: int) -> Floats:
    if not len(scores):
        raise InputError("a part of the training data has only ignored boxes; add labelled frames")
    low = float(scores.min())
    return np.linspace(low, max(float(scores.max()), low + 1e-3), count)


def _trend(scores: Floats, true: Bools, knots: Floats) -> tuple[float, Floats]:
    """The positive slope of a logistic fit, and its log odds at the knots."""
    middle, spread = float(scores.mean()), float(scores.std()) or 1.0
    slope, level = 1.0, log_odds(share(true))
    if true.any() and not true.all():
        fitted = LogisticRegression().fit((scores[:, None] - middle) / spread, true)
        slope, level = max(float(fitted.coef_[0, 0]), 0.05), float(fitted.intercept_[0])
    return slope / spread, level + slope * (knots - middle) / spread


def _smoothed_counts(scores: Floats, true: Bools, knots: Floats) -> Floats:
    """(2, knots) true and false boxes about each knot.

    Both use one bandwidth: with two, a heap of saturated scores bends the ratio around it.
    """
    if not len(scores):
        return np.zeros((2, len(knots)))
    step = knots[1] - knots[0]
    bins = np.rint((scores - knots[0]) / step).astype(np.intp)
    counts = np.array([np.bincount(bins[group], minlength=len(knots)) for group in (true, ~true)])
    gaps = (knots[:, None] - knots) / silverman(scores[:, None], step)
    smoothed: Floats = counts @ np.exp(-0.5 * gaps**2)
    return smoothed
