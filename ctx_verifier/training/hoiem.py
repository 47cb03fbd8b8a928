"""Fitting the Cauchy models of Inoue et al."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.calibration import logit
from ctx_verifier.context.hoiem import CauchyBayes, WindowContext, coordinates, horizon_row
from ctx_verifier.training.examples import Example
from ctx_verifier.training.kde import share
from ctx_verifier.training.pairs import Boxes

_PAIRS = 200_000
_POOLED = 10.0  # Each group's estimate is shrunk as if by this many cases of its pool.
_NARROWEST = 0.01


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
