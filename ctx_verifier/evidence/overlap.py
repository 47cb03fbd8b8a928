"""Overlap: what a box shares with boxes of its own and of other classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.evidence.view import Evidence, Feature, View
from ctx_verifier.reasons import OTHER_CLASS, OVERLAPS

FEATURES = (
    Feature("iou_with_stronger", "overlap", OVERLAPS, smoothing=-0.3),
    Feature("iou_with_likely", "overlap", OVERLAPS),
    Feature("share_inside_likely", "overlap", OVERLAPS),
    Feature("share_held_of_likely", "overlap", OVERLAPS),
    Feature("iou_with_stronger_of_other_class", "cross_class", OTHER_CLASS, smoothing=-0.3),
    Feature("iou_with_likely_of_other_class", "cross_class", OTHER_CLASS),
    Feature("share_inside_stronger", "overlap", OVERLAPS),
    Feature("share_hidden_by_nearer", "overlap", OVERLAPS),
    Feature("farther_boxes_hidden", "overlap", OVERLAPS),
)
_MAXIMA = 6  # So many features are the largest over a box's contacts. The rest are sums.


@dataclass(frozen=True, eq=False)
class Overlap(Evidence):
    """A likely box counts by its score. One whose foot is lower in the image is nearer."""

    features = FEATURES

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 9) the FEATURES."""
        box, other, starts, (iou, inside, held), same_class = view.contacts
        foot, likely = view.shapes.corners[3], view.shapes.weight[other]
        stronger, nearer = view.scores[other] > view.scores[box], foot[other] > foot[box]
        other_class = ~same_class
        stronger_own, likely_own = same_class & stronger, same_class * likely
        shares = np.array([iou, iou, inside, held, iou, iou, inside, inside, held])
        shares *= [
            stronger_own,
            likely_own,
            likely_own,
            likely_own,
            other_class & stronger,
            other_class * likely,
            stronger_own,
            nearer,
            ~nearer * likely,
        ]
        largest = np.maximum.reduceat(shares[:_MAXIMA], starts, axis=1)
        summed = np.add.reduceat(shares[_MAXIMA:], starts, axis=1)
        features: Floats = np.concatenate([largest, summed]).T
        return features
