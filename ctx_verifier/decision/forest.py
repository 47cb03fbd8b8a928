"""Boosted oblivious trees, which NumPy can evaluate for a whole frame in a few calls."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.parts import Part

DEPTH = 4
# A tree's four answers are the bytes of one number; this product lines them up in its top byte.
_GATHER_BITS, _TOP_BYTE = np.uint32(0x01020408), np.uint32(24)


@dataclass(frozen=True, eq=False)
class Forest(Part, kind="forest"):
    """A tree asks every box the same questions, and the answers are the bits of its leaf.

    columns, thresholds: (DEPTH, trees) is that feature above that value? The first is bit 0.
    leaves: (trees, 2 ** DEPTH) log odds.
    outputs: (trees,) which of the forest's outputs a tree adds to.
    """

    columns: Ints
    thresholds: Floats
    leaves: Floats
    outputs: Ints

    @cached_property
    def _plan(self) -> tuple[Ints, Floats, Ints, Floats]:
        trees, leaves = self.leaves.shape
        questions = self.columns.T.ravel().astype(np.intp), self.thresholds.T.ravel()
        members = (self.outputs[:, None] == np.unique(self.outputs)).astype(np.float32)
        return *questions, np.arange(trees) * leaves, members

    def predict(self, features: Floats) -> Floats:
        """(outputs, n) sums of leaves, for (n, k) features."""
        columns, thresholds, starts, members = self._plan
        answers = np.ascontiguousarray(features, np.float32).take(columns, axis=1) > thresholds
        leaf = answers.view("<u4") * _GATHER_BITS >> _TOP_BYTE
        sums: Floats = self.leaves.take(leaf + starts).dot(members).T
        return sums

    def beside(self, other: Forest) -> Forest:
        """One forest with this one's outputs and then the other's."""
        return Forest(
            np.concatenate([self.columns, other.columns], axis=1),
            np.concatenate([self.thresholds, other.thresholds], axis=1),
            np.concatenate([self.leaves, other.leaves]),
            np.concatenate([self.outputs, other.outputs + self.outputs.max() + 1]),
        )
