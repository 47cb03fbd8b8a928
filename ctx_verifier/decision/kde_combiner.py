"""How Oramas et al. turn the local and relational scores into one.

The paper does not prune. Here a box's worth is the detector's own score: the densities' tails
change too much from one fit to the next for a cut on them to keep the recall budget.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context.calibration import logit, sigmoid
from ctx_verifier.context.densities import Tables
from ctx_verifier.context.view import View
from ctx_verifier.decision.method import LOG_ODDS_PER_STRENGTH, Belief, Combiner


@dataclass(frozen=True, eq=False)
class KdeCombiner(Combiner, kind="kde_combiner"):
    """p(o | s_lc, s_rc) of section 4, from one table over the two scores."""

    posterior: Tables

    def combine(self, view: View, local: Floats, evidence: Floats) -> Belief:
        """A box with no voter, which the paper does not cover, keeps its local probability."""
        relational = evidence[:, 0]
        only = np.zeros(len(view), dtype=np.intp)
        odds = self.posterior.log_odds(np.column_stack([local, relational]), only)
        odds = np.where(relational == local, logit(local), odds)
        return Belief(sigmoid(odds), (odds - logit(local)) / LOG_ODDS_PER_STRENGTH, view.scores)


@dataclass(frozen=True, eq=False)
class RelationalOnly(Combiner, kind="relational_only"):
    """The relational score alone, as in the paper's Table 1."""

    def combine(self, view: View, local: Floats, evidence: Floats) -> Belief:
        """The relational score is the probability."""
        return Belief(
            evidence[:, 0],
            (logit(evidence[:, 0]) - logit(local)) / LOG_ODDS_PER_STRENGTH,
            view.scores,
        )
