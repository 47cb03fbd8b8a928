"""How far to trust the learned correction: only as far as it helps on unseen drives."""

from __future__ import annotations

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.evaluation.metrics import average_precision
from ctx_verifier.training.pairs import Boxes

LEVELS = np.array([0.0, 0.125, 0.25, 0.375, 0.5, 0.75, 1.0])
_OWN_SAY = 500  # With this many true boxes, a class's own gain counts as much as all classes'.
_HARM = 0.02  # AP points that a source may lose.


def choose_trust(
    odds: Floats, correction: Floats, boxes: Boxes, sources: Ints, class_count: int
) -> Floats:
    """(classes,) the level with the best out-of-fold AP that harms no source. Ties trust least."""
    gains = np.zeros((class_count, sources.max() + 1, len(LEVELS)))
    counts = np.zeros((*gains.shape[:2], 1))
    for label, source in np.ndindex(*gains.shape[:2]):
        rows = np.flatnonzero(boxes.known & (boxes.classes == label) & (sources == source))
        true = boxes.true[rows]
        counts[label, source] = found = int(true.sum())
        ap = [average_precision(odds[rows] + at * correction[rows], true, found) for at in LEVELS]
        gains[label, source] = np.subtract(ap, ap[0])
    say = counts / (counts + _OWN_SAY)
    overall = (say * gains).sum(axis=(0, 1)) / max(say.sum(), 1e-9)
    expected = (say * gains + (1 - say) * overall) * (counts > 0)
    safe = expected.min(axis=1) >= -_HARM
    trust: Floats = LEVELS[np.where(safe, expected.sum(axis=1), -np.inf).argmax(axis=1)]
    return trust
