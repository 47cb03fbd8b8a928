"""Running a verifier over whole recordings."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.frames import Frame
from ctx_verifier.notices import Notice
from ctx_verifier.recordings import Recording
from ctx_verifier.verdict import Verdict
from ctx_verifier.verifier import Verifier
from ctx_verifier.workers import Workers

_WORTH_PROCESSES = 2000  # Frames besides the longest recording's. Fewer do not repay the start-up.


def verify_recordings(
    verifier: Verifier, recordings: Sequence[Recording], *, jobs: int = -1, progress: bool = False
) -> list[list[Verdict]]:
    """The verdict on each frame. Every recording starts with no history."""
    sizes = [len(recording.frames) for recording in recordings]
    if jobs == 1 or sum(sizes) - max(sizes, default=0) < _WORTH_PROCESSES:
        return [_verify(verifier, each.frames, each.name, progress=progress) for each in recordings]
    longest_first = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    calls = [(verifier, recordings[index].frames) for index in longest_first]
    runs = Workers(jobs, progress).map("verifying", _verify_packed, calls)
    packed = dict(zip(longest_first, runs, strict=True))
    return [_unpack(each.frames, *packed[index]) for index, each in enumerate(recordings)]


def _verify(
    verifier: Verifier, frames: Sequence[Frame], name: str = "", *, progress: bool = False
) -> list[Verdict]:
    verifier.reset()
    shown = tqdm(frames, name, leave=False, disable=not progress)
    return [verifier.verify(frame) for frame in shown]


def _verify_packed(verifier: Verifier, frames: Sequence[Frame]) -> tuple[Floats, Bools, list[Any]]:
    """Thousands of small arrays take longer to send between processes than a few long ones."""
    verdicts = _verify(verifier, frames)
    values: list[Any] = [np.zeros((2, 0)), *((v.scores, v.probabilities) for v in verdicts)]
    flags: list[Any] = [
        np.zeros((3, 0), np.bool_),
        *((v.judged, v.rejected, v.keep) for v in verdicts),
    ]
    rest = [(v.notices, v.explain) for v in verdicts]
    return np.concatenate(values, axis=1), np.concatenate(flags, axis=1), rest


def _unpack(
    frames: Sequence[Frame], values: Floats, flags: Bools, rest: list[Any]
) -> list[Verdict]:
    verdicts, end = [], 0
    for frame, (notices, explain) in zip(frames, rest, strict=True):
        start, end = end, end + len(frame.detections)
        judged, rejected, keep = flags[:, start:end]
        scores, probabilities = values[:, start:end]
        verdicts.append(
            Verdict(
                frame.detections, scores, probabilities, judged, rejected, keep, notices, explain
            )
        )
    return verdicts


def count_notices(verdicts: Iterable[Iterable[Verdict]]) -> Counter[Notice]:
    """The number of frames in which each notice came up."""
    return Counter(notice for run in verdicts for verdict in run for notice in verdict.notices)
