"""How much say the trees and the steadied score get: only as much as helps on unseen drives."""

from __future__ import annotations

from itertools import product

import numpy as np
from sklearn.linear_model import LogisticRegression

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.evaluation.metrics import average_precision
from ctx_verifier.training.pairs import Boxes

# Weights on the calibrated log odds, the steadied score and the trees. The first ranks as raw.
_CHOICES = np.array(
    [
        (1, steadied, trees * (1 + steadied / 8))
        for trees, steadied in product((0, 0.25, 0.5, 0.75, 1), (0, 0.5, 1, 2, 4, 8))
    ]
)
_OWN_SAY = 500  # With this many true boxes, a class's own gain counts as much as all classes'.
_HARM = 0.03  # AP points that a source may lose.
_ENOUGH = 50  # True and false boxes that earn a class a calibration of its own.


def choose_blend(
    terms: Floats, boxes: Boxes, rows: Bools, sources: Ints, class_count: int
) -> Floats:
    """(4, classes) a constant and weights on the out-of-fold terms (3, n), from the given rows.

    Each class takes the choice with the best AP that harms no source. A logistic fit then makes
    the result a calibrated probability again.
    """
    rows = rows & boxes.known
    gains = np.zeros((class_count, sources.max() + 1, len(_CHOICES)))
    counts = np.zeros((*gains.shape[:2], 1))
    for label, source in np.ndindex(*gains.shape[:2]):
        own = rows & (boxes.classes == label) & (sources == source)
        true = boxes.true[own]
        counts[label, source] = found = int(true.sum())
        ap = [average_precision(scores, true, found) for scores in _CHOICES @ terms[:, own]]
        gains[label, source] = np.subtract(ap, ap[0])
    say = counts / (counts + _OWN_SAY)
    overall = (say * gains).sum(axis=(0, 1)) / max(say.sum(), 1e-9)
    expected = say * gains + (1 - say) * overall
    safe = expected.min(axis=1) >= -_HARM
    chosen = _CHOICES[np.where(safe, expected.sum(axis=1), -np.inf).argmax(axis=1)]

    blend = np.zeros((4, class_count))
    for label, weights in enumerate(chosen):
        own = rows & (boxes.classes == label)
        if np.bincount(boxes.true[own], minlength=2).min() < _ENOUGH:
            own = rows
        slope, level = _recalibrate(weights @ terms[:, own], boxes.true[own], weights)
        blend[:, label] = [level, *(slope * weights)]
    return blend


def _recalibrate(odds: Floats, true: Bools, weights: Floats) -> tuple[float, float]:
    if not weights[1:].any() or true.all() or not true.any():
        return 1.0, 0.0
    fitted = LogisticRegression().fit(odds[:, None], true)
    return max(float(fitted.coef_[0, 0]), 0.01), float(fitted.intercept_[0])
