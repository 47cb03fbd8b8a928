"""The default method's MRF: of two boxes on one spot, keep one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.context.view import View
from ctx_verifier.decision.method import Coupling, Energy

# A box is coupled to at most so many stronger ones. In a heap of copies, coupling every pair would
# take cubic time, and the lowest energy would keep half of them.
_MAX_STRONGER = 4


@dataclass(frozen=True, eq=False)
class DuplicateCoupling(Coupling, kind="duplicate_coupling"):
    """A duplicate pair costs beta when both are kept, and when both are pruned.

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
