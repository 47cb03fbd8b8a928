"""Cross-validation folds: whole drives where there are enough, else blocks of time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Ints
from ctx_verifier.errors import InputError
from ctx_verifier.training.examples import Example

FOLDS = 3
BLOCKS = 9
GAP_SECONDS = 1.0
MIN_FRAMES = 30


class Folds(NamedTuple):
    """For each example: its group (a drive or a block), and whether it may be validated on.

    A group's fold is its number modulo FOLDS.
    """

    groups: Ints
    clear: Bools
    description: str


def make_folds(examples: Sequence[Example], names: Sequence[str]) -> Folds:
    """Recordings of one name (one drive under several detectors) are held out together."""
    if len(examples) < MIN_FRAMES:
        raise InputError(
            f"training needs at least {MIN_FRAMES} frames with boxes of a labelled class, "
            f"and there are {len(examples)}"
        )
    drives, groups = np.unique([names[example.drive] for example in examples], return_inverse=True)
    if len(drives) >= FOLDS:
        return Folds(groups, np.ones(len(groups), bool), f"{FOLDS} folds of whole sequences")

    blocks, clear = np.zeros(len(examples), int), np.ones(len(examples), bool)
    recordings = np.array([example.drive for example in examples])
    stamps = np.array([example.view.stamp for example in examples], dtype=float)
    for recording in np.unique(recordings):
        rows = np.flatnonzero(recordings == recording)
        blocks[rows] = np.arange(len(rows)) * BLOCKS // len(rows)
        for block in np.unique(blocks[rows])[1:]:
            members = rows[blocks[rows] == block]
            # The start of a block resembles the end of the last one. Half of it always remains.
            early = members[: len(members) // 2]
            clear[early] = ~(np.abs(stamps[early] - stamps[members[0]]) < GAP_SECONDS)
    return Folds(
        groups * BLOCKS + blocks,
        clear,
        f"{FOLDS} folds of blocks of time with gaps between them, as there are fewer than "
        f"{FOLDS} sequences",
    )
