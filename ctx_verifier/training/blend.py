"""How much say the smoothed score and the trees get: only as much as helps on unseen drives.

Each class chooses among a few candidate blends: the detector's own ranking, and the smoothed score
with a growing share of the trees' correction. It takes the one of best AP that harms no source.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from ctx_verifier.arrays import Bools, Floats, Ints, sigmoid
from ctx_verifier.decision.combiner import CONSTANT, SCORE, SMOOTHED, STRENGTH, TREES, Terms
from ctx_verifier.evaluation.metrics import average_precision, calibration_error
from ctx_verifier.evidence.calibration import LEAST_SLOPE
from ctx_verifier.training.data import TrainingSet

TREE_SHARES = (0.0, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75)  # Of the correction, in the candidates.
TREE_SHARES_WITH_LOOKS = (0.0, 0.125, 0.25, 0.5, 0.75, 1.0)  # Looks carry over better.
# What a candidate must gain, as a share of the AP that the detector lacks. Less is a fluke.
_MIN_GAIN_SMOOTHED = 0.005
_MIN_GAIN_WITH_TREES = 0.02
_MAX_AP_LOSS = 0.03  # AP points that any one source may lose.
# With this many true boxes, a class's own gain counts as much as that of all classes together.
_SHRINKAGE_COUNT = 500
_MAX_CALIBRATION_ERROR = 0.06  # Below this, the detector's scores are taken as probabilities.
_SMOOTHED_SLOPE = 2.0  # For such a detector, the log odds for each unit that smoothing adds.
_CLASS_RIDGE = 500.0  # Draws each class's line to the shared one. Less lets rare classes overfit.
_SHARED_RIDGE = 0.1
_FEW_BOXES = 30  # A drive with fewer boxes of a class has less than a drive's say in its line.


def choose_blend(
    terms: Terms, chosen: Bools, data: TrainingSet, shares: Sequence[float] = TREE_SHARES
) -> Floats:
    """(TREES + 1, classes) a blend, from the `chosen` boxes. The trees' outputs are out of fold."""
    rows = chosen & data.boxes.known
    candidates = _candidates(terms, rows, data, shares)
    gains = _measure_gains(candidates, terms, rows, data)

    min_gains = [0, _MIN_GAIN_SMOOTHED, *[_MIN_GAIN_WITH_TREES] * (len(shares) - 1)]
    harmless = gains.shrunk(gains.ap).min(axis=1) >= -_MAX_AP_LOSS
    merit = gains.shrunk(gains.ap - gains.lacking * min_gains).sum(axis=1)
    best = np.where(harmless, merit, -np.inf).argmax(axis=1)
    blend: Floats = candidates[best, :, np.arange(len(best))].T
    return blend


def _candidates(terms: Terms, rows: Bools, data: TrainingSet, shares: Sequence[float]) -> Floats:
    """(candidates, TREES + 1, classes) the detector's ranking, then one for each tree share."""
    boxes, strength = data.boxes, np.arcsinh(terms.scores)
    blends = np.zeros((1 + len(shares), TREES + 1, len(data.classes)))
    detector, smoothed = blends[0], blends[1:]
    smoothed[:, TREES] = np.array(shares)[:, None]

    error = calibration_error(sigmoid(boxes.scores[boxes.known]), boxes.true[boxes.known])
    if error < _MAX_CALIBRATION_ERROR and not data.folds.several_sources:
        # A few drives cannot better this detector's calibration, so smoothing only adds to it.
        usual = float(np.median((terms.smoothed - strength)[rows])) if rows.any() else 0.0
        blends[:, SCORE] = 1
        smoothed[:, CONSTANT] = -_SMOOTHED_SLOPE * usual
        smoothed[:, STRENGTH], smoothed[:, SMOOTHED] = -_SMOOTHED_SLOPE, _SMOOTHED_SLOPE
    else:
        # The detector's line takes every frame, so that it is the same in all modes.
        detector[CONSTANT], detector[STRENGTH] = _calibrate(strength, boxes.known, data)
        smoothed[:, CONSTANT], smoothed[:, SMOOTHED] = _calibrate(terms.smoothed, rows, data)
    return blends


