"""Layout: a box's shape, and how it stands among its neighbours. It needs no camera."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context.features import LOW_SCORE, MISFIT, ODD_SHAPE, ODD_SIZE, Feature
from ctx_verifier.context.view import Evidence, View

FEATURES = (
    Feature("class", "score", LOW_SCORE),
    Feature("score", "score", LOW_SCORE),
    Feature("aspect ratio", "layout", ODD_SHAPE),
    Feature("support from its class", "layout", MISFIT),
    Feature("support from other classes", "cross_class", MISFIT),
    Feature("score of its neighbours", "layout", MISFIT),
    Feature("score above its neighbours'", "layout", LOW_SCORE),
    Feature("top below its neighbours'", "layout", ODD_SIZE),
    Feature("foot below its neighbours'", "layout", ODD_SIZE),
    Feature("height above its neighbours'", "layout", ODD_SIZE),
)
_ALONE = 0.05  # The support at which neighbours are half believed.


@dataclass(frozen=True, eq=False)
class Layout(Evidence, kind="layout"):
    """Objects of like size that stand near each other have their tops and feet on like rows.

    Box j counts for box i with p_j^2 / (1 + dx^2 + 4 log(h_i / h_j)^2), where dx is their
    sideways distance in units of h_i + h_j. Nothing changes when the image is shifted or scaled.
    """

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 10) the FEATURES."""
        shapes, count = view.shapes, len(view)
        heights = shapes.height[:, None] + shapes.height
        place = np.array([shapes.centre, 2 * shapes.log_height])
        apart = place[:, :, None] - place[:, None, :]
        apart[0] /= heights
        apart *= apart
        pull = shapes.weight * shapes.weight / (apart[0] + apart[1] + 1)
        pull.ravel()[:: count + 1] = 0

        rows = shapes.corners[1::2]
        values = np.array([rows[0], rows[1], shapes.ones, shapes.log_height, shapes.strength])
        by_size = values[:3].dot((pull / heights).T)
        total, log_heights = values[2:4].dot(pull.T)
        pull *= view.classes[:, None] == view.classes
        own, strengths = values[2::2].dot(pull.T)
        support = total + _ALONE
        top, foot = (rows * by_size[2] - by_size[:2]) / support
        neighbours = strengths / (own + _ALONE)
        columns = [
            view.classes,
            shapes.strength,
            shapes.aspect,
            own,
            total - own,
            neighbours,
            shapes.strength - neighbours,
            top,
            foot,
            (shapes.log_height * total - log_heights) / support,
        ]
        return np.array(columns, dtype=np.float32).T
