"""The three relation formats of Oramas et al., section 5."""

from __future__ import annotations

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context.view import CannotJudgeError, View
from ctx_verifier.notices import MissingInput

AXES = {
    "RF1": ("x offset (px)", "y offset (px)", "pose difference (rad)"),
    "RF2": ("rx (px)", "ry (px)", "scale ratio", "aspect ratio ratio"),
    "RF3": ("x offset (px)", "y offset (px)"),
}
ANGLE_AXIS = {"RF1": 2}


def hypotheses(view: View, relations: str) -> Floats:
    """(n, d) each box's centre, then its pose (RF1) or its scale and aspect ratio (RF2).

    RF2 depends on where the origin is, and takes it at the image's centre.
    """
    centres = (view.boxes[:, :2] + view.boxes[:, 2:]) / 2
    if relations == "RF3":
        return centres
    if relations == "RF1":
        if view.poses is None or not np.isfinite(view.poses).all():
            raise CannotJudgeError(
                MissingInput(
                    "poses",
                    "RF1 relations need the pose of every box (KITTI's alpha, or the hypothesis's "
                    "orientation in ROS), and a box has none; RF2 and RF3 need no pose",
                )
            )
        return np.column_stack([centres, view.poses])
    if view.camera is None:
        raise CannotJudgeError(
            MissingInput("camera", "RF2 relations need the image size, the same as in training")
        )
    width, height = (view.boxes[:, 2:] - view.boxes[:, :2]).T
    centres -= (view.camera.width / 2, view.camera.height / 2)
    return np.column_stack([centres, np.sqrt(width * height), width / height])


def relate(judged: Floats, voters: Floats, relations: str) -> Floats:
    """(m, d) r_ij for m pairs of hypotheses o_i (judged) and o_j (voters)."""
    if relations == "RF2":
        ratios = judged[:, 2:] / voters[:, 2:]
        return np.column_stack([judged[:, :2] - voters[:, :2] * ratios[:, :1], ratios])
    differences = judged - voters
    differences[:, 2:] = wrap(differences[:, 2:])
    return differences


def distances(judged: Floats, voters: Floats) -> Floats:
    """(m,) pixels between the centres of m pairs of hypotheses."""
    apart: Floats = np.hypot(*(judged[:, :2] - voters[:, :2]).T)
    return apart


def wrap(angles: Floats) -> Floats:
    """The same angles, from -pi up to pi."""
    return (angles + np.pi) % (2 * np.pi) - np.pi
