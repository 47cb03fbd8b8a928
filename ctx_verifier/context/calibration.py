"""The local classifier: the probability that a box is true, from its score alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.parts import Part

_REACH = 2e6  # Twice the largest score that is judged.


@dataclass(frozen=True, eq=False)
class Calibration(Part, kind="calibration"):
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
        """(n,) log odds of being true, for scores on the unbounded scale."""
        starts, knots, curve = self._curve
        odds: Floats = np.interp(scores + starts[classes], knots, curve)
        return odds


def sigmoid(logits: Floats) -> Floats:
    """The probability of some log odds. SciPy's takes 0.1 s to import."""
    probability: Floats = 1 / (1 + np.exp(np.minimum(-logits, 80)))
    return probability


def logit(probabilities: Floats) -> Floats:
    """The log odds of some probabilities, finite also at 0 and 1."""
    odds: Floats = np.log((probabilities + 1e-15) / (1 - probabilities + 1e-15))
    return odds
