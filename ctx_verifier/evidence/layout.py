"""Layout: a box's shape, and how it stands among its neighbours. It needs no camera."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.evidence.view import Evidence, Feature, View
from ctx_verifier.reasons import LOW_SCORE, MISFIT, ODD_SHAPE, ODD_SIZE

FEATURES = (
    Feature("class", "score", LOW_SCORE),
    Feature("score", "score", LOW_SCORE, smoothing=1.0),
    Feature("aspect_ratio", "layout", ODD_SHAPE),
    # Most labelled pedestrians walk in crowds, but being alone is no reason to prune one.
    Feature("neighbours_of_own_class", "layout", MISFIT, prunes=False),
    Feature("neighbours_of_other_classes", "cross_class", MISFIT, prunes=False),
    Feature("neighbours_score", "layout", MISFIT, prunes=False),
    Feature("score_above_neighbours", "layout", LOW_SCORE),
    Feature("top_below_neighbours", "layout", ODD_SIZE),
    Feature("foot_below_neighbours", "layout", ODD_SIZE),
    Feature("height_above_neighbours", "layout", ODD_SIZE),
)
# Added to the neighbours' total weight, so that means over distant neighbours shrink towards zero.
_SHRINKAGE = 0.05


@dataclass(frozen=True, eq=False)
class Layout(Evidence):
    """Objects of like size that stand near each other have their tops and feet on like rows.

    Box j counts for box i with p_j^2 / (1 + dx^2 + 4 log(h_i / h_j)^2), where dx is their
    sideways distance in units of h_i + h_j. Nothing changes when the image is shifted or scaled.
    """

    features = FEATURES

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 10) the FEATURES."""
        shapes = view.shapes
        summed_heights = shapes.height[:, None] + shapes.height
        place = np.array([shapes.centre, 2 * shapes.log_height])
        distances = place[:, :, None] - place[:, None, :]
        distances[0] /= summed_heights
        distances *= distances
        weights = shapes.weight * shapes.weight / (distances[0] + distances[1] + 1)
        weights.ravel()[:: len(view) + 1] = 0

        # Weighted sums over each box's neighbours, several in each matrix product.
        tops_and_feet = shapes.corners[1::2]
        per_height = np.array([*tops_and_feet, shapes.ones]).dot((weights / summed_heights).T)
        total, log_heights = np.array([shapes.ones, shapes.log_height]).dot(weights.T)
        weights *= view.classes[:, None] == view.classes
        own_class, strengths = np.array([shapes.ones, shapes.strength]).dot(weights.T)

        shrunk_total = total + _SHRINKAGE
        top_below, foot_below = (tops_and_feet * per_height[2] - per_height[:2]) / shrunk_total
        neighbours_score = strengths / (own_class + _SHRINKAGE)
        columns = [
            view.classes,
            shapes.strength,
            shapes.aspect,
            own_class,
            total - own_class,
            neighbours_score,
            shapes.strength - neighbours_score,
            top_below,
            foot_below,
            (shapes.log_height * total - log_heights) / shrunk_total,
        ]
        return np.array(columns, dtype=np.float32).T
