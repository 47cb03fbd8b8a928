"""Boosted oblivious trees, which NumPy can evaluate for a whole frame in a few calls."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.parts import Part


@dataclass(frozen=True, eq=False)
class Forest(Part, kind="forest"):
    """A tree asks every box the same questions, and the answers are the bits of its leaf.

    columns, thresholds: (depth, trees) is that feature above that value? The first is bit 0.
    leaves: (trees, 2 ** depth) log odds.
    outputs: (trees,) which of the forest's outputs a tree adds to.
    """

    columns: Ints
    thresholds: Floats
    leaves: Floats
    outputs: Ints

    @cached_property
    def _plan(self) -> tuple[Ints, Floats, Ints, Ints, Floats]:
        trees, leaves = self.leaves.shape
        bits = (1 << np.arange(len(self.columns))).astype(np.uint8)[:, None, None]
        starts = np.arange(trees)[:, None] * leaves
        members = (self.outputs == np.unique(self.outputs)[:, None]).astype(np.float32)
        return self.columns.astype(np.intp), self.thresholds[:, :, None], bits, starts, members

    def predict(self, features: Floats) -> Floats:
        """(outputs, n) sums of leaves, for (n, k) features."""
        columns, thresholds, bits, starts, members = self._plan
        by_feature = np.ascontiguousarray(features.T, dtype=np.float32)
        answers = (by_feature.take(columns, axis=0) > thresholds).view(np.uint8)
        leaf = np.add.reduce(answers * bits, dtype=np.uint8)
        sums: Floats = members @ self.leaves.take(starts + leaf)
        return sums

    def beside(self, other: Forest) -> Forest:
        """One forest with this one's outputs and then the other's."""
        return Forest(
            np.concatenate([self.columns, other.columns], axis=1),
            np.concatenate([self.thresholds, other.thresholds], axis=1),
            np.concatenate([self.leaves, other.leaves]),
            np.concatenate([self.outputs, other.outputs + self.outputs.max() + 1]),
        )
