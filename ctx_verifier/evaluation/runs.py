"""Running a verifier over whole recordings."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.frames import Frame, Verdict
from ctx_verifier.images.ahead import read_ahead
from ctx_verifier.notices import Notice
from ctx_verifier.recordings import Recording
from ctx_verifier.verifier import Verifier
from ctx_verifier.workers import Workers

# Starting processes pays only with this many frames besides those of the longest recording.
_MIN_PARALLEL_FRAMES = 2000


class _PackedVerdicts(NamedTuple):
    """A recording's verdicts end to end: a few long arrays pass between processes much faster.

    values: (2, boxes) scores and probabilities.
    flags: (4, boxes) judged, rejected, keep and looked.
    """

    values: Floats
    flags: Bools
    tracks: Ints
    notices: list[tuple[Notice, ...]]
    explain: list[Callable[[], list[str]]]


def verify_recordings(
    verifier: Verifier, recordings: Sequence[Recording], *, jobs: int = -1, progress: bool = False
) -> list[list[Verdict]]:
    """The verdict on each frame. Every recording starts with no history."""
    sizes = [len(recording.frames) for recording in recordings]
    if jobs == 1 or sum(sizes) - max(sizes, default=0) < _MIN_PARALLEL_FRAMES:
        return [_verify(verifier, each, progress=progress) for each in recordings]
    longest_first = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    calls = [(verifier, replace(recordings[index], labels=None)) for index in longest_first]
    runs = Workers(jobs, progress).map("verifying", _verify_packed, calls)
    packed = dict(zip(longest_first, runs, strict=True))
    return [_unpack(each.frames, packed[index]) for index, each in enumerate(recordings)]


def _verify(verifier: Verifier, recording: Recording, *, progress: bool = False) -> list[Verdict]:
    verifier.reset()
    frames: Iterable[Frame] = recording.frames
    if verifier.uses_appearance and recording.images:
        frames = read_ahead(recording.frames_with_images())
    shown = tqdm(frames, recording.name, len(recording.frames), leave=False, disable=not progress)
    return [verifier.verify(frame) for frame in shown]


def _verify_packed(verifier: Verifier, recording: Recording) -> _PackedVerdicts:
    verdicts = _verify(verifier, recording)
    values: list[Any] = [(each.scores, each.probabilities) for each in verdicts]
    flags: list[Any] = [(each.judged, each.rejected, each.keep, each.looked) for each in verdicts]
    return _PackedVerdicts(
        np.hstack([np.zeros((2, 0)), *values]),
        np.hstack([np.zeros((4, 0), np.bool_), *flags]),
        np.hstack([np.zeros(0, np.int64), *(each.tracks for each in verdicts)]),
        [each.notices for each in verdicts],
        [each.explain for each in verdicts],
    )


def _unpack(frames: Sequence[Frame], packed: _PackedVerdicts) -> list[Verdict]:
    verdicts, end = [], 0
    for frame, notices, explain in zip(frames, packed.notices, packed.explain, strict=True):
        boxes = frame.detections
        start, end = end, end + len(boxes)
        scores, probabilities = packed.values[:, start:end]
        judged, rejected, keep, looked = packed.flags[:, start:end]
        decided = (scores, probabilities, judged, rejected, keep)
        tracks = packed.tracks[start:end]
        verdicts.append(Verdict(boxes, *decided, notices, explain, looked, tracks))
    return verdicts


def count_notices(verdicts: Iterable[Iterable[Verdict]]) -> Counter[Notice]:
    """The number of frames in which each notice came up."""
    return Counter(notice for run in verdicts for verdict in run for notice in verdict.notices)
