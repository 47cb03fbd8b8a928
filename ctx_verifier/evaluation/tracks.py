"""Every box of some recordings in one table, with its verdict and its track."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.evaluation.downstream import as_probabilities
from ctx_verifier.evidence.history import MEMORY
from ctx_verifier.frames import Verdict, canonical_class
from ctx_verifier.geometry import ious
from ctx_verifier.recordings import Recording
from ctx_verifier.screening import score_scale_of

_MIN_LINK_IOU = 0.3  # For boxes that the verifier did not track. Less joins neighbours.


@dataclass(frozen=True, eq=False)
class BoxTable:
    """n boxes in the order of their recordings, frames and rows. Each array is (n,) but `boxes`.

    names, classes: the classes as the detector first spells them, and each box's index into those.
    raw, published: the scores, brought to a scale of 0 to 1. A rejected box is published at 0.
    probabilities: of being true; the raw score where a box was not judged.
    tracks: numbered from 0 in order of appearance. A box on a still is a track of its own.
    """

    names: list[str]
    recordings: Ints
    frames: Ints
    rows: Ints
    classes: Ints
    boxes: Floats
    raw: Floats
    published: Floats
    probabilities: Floats
    rejected: Bools
    tracks: Ints

    @classmethod
    def of(cls, recordings: Sequence[Recording], verdicts: Sequence[Sequence[Verdict]]) -> BoxTable:
        """Gather the verdicts on each recording's frames."""
        frames = [frame for recording in recordings for frame in recording.frames]
        answers = [verdict for run in verdicts for verdict in run]
        sizes = np.array([len(verdict.input) for verdict in answers], np.int64)

        def joined(arrays: list[Any], kind: type) -> NDArray[Any]:
            return np.concatenate([np.zeros(0, kind), *arrays])

        def unit_scale(scores: list[Floats]) -> Floats:
            return np.clip(np.nan_to_num(as_probabilities(joined(scores, float), scale)), 0, 1)

        scale = score_scale_of(frames, None)
        raw = unit_scale([each.input.scores for each in answers])
        rejected = joined([each.rejected for each in answers], bool)
        probabilities = joined([each.probabilities for each in answers], float)
        names, classes = _number_classes([name for each in answers for name in each.input.classes])
        boxes = joined([each.input.boxes.ravel() for each in answers], float).reshape(-1, 4)
        lengths = [len(run) for run in verdicts]
        owners = np.repeat(np.repeat(np.arange(len(lengths)), lengths), sizes)
        stamps = np.repeat([np.nan if each.stamp is None else each.stamp for each in frames], sizes)
        tracks = joined([each.tracks for each in answers], np.int64)
        return cls(
            names=names,
            recordings=owners,
            frames=np.repeat(joined([np.arange(length) for length in lengths], np.int64), sizes),
            rows=np.arange(len(raw)) - np.repeat(sizes.cumsum() - sizes, sizes),
            classes=classes,
            boxes=boxes,
            raw=raw,
            published=unit_scale([each.scores for each in answers]) * ~rejected,
            probabilities=np.where(np.isnan(probabilities), raw, probabilities),
            rejected=rejected,
            tracks=_number_tracks(tracks, owners, stamps, classes, boxes),
        )

    @cached_property
    def lengths(self) -> Ints:
        """(tracks,) how many boxes each has."""
        return np.bincount(self.tracks)

    def mean(self, values: Floats | Bools) -> Floats:
        """(tracks,) the mean of a value over each track's boxes."""
        return np.asarray(np.bincount(self.tracks, values) / self.lengths)


def has_area(boxes: Floats) -> Bools:
    """(n,) the boxes that can be drawn."""
    return np.asarray(np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1))


def _number_classes(classes: list[str]) -> tuple[list[str], Ints]:
    spelled: dict[str, str] = {}
    for name in dict.fromkeys(classes):
        spelled.setdefault(canonical_class(name), name)
    index = {key: position for position, key in enumerate(spelled)}
    numbers = np.array([index[canonical_class(name)] for name in classes], np.int64)
    return list(spelled.values()), numbers


def _number_tracks(given: Ints, owners: Ints, stamps: Floats, classes: Ints, boxes: Floats) -> Ints:
    """Complete the verifier's tracks. It has none for a class it lacks, or without history."""
    firsts = np.arange(len(given))  # Of each box's track.
    for owner in np.unique(owners):
        tracked = np.flatnonzero((owners == owner) & (given >= 0))
        _, first, inverse = np.unique(given[tracked], return_index=True, return_inverse=True)
        firsts[tracked] = tracked[first[inverse]]
        loose = (owners == owner) & (given < 0) & np.isfinite(stamps) & has_area(boxes)
        rest = np.flatnonzero(loose)
        firsts[rest] = rest[_link(stamps[rest], classes[rest], boxes[rest])]
    return np.asarray(np.unique(firsts, return_inverse=True)[1])


def _link(stamps: Floats, classes: Ints, boxes: Floats) -> Ints:
    """(n,) the first box of each one's track. Boxes that overlap each other most are linked."""
    firsts = np.arange(len(stamps))
    ends: Ints = np.zeros(0, np.int64)  # The last box of each live track.
    if not len(stamps):
        return firsts
    for now in np.split(np.arange(len(stamps)), np.flatnonzero(np.diff(stamps)) + 1):
        waited = stamps[now[0]] - stamps[ends]
        ends = ends[(waited > 0) & (waited < MEMORY)]
        if len(ends):
            overlap = ious(boxes[now], boxes[ends]) * (classes[now, None] == classes[ends])
            best = overlap.argmax(axis=1)
            mutual = overlap.argmax(axis=0)[best] == np.arange(len(now))
            linked = mutual & (overlap.max(axis=1) > _MIN_LINK_IOU)
            firsts[now[linked]] = firsts[ends[best[linked]]]
            ends = np.delete(ends, best[linked])
        ends = np.concatenate([now, ends])
    return firsts
