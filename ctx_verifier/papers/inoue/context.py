"""The context model: Cauchy distributions over the boxes' Hoiem coordinates.

The poster calls a box a window. Ly is its height above the ground, and Lz its log depth.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, logit, sigmoid
from ctx_verifier.evidence.examples import Boxes, Example
from ctx_verifier.evidence.kde import share
from ctx_verifier.evidence.view import CannotJudgeError, Evidence, Feature, RelationMap, View
from ctx_verifier.notices import MissingInput
from ctx_verifier.reasons import MISFIT, ODD_PLACE

FEATURES = (
    Feature("vertical_log_odds", "placement", ODD_PLACE),
    Feature("position_affinity", "relational", MISFIT),
    Feature("scale_affinity", "relational", MISFIT),
)
_NEUTRAL = 0.3  # The weight of an imagined window of no affinity, which every mean includes.
_PAIRS = 200_000  # Drawn to fit on.
_POOLED = 10.0  # Each group's estimate is shrunk as if by this many cases of its pool.
_NARROWEST = 0.01  # The least scale of a Cauchy.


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
class CauchyBayes:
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
class WindowContext(Evidence):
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

    features = FEATURES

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

    def relation_maps(self, classes: Sequence[str]) -> Iterator[RelationMap]:
        """p_pos and p_scale for each pair of classes, the likeliest pairs first."""
        count, steps = len(classes), np.linspace(-2, 2, 41)
        for pair in np.argsort(-self.position.priors, kind="stable"):
            first, second = divmod(int(pair), count)
            if first <= second:
                groups = np.full(len(steps), pair)
                position = sigmoid(self.position.log_odds(steps, groups))
                scale = sigmoid(self.scale.log_odds(steps, groups))
                title = f"Mean of p_pos and p_scale, {classes[first]} with {classes[second]}"
                values = (position[:, None] + scale) / 2
                yield RelationMap(
                    title, "difference in Lz", "difference in Ly", steps, steps, values
                )


def fit_window_context(
    examples: Sequence[Example], class_count: int, horizon: float, seed: int
) -> WindowContext:
    """Class heights, then a Cauchy for the correct and incorrect cases of each class and pair."""
    boxes = Boxes.of(examples)
    heights = _heights(examples, boxes, class_count, horizon)
    ly, lz = np.concatenate([coordinates(each.view, heights, horizon) for each in examples], axis=1)
    _, classes, true = boxes.labelled()
    vertical = fit_cauchy_bayes(ly[boxes.known], true, classes, np.zeros(class_count, np.intp))

    drawn = np.array(boxes.pairs(boxes.known, boxes.known, _PAIRS, np.random.default_rng(seed)))
    # With each pair in both orders, p(w, w') = p(w', w).
    i, j = np.concatenate([drawn, drawn[::-1]], axis=1)
    pairs, both = boxes.classes[i] * class_count + boxes.classes[j], boxes.true[i] & boxes.true[j]
    same_class = np.eye(class_count, dtype=np.intp).ravel()
    position, scale = (fit_cauchy_bayes(at[i] - at[j], both, pairs, same_class) for at in (ly, lz))
    return WindowContext(heights, horizon, vertical, position, scale)


def _heights(examples: Sequence[Example], boxes: Boxes, class_count: int, horizon: float) -> Floats:
    """On level ground, H / camera height = h / (foot row - v0). Take its median for true boxes."""
    corners = np.concatenate([each.view.boxes for each in examples])
    v0 = np.array([horizon_row(each.view, horizon) for each in examples])[boxes.frames]
    drop = (corners[:, 3] - v0) / (corners[:, 3] - corners[:, 1])
    drops = [np.append(drop[boxes.true & (boxes.classes == c)], 1) for c in range(class_count)]
    heights: Floats = 1 / np.clip([np.median(own) for own in drops], 0.2, 5)
    return heights


def fit_cauchy_bayes(values: Floats, true: Bools, groups: Ints, pools: Ints) -> CauchyBayes:
    """Fit each group; `pools` (groups,) names the wider set that a rare group borrows from."""
    locations, scales = np.zeros((2, 2, len(pools)))
    priors = np.zeros(len(pools))
    for pool in np.unique(pools):
        inside = pools[groups] == pool
        pooled = [_quartiles(values[inside & kind], (0.0, 1.0)) for kind in (true, ~true)]
        rate = share(true[inside])
        for group in np.flatnonzero(pools == pool):
            rows = np.flatnonzero(groups == group)
            own, hits = values[rows], true[rows]
            priors[group] = (hits.sum() + _POOLED * rate) / (len(rows) + _POOLED)
            for side, kind in enumerate((hits, ~hits)):
                locations[side, group], scales[side, group] = _quartiles(own[kind], pooled[side])
    return CauchyBayes(locations, scales, logit(priors))


def _quartiles(values: Floats, wider: tuple[float, float]) -> tuple[float, float]:
    """A Cauchy's location is its median, and its scale half its interquartile range."""
    if not len(values):
        return wider
    lower, median, upper = np.percentile(values, [25, 50, 75])
    own = len(values) / (len(values) + _POOLED)
    scale = own * (upper - lower) / 2 + (1 - own) * wider[1]
    return own * median + (1 - own) * wider[0], max(scale, _NARROWEST)
