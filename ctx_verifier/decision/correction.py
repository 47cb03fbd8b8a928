"""The default method's combiner: a learned correction to the calibrated score."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context.calibration import logit, sigmoid
from ctx_verifier.context.features import LOW_SCORE
from ctx_verifier.context.view import View
from ctx_verifier.decision.forest import Forest
from ctx_verifier.decision.method import Belief, Combiner


@dataclass(frozen=True, eq=False)
class Correction(Combiner, kind="correction"):
    """score = sigmoid(logit(local) + trust * f0(evidence))
    worth = max(logit(local), floor) + f1(evidence).

    f0 learns whether a box is true. f1 learns whether an object needs it, which also holds for
    loose boxes and for boxes on small or hidden objects.

    forest_of: for each mode, the forest that reads only what such a frame has.
    trust: (modes, classes) from 0 to 1. At 0 the detector's ranking stays as it is.
    floor: keeps a low score from condemning a box by itself, when the detector is unknown.
    names, reasons, typical: for each feature; `typical` is its median over true boxes.
    """

    forests: tuple[Forest, ...]
    forest_of: tuple[int, ...]
    trust: Floats
    floor: float
    names: tuple[str, ...]
    reasons: tuple[str, ...]
    typical: Floats

    def combine(self, view: View, local: Floats, evidence: Floats) -> Belief:
        """Correct each box's calibrated log odds."""
        mode, odds = view.mode, logit(local)
        truth, need = self.forests[self.forest_of[mode]].predict(evidence)
        return Belief(
            sigmoid(odds + self.trust[mode][view.classes] * truth),
            np.maximum(odds, self.floor) + need,
        )

    def blame(self, mode: int, evidence: Floats) -> dict[str, Floats]:
        """The worth that a box would gain if one reason's features were those of a true box."""
        reasons = sorted(set(self.reasons) - {LOW_SCORE})
        swapped = np.array(["", *reasons])[:, None, None] == np.array(self.reasons)
        variants = np.where(swapped, self.typical, evidence).reshape(-1, len(self.reasons))
        worth = self.forests[self.forest_of[mode]].predict(variants)[1].reshape(len(swapped), -1)
        return dict(zip(reasons, worth[1:] - worth[0], strict=True))
