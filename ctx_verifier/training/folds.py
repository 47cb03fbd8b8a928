"""Cross-validation: whole drives where there are enough, else blocks of time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.errors import InputError
from ctx_verifier.evidence.examples import Example
from ctx_verifier.recordings import Recording

FOLDS = 3
BLOCKS = 9  # Of time in each recording, when there are fewer drives than folds.
GAP_SECONDS = 1.0  # Left out of training on each side of a held-out block.
MIN_FRAMES = 30


class Split(NamedTuple):
    """The examples to fit on, and those to judge with that fit."""

    train: Bools
    test: Bools


class Folds(NamedTuple):
    """Every example is in the `test` of exactly one split.

    groups, sources: each example's drive (or block of time), and its source, numbered from 0.
    """

    splits: list[Split]
    groups: Ints
    sources: Ints
    description: str
    by_time: bool

    @property
    def several_sources(self) -> bool:
        """Whether the model is for a detector other than those that it is trained on."""
        return bool(self.sources.any())


def make_folds(examples: Sequence[Example], recordings: Sequence[Recording]) -> Folds:
    """A drive's fold is its name's place in sorted order, modulo 3.

    With several sources, a fit also never sees the source that it judges.
    """
    if len(examples) < MIN_FRAMES:
        raise InputError(
            f"training needs at least {MIN_FRAMES} frames with boxes of a labelled class, "
            f"and there are {len(examples)}"
        )
    drives = np.array([example.drive for example in examples])
    names, groups = np.unique([recordings[drive].name for drive in drives], return_inverse=True)
    kinds, sources = np.unique([recordings[drive].source for drive in drives], return_inverse=True)
    stamps = np.array([example.view.stamp for example in examples], dtype=float)
    by_time = len(names) < FOLDS
    if by_time:
        blocks = np.concatenate([np.arange(n) * BLOCKS // n for n in np.bincount(drives) if n])
        groups = groups * BLOCKS + blocks
        tests = [blocks % FOLDS == fold for fold in range(FOLDS)]
        splits = [Split(_clear_of(test, drives, stamps), test) for test in tests]
    else:
        splits = [Split(groups % FOLDS != fold, groups % FOLDS == fold) for fold in range(FOLDS)]
    if len(kinds) > 1:
        splits = [
            Split(train & (sources != source), test & (sources == source))
            for source in range(len(kinds))
            for train, test in splits
        ]
    splits = [split for split in splits if split.test.any()]
    if not all(split.train.any() for split in splits):
        raise InputError("training needs a longer recording: no frames are left between the folds")
    description = f"{FOLDS} folds of " + ("blocks of time" if by_time else "whole sequences")
    if len(kinds) > 1:
        description += ", each source judged by fits on the others"
    return Folds(splits, groups, sources, description, by_time)


def _clear_of(test: Bools, drives: Ints, stamps: Floats) -> Bools:
    """The other frames, less those so near a test frame in time that they are its copies."""
    clear = ~test
    for drive in np.unique(drives[test]):
        own = drives == drive
        tested = np.sort(stamps[own & test])
        # In a short recording, a whole second would leave nothing to train on.
        gap = min(GAP_SECONDS, float(np.ptp(stamps[own])) / (2 * BLOCKS))
        near = tested.searchsorted(stamps[own] + gap) > tested.searchsorted(stamps[own] - gap)
        clear[own] &= ~near
    return clear
