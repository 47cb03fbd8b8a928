"""The local classifier: the probability that a box is true, from its score alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, sigmoid
from ctx_verifier.errors import InputError
from ctx_verifier.evidence.kde import log_odds, share, silverman
from ctx_verifier.evidence.view import View

_REACH = 2e6  # Twice the largest score that is judged.
_KNOTS = 256
_TREND_BOXES = 2.0  # The logistic trend counts as this many boxes at every score. More is smoother.
LEAST_SLOPE = 0.05  # Per standard deviation. A higher score is never taken to be worse.
TREND_SHARE = 0.02  # Of the trend in the final curve, so that no two scores tie.


@dataclass(frozen=True, eq=False)
class Calibration:
    """p(o | s) of Oramas et al., Eq. 3, as a curve for each class.

    log_odds: (classes, knots) at evenly spaced scores from `low` to `high`.
    slope: how the log odds go on beyond both ends, for each unit of score.
    """

    low: float
    high: float
    log_odds: Floats
    slope: float = 0.0

    @cached_property
    def _curve(self) -> tuple[Floats, Floats, Floats]:
        """All the classes' curves end to end, so that one interpolation serves a frame."""
        starts = np.arange(len(self.log_odds)) * 4 * _REACH
        knots = np.linspace(self.low, self.high, self.log_odds.shape[1])
        knots = np.concatenate([[self.low - _REACH], knots, [self.high + _REACH]])
        odds = np.pad(self.log_odds, ((0, 0), (1, 1)), mode="edge")
        odds[:, [0, -1]] += self.slope * np.array([-_REACH, _REACH])
        return starts, (starts[:, None] + knots).ravel(), odds.ravel()

    def logits(self, scores: Floats, classes: Ints) -> Floats:
        """(n,) log odds of being true, for the detector's own log odds."""
        starts, knots, curve = self._curve
        odds: Floats = np.interp(scores + starts[classes], knots, curve)
        return odds

    def probabilities(self, view: View) -> Floats:
        """(n,) the local probability of each box."""
        return sigmoid(self.logits(view.scores, view.classes))


def fit_calibration(
    scores: Floats, classes: Ints, true: Bools, class_count: int, trend_share: float = TREND_SHARE
) -> Calibration:
    """Eq. 3 by binned KDE, made to rise with the score, from boxes that are not ignored.

    Where a class has few boxes, its curve follows a logistic trend fitted on all the classes.
    """
    from sklearn.isotonic import IsotonicRegression  # Here, as verifying must not need it.

    knots = score_knots(scores, _KNOTS)
    slope, trend = _trend(scores, true, knots)
    curves = []
    for label in range(class_count):
        own = classes == label
        hits, misses = _smoothed_counts(scores[own], true[own], knots)
        boxes = hits + misses + _TREND_BOXES
        probability = (hits + _TREND_BOXES * sigmoid(trend)) / boxes
        rising = IsotonicRegression().fit_transform(knots, probability, sample_weight=boxes)
        rising = np.clip(rising, 1e-6, 1 - 1e-6)
        curves.append((1 - trend_share) * np.log(rising / (1 - rising)) + trend_share * trend)
    return Calibration(float(knots[0]), float(knots[-1]), np.array(curves), slope)


def score_knots(scores: Floats, count: int) -> Floats:
    """(count,) evenly spaced scores that span the given ones."""
    if not len(scores):
        raise InputError("a part of the training data has only ignored boxes; add labelled frames")
    low = float(scores.min())
    return np.linspace(low, max(float(scores.max()), low + 1e-3), count)


def _trend(scores: Floats, true: Bools, knots: Floats) -> tuple[float, Floats]:
    """The positive slope of a logistic fit, and its log odds at the knots."""
    from sklearn.linear_model import LogisticRegression

    middle, spread = float(scores.mean()), float(scores.std()) or 1.0
    slope, level = 1.0, log_odds(share(true))
    if true.any() and not true.all():
        fitted = LogisticRegression().fit((scores[:, None] - middle) / spread, true)
        slope, level = max(float(fitted.coef_[0, 0]), LEAST_SLOPE), float(fitted.intercept_[0])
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
