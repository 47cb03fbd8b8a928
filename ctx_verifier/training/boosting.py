"""Gradient boosting of oblivious trees on binned features, from a given starting guess.

scikit-learn's boosting takes no starting guess, and its trees are slow to evaluate in NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.context.calibration import sigmoid
from ctx_verifier.decision.forest import DEPTH, Forest

_BINS = 16
_ROWS = 4000  # Drawn for each tree, the badly fitted ones first.
_FEATURE_SHARE = 0.3
_RIDGE = 4.0
# Neighbouring frames are near copies, so the very best split is often a fluke of one drive.
_SPLIT_NOISE = 1.0


class Goal(NamedTuple):
    """One output to learn: (n,) labels of 0 or 1 and their weights, from the usable columns.

    start: (n,) the log odds that the trees correct.
    """

    start: Floats
    labels: Floats
    weights: Floats
    usable: Ints
    trees: int
    rate: float


def fit_forest(features: Floats, goals: Sequence[Goal], seed: int) -> Forest:
    """Learn each goal from (n, k) features."""
    rng = np.random.default_rng(seed)
    by_feature = features.T.copy()
    edges = np.array([_edges(values) for values in by_feature])
    binned = np.array(list(map(np.searchsorted, edges, by_feature)), dtype=np.uint8)
    trees = [tree for goal in goals for tree in _boost(binned, goal, rng)]
    columns, bins, leaves = map(np.array, zip(*trees, strict=True))
    return Forest(
        columns.T.astype(np.int16),
        edges[columns, bins].T.copy(),
        leaves,
        np.repeat(np.arange(len(goals), dtype=np.int8), [goal.trees for goal in goals]),
    )


def _edges(values: Floats) -> Floats:
    """Quantiles, moved a little so that rounding cannot carry a repeated value across one."""
    levels = np.linspace(0, 1, _BINS + 1)[1:-1]
    lowest, sample = values.min(), values[:: len(values) // 8000 + 1]
    above = sample[sample > lowest]
    if 0 < len(above) < 0.7 * len(sample):
        edges = np.append(lowest, np.quantile(above, np.linspace(0, 1, _BINS)[1:-1]))
    else:
        edges = np.quantile(sample, [0.02, *levels[1:-1], 0.98])
    return np.asarray(edges + 1e-4, dtype=np.float32)


def _boost(
    binned: Ints, goal: Goal, rng: np.random.Generator
) -> list[tuple[list[int], list[int], Floats]]:
    counts = goal.weights > 0
    binned = np.ascontiguousarray(binned[:, counts])
    odds, labels, weights = (each[counts].astype(np.float32) for each in goal[:3])
    trees = []
    for _ in range(goal.trees):
        fitted = sigmoid(odds)
        gradient, curvature = (labels - fitted) * weights, fitted * (1 - fitted) * weights
        need = np.abs(gradient) + curvature
        chance = np.minimum(need * (_ROWS / max(float(need.sum()), 1e-9)), 1)
        rows = np.flatnonzero(rng.random(len(odds), dtype=np.float32) < chance)
        sums = np.array([gradient[rows], curvature[rows]], dtype=np.float64) / chance[rows]
        offered = rng.permutation(goal.usable)[: int(np.ceil(len(goal.usable) * _FEATURE_SHARE))]
        chosen, bins = _splits(binned.take(rows, axis=1)[offered], sums, rng)
        columns = offered[chosen].tolist()

        leaf = np.zeros(len(odds), dtype=np.uint8)
        for bit, (column, edge) in enumerate(zip(columns, bins, strict=True)):
            leaf += (binned[column] > edge).view(np.uint8) * np.uint8(1 << bit)
        pull, mass = (np.bincount(leaf[rows], each, 1 << DEPTH) for each in sums)
        values = (goal.rate * pull / (mass + _RIDGE)).astype(np.float32)
        odds += values.take(leaf)
        trees.append((columns, bins, values))
    return trees


def _splits(binned: Ints, sums: Floats, rng: np.random.Generator) -> tuple[list[int], list[int]]:
    """Level by level, the feature and bin that gain most over all the leaves so far."""
    width = len(binned)
    cells = binned.astype(np.int64) + _BINS * np.arange(width)[:, None]
    repeated = np.tile(sums, width)
    features, bins = [], []
    for level in range(DEPTH):
        pull, mass = (
            np.bincount(cells.ravel(), each, width * _BINS << level)
            .reshape(-1, width, _BINS)
            .cumsum(axis=2)
            for each in repeated
        )
        below = pull**2 / (mass + _RIDGE)
        above = (pull[..., -1:] - pull) ** 2 / (mass[..., -1:] - mass + _RIDGE)
        gain = (below + above - below[..., -1:]).sum(axis=0)[:, :-1]
        gain *= np.exp(_SPLIT_NOISE * rng.standard_normal(gain.shape))
        feature, edge = divmod(int(gain.argmax()), _BINS - 1)
        cells += (binned[feature] > edge) * (width * _BINS << level)
        features.append(feature)
        bins.append(edge)
    return features, bins
