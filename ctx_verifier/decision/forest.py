"""Gradient-boosted oblivious trees, which NumPy evaluates for a whole frame in a few calls.

An oblivious tree asks every box the same DEPTH questions, and the answers are the bits of its leaf.
scikit-learn's boosting takes no starting guess, and its trees are slow to evaluate in NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats, Ints, sigmoid

DEPTH = 4  # Not tunable: `predict` packs a tree's answers into one 32-bit number.
# A tree's four answers are the bytes of one number; this product lines them up in its top byte.
_GATHER_BITS, _TOP_BYTE = np.uint32(0x01020408), np.uint32(24)
_BINS = 16  # Values of each feature that a split chooses among.
_EDGE_SAMPLE = 8000  # Values from which a feature's bins are set.
_SPARSE_SHARE = 0.7  # A feature that is above its minimum less often is sparse, as overlaps are.
_TAIL = 0.02  # The share of values in each outermost bin, which so singles out extremes.
_ROWS = 4000  # Drawn for each tree, the badly fitted ones first. More is slower, and no better.
_FEATURE_SHARE = 0.3  # Offered to each tree.
_RIDGE = 4.0  # Shrinks the leaves that few boxes reach.
# Gains are multiplied by log-normal noise of this width. Neighbouring frames are near copies, so
# the very best split is often a fluke of one drive.
_SPLIT_NOISE = 1.0


class _FlatForest(NamedTuple):
    """Every tree's questions end to end, where its leaves begin, and which output it is for."""

    columns: Ints
    thresholds: Floats
    first_leaves: Ints
    membership: Floats


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees for one or more outputs, each a sum of leaves.

    columns, thresholds: (DEPTH, trees) is that feature above that value? The first is bit 0.
    leaves: (trees, 2 ** DEPTH) log odds.
    outputs: (trees,) which of the forest's outputs a tree adds to.
    """

    columns: Ints
    thresholds: Floats
    leaves: Floats
    outputs: Ints

    @cached_property
    def _flat(self) -> _FlatForest:
        trees, leaves = self.leaves.shape
        return _FlatForest(
            columns=self.columns.T.ravel().astype(np.intp),
            thresholds=self.thresholds.T.ravel(),
            first_leaves=np.arange(trees) * leaves,
            membership=(self.outputs[:, None] == np.unique(self.outputs)).astype(np.float32),
        )

    def predict(self, features: Floats) -> Floats:
        """(outputs, n) sums of leaves, for (n, k) features."""
        flat = self._flat
        asked = np.ascontiguousarray(features, np.float32).take(flat.columns, axis=1)
        leaf = (asked > flat.thresholds).view("<u4") * _GATHER_BITS >> _TOP_BYTE
        sums: Floats = self.leaves.take(leaf + flat.first_leaves).dot(flat.membership).T
        return sums

    def first_output(self) -> Forest:
        """The trees of the first output alone."""
        own = self.outputs == 0
        return Forest(
            self.columns[:, own], self.thresholds[:, own], self.leaves[own], self.outputs[own]
        )

    def beside(self, other: Forest) -> Forest:
        """One forest with this one's outputs and then the other's."""
        return Forest(
            np.concatenate([self.columns, other.columns], axis=1),
            np.concatenate([self.thresholds, other.thresholds], axis=1),
            np.concatenate([self.leaves, other.leaves]),
            np.concatenate([self.outputs, other.outputs + self.outputs.max() + 1]),
        )


class Objective(NamedTuple):
    """One output to learn: (n,) labels of 0 or 1 and their weights, from the usable columns.

    start: (n,) the log odds that the trees correct.
    trees, rate: how many to grow, and the share of each Newton step that is taken.
    """

    start: Floats
    labels: Floats
    weights: Floats
    usable: Ints
    trees: int
    rate: float


def fit_forest(features: Floats, objectives: Sequence[Objective], seed: int) -> Forest:
    """Learn each objective from (n, k) features."""
    rng = np.random.default_rng(seed)
    by_feature = features.T.copy()
    edges = np.array([_edges(values) for values in by_feature])
    binned = np.array(list(map(np.searchsorted, edges, by_feature)), dtype=np.uint8)
    trees = [tree for objective in objectives for tree in _boost(binned, objective, rng)]
    columns, bins, leaves = map(np.array, zip(*trees, strict=True))
    return Forest(
        columns.T.astype(np.int16),
        edges[columns, bins].T.copy(),
        leaves,
        np.repeat(
            np.arange(len(objectives), dtype=np.int8), [objective.trees for objective in objectives]
        ),
    )


def _edges(values: Floats) -> Floats:
    """Quantiles, moved a little so that rounding cannot carry a repeated value across one."""
    levels = np.linspace(0, 1, _BINS + 1)[1:-1]
    lowest, sample = values.min(), values[:: len(values) // _EDGE_SAMPLE + 1]
    above = sample[sample > lowest]
    if (
        0 < len(above) < _SPARSE_SHARE * len(sample)
    ):  # One bin for the minimum, and quantiles of the rest.
        edges = np.append(lowest, np.quantile(above, np.linspace(0, 1, _BINS)[1:-1]))
    else:
        edges = np.quantile(sample, [_TAIL, *levels[1:-1], 1 - _TAIL])
    return np.asarray(edges + 1e-4, dtype=np.float32)


def _boost(
    binned: Ints, objective: Objective, rng: np.random.Generator
) -> list[tuple[list[int], list[int], Floats]]:
    """Each tree's columns, bins and leaves, by Newton boosting on importance-sampled rows."""
    counts = objective.weights > 0
    binned = np.ascontiguousarray(binned[:, counts])
    given = objective.start, objective.labels, objective.weights
    odds, labels, weights = (each[counts].astype(np.float32) for each in given)
    offered_count, trees = int(np.ceil(len(objective.usable) * _FEATURE_SHARE)), []
    for _ in range(objective.trees):
        fitted = sigmoid(odds)
        gradient, curvature = (labels - fitted) * weights, fitted * (1 - fitted) * weights
        importance = np.abs(gradient) + curvature
        chance = np.minimum(importance * (_ROWS / max(float(importance.sum()), 1e-9)), 1)
        rows = np.flatnonzero(rng.random(len(odds), dtype=np.float32) < chance)
        sums = np.array([gradient[rows], curvature[rows]], dtype=np.float64) / chance[rows]
        offered = rng.permutation(objective.usable)[:offered_count]
        chosen, bins = _splits(binned.take(rows, axis=1)[offered], sums, rng)
        columns = offered[chosen].tolist()

        leaf = np.zeros(len(odds), dtype=np.uint8)
        for bit, (column, edge) in enumerate(zip(columns, bins, strict=True)):
            leaf += (binned[column] > edge).view(np.uint8) * np.uint8(1 << bit)
        gradients, curvatures = (np.bincount(leaf[rows], each, 1 << DEPTH) for each in sums)
        values = (objective.rate * gradients / (curvatures + _RIDGE)).astype(np.float32)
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
        gradients, curvatures = (
            np.bincount(cells.ravel(), each, width * _BINS << level)
            .reshape(-1, width, _BINS)
            .cumsum(axis=2)
            for each in repeated
        )
        rest, rest_curvatures = gradients[..., -1:] - gradients, curvatures[..., -1:] - curvatures
        below, above = gradients**2 / (curvatures + _RIDGE), rest**2 / (rest_curvatures + _RIDGE)
        gain = (below + above - below[..., -1:]).sum(axis=0)[:, :-1]
        gain *= np.exp(_SPLIT_NOISE * rng.standard_normal(gain.shape))
        feature, edge = divmod(int(gain.argmax()), _BINS - 1)
        cells += (binned[feature] > edge) * (width * _BINS << level)
        features.append(feature)
        bins.append(edge)
    return features, bins
