"""Placement: where a box lies in the image, which means something for one camera only."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.evidence.view import CAMERA, Evidence, Feature, View
from ctx_verifier.reasons import ODD_PLACE, ODD_SIZE

FEATURES = (
    Feature("height", "placement", ODD_SIZE),
    Feature("width", "placement", ODD_SIZE),
    Feature("column", "placement", ODD_PLACE),
    Feature("distance_from_centre", "placement", ODD_PLACE),
    Feature("top_row", "placement", ODD_SIZE),
    Feature("foot_row", "placement", ODD_SIZE),
    Feature("distance_from_side", "placement", ODD_PLACE),
    Feature("foot_below_horizon", "placement", ODD_SIZE),
    Feature("sideways_offset", "placement", ODD_PLACE),
    Feature("bearing", "placement", ODD_PLACE),
)


@dataclass(frozen=True, eq=False)
class Placement(Evidence):
    """horizon: the row, as a share of the image's height, at which objects shrink to nothing."""

    horizon: float

    features = FEATURES
    needs = CAMERA

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 10) the FEATURES, as shares of the image or in units of the box's height."""
        assert view.camera is not None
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
