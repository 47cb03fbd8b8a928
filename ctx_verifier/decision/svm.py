"""Rescoring by a linear SVM, as in Inoue et al."""

from __future__ import annotations

from dataclasses import dataclass

from ctx_verifier.arrays import Floats
from ctx_verifier.context.calibration import logit, sigmoid
from ctx_verifier.context.view import View
from ctx_verifier.decision.method import LOG_ODDS_PER_STRENGTH, Belief, Combiner

WINDOW_FEATURES = 3
# Smaller scene probabilities count as zero, which keeps the SVM's training matrix sparse.
FAINTEST_SCENE = 0.002


@dataclass(frozen=True, eq=False)
class SvmRescorer(Combiner, kind="svm_rescorer"):
    """s = 1 / (1 + exp(-3 d)) for the decision value d.

    weights: (4,) for the local log odds and the three window features, shared by the classes.
    scene_weights: (classes, scenes); no columns for a model without a scene term.
    """

    weights: Floats
    scene_weights: Floats
    bias: float

    def combine(self, view: View, local: Floats, evidence: Floats) -> Belief:
        """The poster prunes before it rescores, so a window's worth is its local log odds."""
        worth, scene = logit(local), evidence[0, WINDOW_FEATURES:]
        decision = self.weights[0] * worth + evidence[:, :WINDOW_FEATURES] @ self.weights[1:]
        decision += self.scene_weights[view.classes] @ (scene * (scene >= FAINTEST_SCENE))
        odds = 3 * (decision + self.bias)
        return Belief(sigmoid(odds), (odds - worth) / LOG_ODDS_PER_STRENGTH, worth)
