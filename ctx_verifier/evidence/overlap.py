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


@dataclass(frozen=True, eq=False)
class Overlap(Evidence):
    """A likely box counts by its score. One whose foot is lower in the image is nearer."""

    features = FEATURES

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 9) the FEATURES."""
        box, other, starts, (iou, inside, held), same_class = view.contacts
        foot, likely = view.shapes.corners[3], view.shapes.weight[other]
        stronger, nearer = view.scores[other] > view.scores[box], foot[other] > foot[box]
        stronger_own, likely_own = same_class & stronger, same_class * likely
        iou_with_other_class = iou * ~same_class
        # One value for each contact. A box's feature is their largest, or their sum.
        largest = [
            iou * stronger_own,
            iou * likely_own,
            inside * likely_own,
            held * likely_own,
            iou_with_other_class * stronger,
            iou_with_other_class * likely,
        ]
        summed = [inside * stronger_own, inside * nearer, held * (~nearer * likely)]
        maxima = np.maximum.reduceat(np.array(largest), starts, axis=1)
        sums = np.add.reduceat(np.array(summed), starts, axis=1)
        features: Floats = np.concatenate([maxima, sums]).T
        return features
