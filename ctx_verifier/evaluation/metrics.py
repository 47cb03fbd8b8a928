"""Figures of a ranking. Each takes the scores and truth of the boxes that are not ignored."""

import numpy as np

from ctx_verifier.arrays import Bools, Floats

RECALL_CUTS = (80, 85, 90, 95)


def _ranked(scores: Floats, true: Bools) -> Bools:
    return true[np.argsort(-scores, kind="stable")]


def average_precision(scores: Floats, true: Bools, objects: int) -> float:
    """The all-point area under the precision envelope, in percent."""
    hits = _ranked(scores, true)
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return 100 * float(envelope[hits].sum()) / max(objects, 1)


def false_boxes_at_equal_recall(scores: Floats, true: Bools) -> float:
    """The mean count of false boxes at the cuts that keep 80, 85, 90 and 95% of the true ones."""
    ranks = np.flatnonzero(_ranked(scores, true))
    if not len(ranks):
        return 0.0
    kept = -(-np.array(RECALL_CUTS) * len(ranks) // 100)
    return float(np.mean(ranks[kept - 1] + 1 - kept))


def calibration_error(probabilities: Floats, true: Bools) -> float:
    """The mean gap, over ten bands, between a probability and the share of boxes that are true."""
    gaps = np.bincount((probabilities * 9.999).astype(np.intp), true - probabilities)
    return float(np.abs(gaps).sum()) / len(true) if len(true) else 1.0
