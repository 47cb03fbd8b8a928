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
    """Two outputs of one forest, f0 and f1, correct the calibrated log odds.

        score = sigmoid(blend . (odds, f0, steadiness . evidence, 1))
        worth = max(odds, floor) + f1

    f0 learns whether a box is true. f1 learns whether an object needs it, which also holds for
    loose boxes and for boxes on small or hidden objects.

    forest_of: for each mode, the forest that reads only what such a frame has.
    blend: (modes, 4, classes). With (1, 0, 0, 0) the detector's ranking stays as it is.
    floor: keeps a low score from condemning a box by itself, when the detector is unknown.
    steadiness, names, reasons, typical: for each feature; `typical` is its median over true boxes.
    """

    forests: tuple[Forest, ...]
    forest_of: tuple[int, ...]
    blend: Floats
    floor: float
    steadiness: Floats
    names: tuple[str, ...]
    reasons: tuple[str, ...]
    typical: Floats

    def combine(self, view: View, local: Floats, evidence: Floats) -> Belief:
        """Correct each box's calibrated log odds."""
        mode, odds = view.mode, logit(local)
        truth, need = self.forests[self.forest_of[mode]].predict(evidence)
        own, trees, steadied, level = self.blend[mode].take(view.classes, axis=1)
        corrected = own * odds + trees * truth + steadied * evidence.dot(self.steadiness) + level
        return Belief(sigmoid(corrected), np.maximum(odds, self.floor) + need)

    def blame(self, mode: int, evidence: Floats) -> dict[str, Floats]:
        """The worth that a box would gain if one reason's features were those of a true box."""
        reasons = sorted(set(self.reasons) - {LOW_SCORE})
        swapped = np.array(["", *reasons])[:, None, None] == np.array(self.reasons)
        variants = np.where(swapped, self.typical, evidence).reshape(-1, len(self.reasons))
        worth = self.forests[self.forest_of[mode]].predict(variants)[1].reshape(len(swapped), -1)
        return dict(zip(reasons, worth[1:] - worth[0], strict=True))
