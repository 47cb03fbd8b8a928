"""Sequences whose frames are named by their numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.frames import Detections, Frame
from ctx_verifier.recordings import Labels, Recording

MAX_FRAME = 10**12  # Larger frame numbers are refused.


def rows_by_frame(column: Floats) -> dict[int, Ints]:
    """The rows of each frame, in time order, given each row's frame number."""
    frame = column.astype(np.int64)
    order = np.argsort(frame, kind="stable")
    numbers, starts = np.unique(frame[order], return_index=True)
    return dict(zip(numbers.tolist(), np.split(order, starts)[1:], strict=True))


def with_labels(
    recording: Recording, labels: Mapping[int, Labels], options: ReadOptions
) -> Recording:
    """Join labels, by frame number, to a recording.

    A labelled frame that the recording lacks is added with no boxes, since its objects are misses.
    """
    frames = dict(zip(map(int, recording.frame_names or ()), recording.frames, strict=True))
    numbers = sorted({*frames, *labels})
    nothing, no_objects = Detections([], [], []), Labels([], [])
    # An added frame takes its camera and stamp from the last one before it, or from the first.
    last_number, last = next(iter(frames.items()), (0, Frame(nothing, options.camera, 0.0)))
    for number in numbers:
        if number in frames:
            last_number, last = number, frames[number]
        else:
            wait = (number - last_number) / options.frame_rate
            stamp = None if last.stamp is None else last.stamp + wait
            frames[number] = Frame(nothing, last.camera, stamp)
    return replace(
        recording,
        frames=[frames[number] for number in numbers],
        labels=[labels.get(number, no_objects) for number in numbers],
        frame_names=[str(number) for number in numbers],
    )
