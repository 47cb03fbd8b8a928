"""The local classifier: the probability that a box is true, from its score alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.parts import Part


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

    def logits(self, scores: Floats, classes: Ints) -> Floats:
        """(n,) log odds of being true, for scores on the unbounded scale."""
        knots = self.log_odds.shape[1]
        inside = np.minimum(np.maximum(scores, self.low), self.high)
        position = (inside - self.low) * ((knots - 1) / (self.high - self.low)) + classes * knots
        curve = self.log_odds.ravel()
        odds: Floats = np.interp(position, np.arange(curve.size), curve)
        odds += self.slope * (scores - inside)
        return odds


def sigmoid(logits: Floats) -> Floats:
    """The probability of some log odds. SciPy's takes 0.1 s to import."""
    probability: Floats = 1 / (1 + np.exp(np.minimum(-logits, 80)))
    return probability


def logit(probabilities: Floats) -> Floats:
    """The log odds of some probabilities, finite also at 0 and 1."""
    odds: Floats = np.log((probabilities + 1e-15) / (1 - probabilities + 1e-15))
    return odds
