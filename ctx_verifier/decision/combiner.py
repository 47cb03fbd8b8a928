"""The default method's combiner: a smoothed score, corrected by boosted trees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats, Ints, logit, sigmoid
from ctx_verifier.decision.forest import Forest
from ctx_verifier.decision.method import Belief, Combiner
from ctx_verifier.evidence.view import Feature, View
from ctx_verifier.reasons import LOW_SCORE

# The rows of a blend: the weights of a constant, of the detector's log odds, of its strength, of
# the smoothed score, and from TREES on of each tree output.
CONSTANT, SCORE, STRENGTH, SMOOTHED, TREES = range(5)


class Terms(NamedTuple):
    """What is combined for n boxes, of one frame or of a whole training set.

    scores, local: (n,) the detector's log odds, and the calibrated probability.
    smoothed: (n,) the features, summed with their `smoothing` weights.
    outputs: (k, n) a forest's. The first is for keeping the box, and the rest for its probability.
    """

    classes: Ints
    scores: Floats
    local: Floats
    smoothed: Floats
    outputs: Floats

    def belief(self, blend: Floats, floor: float) -> Belief:
        """The equations of Correction, for a blend of shape (TREES + k - 1, classes)."""
        weights = blend.take(self.classes, axis=1)
        strength, trees = np.arcsinh(self.scores), self._trees(weights)
        # The smoothed score is a strength, so dividing by its weight turns log odds into strength.
        # A class that gives it no weight has no support.
        in_use = weights[SMOOTHED] > 0
        support = in_use * (
            self.smoothed - strength + trees / np.where(in_use, weights[SMOOTHED], 1)
        )
        keep_log_odds = np.maximum(logit(self.local), floor) + self.outputs[0]
        return Belief(
            sigmoid(self._without_trees(weights, strength) + trees), support, keep_log_odds
        )

    def log_odds(self, blend: Floats) -> Floats:
        """(n,) of being true."""
        weights = blend.take(self.classes, axis=1)
        return self._without_trees(weights, np.arcsinh(self.scores)) + self._trees(weights)

    def _without_trees(self, weights: Floats, strength: Floats) -> Floats:
        detector = weights[CONSTANT] + weights[SCORE] * self.scores + weights[STRENGTH] * strength
        odds: Floats = detector + weights[SMOOTHED] * self.smoothed
        return odds

    def _trees(self, weights: Floats) -> Floats:
        odds: Floats = np.add.reduce(weights[TREES:] * self.outputs[1:])
        return odds


@dataclass(frozen=True, eq=False)
class Correction(Combiner):
    """The outputs f0, f1, ... of a forest correct the calibrated log odds and the smoothed score.

        keep log odds = max(logit(local), floor) + f0
        probability = sigmoid(blend . (1, score, asinh(score), smoothing . evidence, f1, ...))

    f0 learns whether an object needs the box, which also holds for loose boxes and for boxes on
    small or hidden objects. f1 learns whether it is true; a mode that does not use it lacks it.
    `adapt` adds one more.

    forests, blends: one for each mode. Zeros from SMOOTHED on keep the detector's ranking.
    floor: keeps a low score from condemning a box by itself, when the detector is unknown.
    feature_ids, smoothing, typical: for each feature; `typical` is its median over true boxes.
    direct: for each feature, its weight in the keep log odds, beside the trees; None for zeros.
    """

    forests: tuple[Forest, ...]
    blends: tuple[Floats, ...]
    floor: float
    feature_ids: tuple[str, ...]
    smoothing: Floats
    typical: Floats
    direct: Floats | None = None

    def combine(self, view: View, mode: int, local: Floats, evidence: Floats) -> Belief:
        """Run the mode's forest, and blend."""
        outputs = self._outputs(mode, evidence)
        terms = Terms(view.classes, view.scores, local, evidence.dot(self.smoothing), outputs)
        return terms.belief(self.blends[mode], self.floor)

    def blame(self, mode: int, evidence: Floats, features: Sequence[Feature]) -> dict[str, Floats]:
        """The keep log odds that a box would gain if one reason's features were a true box's."""
        by_column = [feature.reason for feature in features]
        reasons = sorted(set(by_column) - {LOW_SCORE})
        # One variant of the evidence for each reason, after one with nothing swapped.
        swapped = np.array(["", *reasons])[:, None, None] == np.array(by_column)
        variants = np.where(swapped, self.typical, evidence).reshape(-1, len(features))
        actual, *mended = self._outputs(mode, variants)[0].reshape(len(swapped), -1)
        return {reason: each - actual for reason, each in zip(reasons, mended, strict=True)}

    def with_features(self, features: Sequence[Feature], direct: float = 0.0) -> Correction:
        """For evidence with more columns at its end, which no tree reads yet."""
        zeros, weights = np.zeros(len(features), np.float32), self.direct
        if direct or weights is not None:
            weights = np.append(0 * self.smoothing if weights is None else weights, zeros + direct)
        return replace(
            self,
            feature_ids=self.feature_ids + tuple(feature.id for feature in features),
            smoothing=np.append(self.smoothing, zeros + [each.smoothing for each in features]),
            typical=np.append(self.typical, zeros),
            direct=weights,
        )

    def _outputs(self, mode: int, evidence: Floats) -> Floats:
        outputs = self.forests[mode].predict(evidence)
        if self.direct is not None:
            outputs[0] += evidence.dot(self.direct)
        return outputs
