"""The relational classifier of Oramas et al., with each of the paper's options."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context import wvrn
from ctx_verifier.context.relations import distances, hypotheses, relate
from ctx_verifier.context.relationships import Relationships
from ctx_verifier.context.view import Evidence, View


@dataclass(frozen=True, eq=False)
class RelationalScore(Evidence, kind="relational_score"):
    """One feature: wvRN among the boxes of each class. The options are CautiousSettings'.

    by_class: None for a class that never had two boxes in a training frame.
    """

    relations: str
    neighbourhood: str
    inference: str
    by_class: tuple[Relationships | None, ...]

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 1) the relational score; exactly the local probability for a box with no voter."""
        described = hypotheses(view, self.relations)
        infer = wvrn.cautious if self.inference == "cautious" else wvrn.aggressive
        scores = local.copy()
        for label in np.flatnonzero(np.bincount(view.classes) > 1):
            relationships = self.by_class[label]
            if relationships is None:
                continue
            rows = np.flatnonzero(view.classes == label)
            count, own = len(rows), described[rows]
            judged, voters = np.tile(own, (count, 1)), own.repeat(count, axis=0)
            votes = relationships.votes(relate(judged, voters, self.relations))
            near = None
            if self.neighbourhood == "near":
                near = distances(judged, voters).reshape(count, count) <= relationships.reach
            scores[rows] = infer(votes.reshape(count, count), local[rows], near)
        return scores[:, None]
