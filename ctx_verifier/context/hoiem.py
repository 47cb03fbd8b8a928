"""The context model of Inoue et al.: Cauchy distributions over Hoiem coordinates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.context.calibration import logit, sigmoid
from ctx_verifier.context.view import CannotJudgeError, Evidence, View
from ctx_verifier.notices import MissingInput
from ctx_verifier.parts import Part

_NEUTRAL = 0.3  # the weight of a window of no affinity, which every mean includes


def horizon_row(view: View, horizon: float) -> float:
    """v0 in pixels, for a horizon given as a share of the image's height."""
    if view.camera is None:
        raise CannotJudgeError(
            MissingInput("camera", "the mrf method needs the image size, the same as in training")
        )
    return horizon * view.camera.height


def coordinates(view: View, heights: Floats, horizon: float) -> Floats:
    """(2, n) Ly = (cy - v0) H / h and Lz = log(H v0 / h), with H the height of the box's class."""
    v0 = horizon_row(view, horizon)
    top, bottom = view.boxes[:, 1], view.boxes[:, 3]
    depth = heights[view.classes] / (bottom - top)
    return np.array([((top + bottom) / 2 - v0) * depth, np.log(depth * v0)])


@dataclass(frozen=True, eq=False)
class CauchyBayes(Part, kind="cauchy_bayes"):
    """Bayes' rule between a Cauchy for correct cases and one for incorrect ones, in each group.

    locations, scales: (2, groups), correct first.
    priors: (groups,) the log odds of being correct.
    """

    locations: Floats
    scales: Floats
    priors: Floats

    def log_odds(self, values: Floats, groups: Ints) -> Floats:
        """The log odds of being correct, for values and their groups in arrays of one shape."""
        scales = self.scales.take(groups, axis=1)
        correct, incorrect = scales / (scales**2 + (values - self.locations.take(groups, 1)) ** 2)
        odds: Floats = self.priors[groups] + np.log(correct / incorrect)
        return odds


@dataclass(frozen=True, eq=False)
class WindowContext(Evidence, kind="window_context"):
    """The poster's three context features of a window.

    heights: (classes,) each class's height H, in camera heights.
    vertical: p(b = 1 | Ly, c), grouped by class.
    position, scale: p_pos and p_scale, grouped by class pair c * classes + c'.
    """

    heights: Floats
    horizon: float
    vertical: CauchyBayes
    position: CauchyBayes
    scale: CauchyBayes

    def pair_log_odds(self, view: View) -> Floats:
        """(2, n, n) the log odds of p_pos and p_scale: that both windows are correct."""
        ly, lz = coordinates(view, self.heights, self.horizon)
        pairs = view.classes[:, None] * len(self.heights) + view.classes
        position = self.position.log_odds(ly[:, None] - ly, pairs)
        return np.array([position, self.scale.log_odds(lz[:, None] - lz, pairs)])

    def affinities(self, view: View) -> Floats:
        """(2, n, n) those log odds, less the log odds that two unrelated windows are correct."""
        rates = sigmoid(self.vertical.priors)[view.classes]
        lifts = self.pair_log_odds(view) - logit(rates[:, None] * rates)
        lifts[:, np.eye(len(view), dtype=np.bool_)] = 0
        return lifts

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 3) the log odds of p(b = 1 | Ly, c), and the mean affinities in position and scale.

        Other windows weigh by their squared local probability, so that junk says little.
        """
        ly, _ = coordinates(view, self.heights, self.horizon)
        weights = local**2
        means = self.affinities(view) @ weights / (_NEUTRAL + weights.sum() - weights)
        return np.column_stack([self.vertical.log_odds(ly, view.classes), *means])
