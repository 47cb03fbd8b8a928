"""Labelled frames in the form that every `fit` takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.errors import InputError
from ctx_verifier.evidence.view import View
from ctx_verifier.recordings import Labels


@dataclass(frozen=True, eq=False)
class Example:
    """One labelled frame with n >= 1 boxes that can be judged.

    drive: the index of its recording. Examples come drive by drive, in time order.
    true, known: (n,) by the scoring rules, in the detector's ranking. Ignored boxes are not known.
    covers: (n, m) whether each box covers each labelled object.
    """

    drive: int
    view: View
    labels: Labels
    true: Bools
    known: Bools
    covers: Bools


@dataclass(frozen=True, eq=False)
class Boxes:
    """Every box of some examples, in their order. `frames` is the index of each box's example."""

    frames: Ints
    classes: Ints
    scores: Floats
    true: Bools
    known: Bools

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Boxes:
        """Concatenate the examples' boxes."""
        return cls(
            np.repeat(np.arange(len(examples)), [len(example.view) for example in examples]),
            np.concatenate([example.view.classes for example in examples]),
            np.concatenate([example.view.scores for example in examples]),
            np.concatenate([example.true for example in examples]),
            np.concatenate([example.known for example in examples]),
        )

    def labelled(self) -> tuple[Floats, Ints, Bools]:
        """The scores, classes and truth of the boxes that are not ignored."""
        return self.scores[self.known], self.classes[self.known], self.true[self.known]

    def pairs(
        self, judged: Bools, voters: Bools, limit: int, rng: np.random.Generator
    ) -> tuple[Ints, Ints]:
        """Rows (i, j) of up to `limit` pairs of a judged box and another voter in its frame.

        They are drawn evenly, come in random order, and the full list is never built.
        """
        rows, columns = np.flatnonzero(judged), np.flatnonzero(voters)
        starts = np.searchsorted(self.frames[columns], self.frames[rows], side="left")
        counts = np.searchsorted(self.frames[columns], self.frames[rows], side="right") - starts
        counts -= voters[rows]
        ends, total = counts.cumsum(), int(counts.sum())
        drawn = rng.choice(total, min(limit, total), replace=False)
        owner = np.searchsorted(ends, drawn, side="right")
        i, place = rows[owner], starts[owner] + drawn - (ends - counts)[owner]
        past_itself = voters[i] & (columns[place] >= i)  # A box does not pair with itself.
        return i, columns[place + past_itself]


def thirds(examples: Sequence[Example]) -> Ints:
    """Each example's third, 0 to 2, for a method that holds data out within one fit.

    The thirds are whole drives, balanced by size, if there are three, and else spans of time.
    """
    drives, drive, sizes = np.unique(
        [example.drive for example in examples], return_inverse=True, return_counts=True
    )
    if len(drives) < 3:
        if sizes.max() < 3:
            raise InputError(f"{len(examples)} frames with boxes are too few to train on")
        return np.concatenate([np.arange(size) * 3 // size for size in sizes])
    third, filled = np.zeros(len(drives), dtype=np.intp), np.zeros(3)
    for largest in np.argsort(-sizes, kind="stable"):
        third[largest] = filled.argmin()
        filled[third[largest]] += sizes[largest]
    return third[drive]
