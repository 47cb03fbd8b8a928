"""Overlap: what a box shares with boxes of its own and of other classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context.features import OTHER_CLASS, OVERLAPS, Feature
from ctx_verifier.context.view import Evidence, View

FEATURES = (
    Feature("IoU with a stronger box", "overlap", OVERLAPS),
    Feature("IoU with a likely box", "overlap", OVERLAPS),
    Feature("share inside a likely box", "overlap", OVERLAPS),
    Feature("share that it holds of a likely box", "overlap", OVERLAPS),
    Feature("IoU with a stronger box of another class", "cross_class", OTHER_CLASS),
    Feature("IoU with a likely box of another class", "cross_class", OTHER_CLASS),
    Feature("share inside stronger boxes", "overlap", OVERLAPS),
    Feature("share hidden by nearer boxes", "overlap", OVERLAPS),
    Feature("farther boxes that it hides", "overlap", OVERLAPS),
)
# Each feature is one of the contacts' shares, times one weight on the other box.
_SHARES = np.array([0, 0, 1, 2, 0, 0, 1, 1, 2])
_WEIGHTS = np.array([0, 1, 1, 1, 2, 3, 0, 4, 5])
_LARGEST = 6  # These take the largest of a box's contacts; the others take the sum.


@dataclass(frozen=True, eq=False)
class Overlap(Evidence, kind="overlap"):
    """A box whose foot is lower in the image is taken to be nearer."""

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 9) the FEATURES."""
        box, other, starts, shares, same = view.contacts
        foot, likely = view.shapes.corners[3], view.shapes.weight[other]
        stronger, nearer = view.scores[other] > view.scores[box], foot[other] > foot[box]
        differs = ~same
        weights = np.array(
            [
                same & stronger,
                same * likely,
                differs & stronger,
                differs * likely,
                nearer,
                ~nearer * likely,
            ]
        )
        terms = shares.take(_SHARES, axis=0) * weights.take(_WEIGHTS, axis=0)
        largest = np.maximum.reduceat(terms[:_LARGEST], starts, axis=1)
        summed = np.add.reduceat(terms[_LARGEST:], starts, axis=1)
        features: Floats = np.concatenate([largest, summed]).T
        return features
