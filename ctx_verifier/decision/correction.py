"""The default method's combiner: a learned correction to the calibrated score."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.context.calibration import logit, sigmoid
from ctx_verifier.context.features import LOW_SCORE
from ctx_verifier.context.view import View
from ctx_verifier.decision.forest import Forest
from ctx_verifier.decision.method import Belief, Combiner


def terms_of(scores: Floats, steadied: Floats, outputs: Floats) -> Floats:
    """(k, n) what a blend weighs, given a forest's outputs."""
    return np.array([scores, np.arcsinh(scores), steadied, *outputs[1:]])


def blended(blend: Floats, terms: Floats, classes: Ints) -> tuple[Floats, Floats]:
    """Probabilities and support, each (n,), from a blend (1 + k, classes) of the terms (k, n)."""
    weights = blend.take(classes, axis=1)
    weighted = weights[1:] * terms
    # In units of the steadied score, which are strengths. Where that has no say, nothing has.
    support = (np.add.reduce(weighted[2:]) - weights[3] * terms[1]) / np.maximum(weights[3], 1e-9)
    return sigmoid(weights[0] + np.add.reduce(weighted)), support


@dataclass(frozen=True, eq=False)
class Correction(Combiner, kind="correction"):
    """The outputs of one forest correct the calibrated log odds and the steadied score.

        worth = max(odds, floor) + f0
        probability = sigmoid(blend . (1, score, asinh(score), steadiness . evidence, f1, ...))

    f0 learns whether an object needs the box, which also holds for loose boxes and for boxes on
    small or hidden objects. f1 learns whether it is true, and `adapt` adds an f2.

    forest_of: for each mode, the forest that reads only what such a frame has.
    blends: (terms, classes) by mode. The first three alone keep the detector's ranking.
    floor: keeps a low score from condemning a box by itself, when the detector is unknown.
    steadiness, names, reasons, typical: for each feature; `typical` is its median over true boxes.
    """

    forests: tuple[Forest, ...]
    forest_of: tuple[int, ...]
    blends: tuple[Floats, ...]
    floor: float
    steadiness: Floats
    names: tuple[str, ...]
    reasons: tuple[str, ...]
    typical: Floats

    def combine(self, view: View, local: Floats, evidence: Floats) -> Belief:
        """Each box's probability and worth."""
        mode, odds = view.mode, logit(local)
        outputs = self.forests[self.forest_of[mode]].predict(evidence)
        terms = terms_of(view.scores, evidence.dot(self.steadiness), outputs)
        probabilities, support = blended(self.blends[mode], terms, view.classes)
        return Belief(probabilities, support, np.maximum(odds, self.floor) + outputs[0])

    def blame(self, mode: int, evidence: Floats) -> dict[str, Floats]:
        """The worth that a box would gain if one reason's features were those of a true box."""
        reasons = sorted(set(self.reasons) - {LOW_SCORE})
        swapped = np.array(["", *reasons])[:, None, None] == np.array(self.reasons)
        variants = np.where(swapped, self.typical, evidence).reshape(-1, len(self.reasons))
        worth = self.forests[self.forest_of[mode]].predict(variants)[0].reshape(len(swapped), -1)
        return dict(zip(reasons, worth[1:] - worth[0], strict=True))
