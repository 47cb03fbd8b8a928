"""The boxes of many frames as flat arrays, and samples of the pairs within a frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.view import CannotJudgeError
from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.matching import IGNORED, TRUE
from ctx_verifier.training.examples import Example


@contextmanager
def refusing_what_cannot_be_judged() -> Iterator[None]:
    """A frame that would pass unchanged at run time is bad input when training."""
    try:
        yield
    except CannotJudgeError as cause:
        raise InputError(f"cannot train: {cause}") from None


def thirds(examples: Sequence[Example]) -> Ints:
    """Each example's third, 0 to 2: of whole drives if there are three, else of time."""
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


@dataclass(frozen=True, eq=False)
class Boxes:
    """Every box of some examples, in their order. `known` marks those that are not ignored."""

    frames: Ints
    classes: Ints
    scores: Floats
    true: Bools
    known: Bools

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Boxes:
        """Concatenate the examples' boxes."""
        outcomes = np.concatenate([example.outcomes for example in examples])
        return cls(
            np.repeat(np.arange(len(examples)), [len(example.view) for example in examples]),
            np.concatenate([example.view.classes for example in examples]),
            np.concatenate([example.view.scores for example in examples]),
            outcomes == TRUE,
            outcomes != IGNORED,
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
        return i, columns[place + (voters[i] & (columns[place] >= i))]
