"""Pruning: the lowest-energy labelling of a Markov random field (MRF) over a frame's boxes.

Pruning a box costs its keep log odds less a cut, which the recall budget sets. A coupling adds
costs for pairs of boxes. The boxes that the detector is sure of are protected.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.decision.qpbo import Energy, minimise
from ctx_verifier.evidence.view import View

SURE = 0.9  # From this local probability on, a box is pruned only as a duplicate.
# A box is coupled to at most this many stronger ones. In a heap of copies, coupling every pair
# would take cubic time, and the lowest energy would keep half of them.
_MAX_STRONGER = 4
_NO_BOXES = np.zeros(0, dtype=np.intp)


class Coupling(ABC):
    """The pairwise terms of the MRF."""

    @abstractmethod
    def energy(self, view: View, local: Floats) -> Energy:
        """The pairwise energy among the view's boxes, already weighted by beta."""


@dataclass(frozen=True, eq=False)
class DuplicateCoupling(Coupling):
    """The default method's: a duplicate pair costs beta if both are kept, or if both are pruned.

    The second half matters most: each box of a pair can look like the other's spare. A pair
    of boxes that both score under a half (or a margin of 0) is left alone, as neither may be real.
    """

    beta: float

    def energy(self, view: View, local: Floats) -> Energy:
        """beta * (1 - y_i - y_j + 2 y_i y_j) for each pair, less the constant."""
        box, other = view.duplicates
        if not len(box):
            return Energy(np.zeros(len(view)), box, other, np.zeros(0))
        scores = view.scores[box]
        likely = (scores > 0) & (scores > view.scores[other])
        first, second = box[likely], other[likely]
        if len(second) > _MAX_STRONGER:
            first, second = _strongest_partners(first, second, view.scores)
        ends = np.bincount(np.concatenate([first, second]), minlength=len(view))
        return Energy(-self.beta * ends, first, second, np.full(len(first), 2 * self.beta))


def _strongest_partners(stronger: Ints, weaker: Ints, scores: Floats) -> tuple[Ints, Ints]:
    """The pairs in which `stronger` is among the _MAX_STRONGER best partners of `weaker`."""
    if np.bincount(weaker).max() <= _MAX_STRONGER:
        return stronger, weaker
    order = np.lexsort((-scores[stronger], weaker))
    by_weaker = weaker[order]
    rank = np.arange(len(order)) - by_weaker.searchsorted(by_weaker)
    kept = order[rank < _MAX_STRONGER]
    return stronger[kept], weaker[kept]


class Problem(NamedTuple):
    """The pruning problem of n boxes, without the cuts.

    protected: (n,) the boxes that may go only as the duplicate of a kept box.
    duplicates: two index arrays; each duplicate pair is listed in both orders.
    """

    energy: Energy
    protected: Bools
    duplicates: tuple[Ints, Ints]

    @classmethod
    def pairwise(cls, view: View, local: Floats, coupling: Coupling | None) -> Problem:
        """The coupling's terms alone, to be completed by `with_unary`."""
        if coupling is None:
            energy = Energy(np.zeros(len(view)), _NO_BOXES, _NO_BOXES, np.zeros(0))
        else:
            energy = coupling.energy(view, local)
        return cls(energy, np.zeros(len(view), np.bool_), view.duplicates)

    def with_unary(
        self, local: Floats, keep_log_odds: Floats, spared: Bools | bool = False
    ) -> Problem:
        """Add each box's own cost, and protect the sure boxes and the `spared` ones."""
        linear, first, second, weights = self.energy
        energy = Energy(linear + keep_log_odds, first, second, weights)
        return Problem(energy, (local >= SURE) | spared, self.duplicates)


def join(problems: Sequence[Problem]) -> Problem:
    """The problems of many frames as one, which is solved in one call."""
    starts = np.cumsum([0] + [len(problem.protected) for problem in problems[:-1]])

    def renumber(indices: Sequence[Ints]) -> Ints:
        shifted: Ints = np.concatenate(indices) + np.repeat(starts, [len(i) for i in indices])
        return shifted

    energies, protected, duplicates = zip(*problems, strict=True)
    linear, first, second, weights = zip(*energies, strict=True)
    copies, originals = zip(*duplicates, strict=True)
    return Problem(
        Energy(np.concatenate(linear), renumber(first), renumber(second), np.concatenate(weights)),
        np.concatenate(protected),
        (renumber(copies), renumber(originals)),
    )


def prune(problem: Problem, cuts: Floats) -> Bools:
    """(n,) mask of the rejected boxes. `cuts` (n,) is each box's threshold on its keep log odds."""
    linear, first, second, weights = problem.energy
    rejected = minimise(Energy(linear - cuts, first, second, weights))
    restored = rejected & problem.protected
    if np.count_nonzero(restored):
        copy, original = problem.duplicates
        restored[copy[~rejected[original]]] = False
        rejected = rejected & ~restored
    return rejected
