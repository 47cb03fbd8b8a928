"""Pruning: the MRF's lowest-energy labelling, with the detector's sure boxes protected."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.view import View
from ctx_verifier.decision.method import Coupling, Energy
from ctx_verifier.decision.qpbo import minimise

SURE = 0.9
_NO_BOXES = np.zeros(0, dtype=np.intp)


class Problem(NamedTuple):
    """A frame's pruning problem, short of the cut that the recall budget sets.

    sure: (n,) the boxes that may go only as the duplicate of a kept box.
    duplicates: two index arrays; each duplicate pair is listed in both orders.
    """

    energy: Energy
    sure: Bools
    duplicates: tuple[Ints, Ints]


def pose_problem(
    view: View,
    local: Floats,
    worth: Floats,
    coupling: Coupling | None,
    spared: Bools | bool = False,
) -> Problem:
    """Pruning a box costs its worth, plus the coupling's pairwise terms.

    spared: boxes to protect like the sure ones.
    """
    if coupling is None:
        energy = Energy(worth, _NO_BOXES, _NO_BOXES, np.zeros(0))
    else:
        pairwise = coupling.energy(view, local)
        energy = Energy(pairwise.linear + worth, *pairwise[1:])
    return Problem(energy, (local >= SURE) | spared, view.duplicates)


def join(problems: Sequence[Problem]) -> Problem:
    """The problems of many frames as one, which is solved in one call."""
    starts = np.cumsum([0] + [len(problem.sure) for problem in problems[:-1]])

    def renumber(indices: Sequence[Ints]) -> Ints:
        shifted: Ints = np.concatenate(indices) + np.repeat(starts, [len(i) for i in indices])
        return shifted

    energies, sure, duplicates = zip(*problems, strict=True)
    linear, first, second, weights = zip(*energies, strict=True)
    copies, originals = zip(*duplicates, strict=True)
    return Problem(
        Energy(np.concatenate(linear), renumber(first), renumber(second), np.concatenate(weights)),
        np.concatenate(sure),
        (renumber(copies), renumber(originals)),
    )


def prune(problem: Problem, cuts: Floats) -> Bools:
    """(n,) the boxes to reject, when pruning each earns its cut (n,)."""
    energy, sure, (copy, original) = problem
    rejected = minimise(Energy(energy.linear - cuts, *energy[1:]))
    protected = rejected & sure
    if np.count_nonzero(protected):
        protected[copy[~rejected[original]]] = False
        rejected = rejected & ~protected
    return rejected
