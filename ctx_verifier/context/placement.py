"""Placement: where a box lies in the image, which means something for one camera only."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context.features import ODD_PLACE, ODD_SIZE, Feature
from ctx_verifier.context.view import Evidence, View

FEATURES = (
    Feature("height in the image", "placement", ODD_SIZE),
    Feature("width in the image", "placement", ODD_SIZE),
    Feature("column", "placement", ODD_PLACE),
    Feature("distance from the centre line", "placement", ODD_PLACE),
    Feature("top row", "placement", ODD_SIZE),
    Feature("foot row", "placement", ODD_SIZE),
    Feature("distance from the side", "placement", ODD_PLACE),
    Feature("foot below the horizon, in heights", "placement", ODD_SIZE),
    Feature("sideways offset, in heights", "placement", ODD_PLACE),
    Feature("bearing from the vanishing point", "placement", ODD_PLACE),
)


@dataclass(frozen=True, eq=False)
class Placement(Evidence, kind="placement"):
    """horizon: the row, as a share of the image's height, at which objects shrink to nothing."""

    horizon: float

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 10) the FEATURES; zeros, which no tree then reads, without the model's camera."""
        if view.camera is None:
            return np.zeros((len(view), len(FEATURES)), np.float32)
        shapes, width, height = view.shapes, view.camera.width, view.camera.height
        left, top, right, foot = shapes.corners
        sideways = np.abs(shapes.centre - width / 2)
        below = foot - self.horizon * height
        columns = [
            shapes.height / height,
            shapes.width / width,
            shapes.centre / width,
            sideways / width,
            top / height,
            foot / height,
            np.minimum(left, width - right) / width,
            below / shapes.height,
            sideways / shapes.height,
            np.arctan2(below, sideways),
        ]
        return np.array(columns).T


def horizon_of(views: Sequence[View]) -> float:
    """The median top of each frame's best box: objects are about as tall as a car's camera."""
    tops = [v.boxes[v.scores.argmax(), 1] / v.camera.height for v in views if v.camera]
    return float(np.median(tops)) if tops else 0.5
