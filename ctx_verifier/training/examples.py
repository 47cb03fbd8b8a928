"""Labelled frames in the form that fitting takes."""

from __future__ import annotations

from dataclasses import dataclass

from ctx_verifier.arrays import Bools, Ints
from ctx_verifier.context.view import View
from ctx_verifier.recordings import Labels


@dataclass(frozen=True, eq=False)
class Example:
    """One frame with at least one box that can be judged.

    drive: the index of its recording. Examples come drive by drive, in time order.
    outcomes: (n,) TRUE, FALSE or IGNORED, for the detector's own ranking.
    covers: (n, m) whether each box covers each labelled object.
    """

    drive: int
    view: View
    labels: Labels
    outcomes: Ints
    covers: Bools
