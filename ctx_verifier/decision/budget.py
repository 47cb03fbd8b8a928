"""The recall budget: how deep pruning may cut for a stated loss of objects."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.errors import InputError
from ctx_verifier.evidence.view import MIN_HEIGHT, View

MAX_RECALL_LOSS = 0.2
KEEP_ALL = -1e4  # A cut below any keep log odds, and still small enough for the solver's integers


def check_budget(loss: float) -> float:
    """The budget, if it is in range."""
    if (
        isinstance(loss, bool)
        or not isinstance(loss, int | float | np.floating)
        or not 0 <= loss <= MAX_RECALL_LOSS
    ):
        raise InputError(f"max_recall_loss is a share from 0 to {MAX_RECALL_LOSS}, not {loss!r}")
    return float(loss)


@dataclass(frozen=True, eq=False)
class Budget:
    """What each depth of cut cost on drives held out of training.

    depths: (modes, classes, steps) cuts on a box's keep log odds, rising.
    losses: (modes, classes, steps) an upper bound on the share of covered objects lost, rising.
    default: the budget to use unless the user states one.
    lowest: (classes,) the scores below which no loss was measured.
    highest: (classes,) the scores from which no look may prune a box; None if there are none.
    """

    depths: Floats
    losses: Floats
    default: float
    lowest: Floats
    highest: Floats | None = None

    def cuts(self, loss: float) -> Floats:
        """(modes, classes) the deepest cuts that stay within a budget. Zero prunes nothing."""
        cuts: Floats = np.where(self.losses < loss, self.depths, KEEP_ALL).max(axis=2)
        return cuts

    def for_modes(self, modes: list[int]) -> Budget:
        """The budget of a method whose modes are these of this one's."""
        return replace(self, depths=self.depths[modes], losses=self.losses[modes])

    def spared(self, view: View) -> Bools:
        """The boxes that may be pruned only as duplicates, besides the sure ones.

        Those that score lower than any in training, as when a threshold is lowered, would all fall
        below the cut. So would those without a look, as the cut is deeper for what was seen.
        """
        spared = view.scores < self.lowest[view.classes]
        if view.looks:
            spared |= unseen(view)
        if view.looks and self.highest is not None:
            spared |= view.scores >= self.highest[view.classes]
        return spared


def unseen(view: View) -> Bools:
    """(n,) the boxes that no look may count against: those without one, and the small ones.

    Also those that the image's side cuts off. The nearest vehicles may show just a wheel there.
    """
    if view.looks is None:
        return np.ones(len(view), np.bool_)
    small = view.boxes[:, 3] - view.boxes[:, 1] < MIN_HEIGHT
    return ~view.looks.looked | view.looks.cut_off | small
