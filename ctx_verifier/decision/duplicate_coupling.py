"""The default method's MRF: of two boxes on one spot, keep one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context.view import View
from ctx_verifier.decision.method import Coupling, Energy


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
        ends = np.bincount(np.concatenate([first, second]), minlength=len(view))
        return Energy(-self.beta * ends, first, second, np.full(len(first), 2 * self.beta))