class _Gains(NamedTuple):
    """What the candidates gain over the detector's ranking.

    ap: (classes, sources, candidates) in AP points.
    lacking, true_boxes: (classes, sources, 1) 100 less the detector's AP, and what it rests on.
    """

    ap: Floats
    lacking: Floats
    true_boxes: Floats

    def shrunk(self, gains: Floats) -> Floats:
        """Gains as expected on new data: a class with few true boxes gains what the others do."""
        own_share = self.true_boxes / (self.true_boxes + _SHRINKAGE_COUNT)
        overall = (own_share * gains).sum(axis=(0, 1)) / max(own_share.sum(), 1e-9)
        expected: Floats = own_share * gains + (1 - own_share) * overall
        return expected


def _measure_gains(candidates: Floats, terms: Terms, rows: Bools, data: TrainingSet) -> _Gains:
    boxes = data.boxes
    classes, true, sources = (
        boxes.classes[rows],
        boxes.true[rows],
        data.folds.sources[boxes.frames][rows],
    )
    rankings = np.array([terms.scores, *map(terms.log_odds, candidates[1:])])[:, rows]
    cases = (len(data.classes), sources.max(initial=0) + 1)
    gains = _Gains(
        np.zeros((*cases, len(candidates))), np.zeros((*cases, 1)), np.zeros((*cases, 1))
    )
    for label, source in np.ndindex(*cases):
        own = (classes == label) & (sources == source)
        if found := np.count_nonzero(true[own]):
            ap = np.array([average_precision(each, true[own], found) for each in rankings[:, own]])
            gains.ap[label, source] = ap - ap[0]
            gains.lacking[label, source] = 100 - ap[0]
            gains.true_boxes[label, source] = found
    return gains


class Lines(NamedTuple):
    """log odds = level + slope * value, for each of some groups."""

    levels: Floats
    slopes: Floats

    def at(self, values: Floats, groups: Ints) -> Floats:
        """(n,) the log odds of some values."""
        odds: Floats = self.levels[groups] + self.slopes[groups] * values
        return odds


def _calibrate(values: Floats, rows: Bools, data: TrainingSet) -> Lines:
    """A line for each class, in which each drive has about the same say.

    The share of false boxes differs greatly between drives, so one long drive must not set it.
    """
    boxes, class_count = data.boxes, len(data.classes)
    classes, drives = boxes.classes[rows], data.folds.groups[boxes.frames][rows]
    _, cell, sizes = np.unique(
        drives * class_count + classes, return_inverse=True, return_counts=True
    )
    weights = 1 / (sizes[cell] + _FEW_BOXES)
    weights *= len(weights) / max(weights.sum(), 1e-9)
    return fit_lines(values[rows], boxes.true[rows], classes, class_count, weights, _CLASS_RIDGE)


def fit_lines(
    values: Floats, true: Bools, classes: Ints, class_count: int, weights: Floats, ridge: float
) -> Lines:
    """Logistic lines with positive slopes, each class's drawn to a shared one by `ridge`."""
    if not len(values):
        return Lines(np.zeros(class_count), np.ones(class_count))
    middle, spread = float(values.mean()), float(values.std()) or 1.0
    # A class's line is its own pair of unknowns plus the shared pair. scikit-learn has one penalty
    # for all unknowns, so each pair's columns are scaled to give it its own.
    own, shared = (
        np.eye(class_count) / np.sqrt(ridge),
        np.ones((class_count, 1)) / np.sqrt(_SHARED_RIDGE),
    )
    to_lines = sparse.csr_matrix(np.hstack([own, shared]))
    by_box = to_lines[classes]
    design = sparse.hstack([by_box, by_box.multiply((values[:, None] - middle) / spread)])
    # Two empty rows change nothing, but let it fit boxes that are all true, or all false.
    design = sparse.vstack([design, sparse.csr_matrix((2, design.shape[1]))], format="csr")
    regression = LogisticRegression(solver="newton-cg", fit_intercept=False, tol=1e-6)
    with warnings.catch_warnings():
        # Older releases say so when they are at the minimum, and cannot improve on it.
        warnings.filterwarnings("ignore", ".*(line search|rounding errors)")
        regression.fit(design, np.append(true, [False, True]), np.append(weights, [1, 1]))
    levels, slopes = (to_lines @ regression.coef_.reshape(2, -1).T).T
    slopes = np.maximum(slopes, LEAST_SLOPE) / spread
    return Lines(levels - slopes * middle, slopes)
