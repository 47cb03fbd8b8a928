"""Which labelled frame each detection message belongs to.

Labels count a camera's images from 0, but a detector may skip images, or say nothing about an empty
one. So messages find their image by its stamp where they can, and go by their order only where
nothing suggests that one is missing.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from ctx_verifier.errors import InputError
from ctx_verifier.formats.cdr import NANOSECONDS

_GAP_PERIODS = 1.5
_BY_ORDER = "if message n is frame n all the same, pass --frame-per-message"

_log = logging.getLogger(__name__)


def number_frames(
    stamps: Sequence[int], clocks: Sequence[Sequence[int]]
) -> list[tuple[int | None, int]]:
    """For each frame, the index of its message or None, and its stamp.

    stamps: the time of each detection message, in nanoseconds.
    clocks: the stamps on each of the camera's topics, the most trusted first.
    """
    clocks = [clock for clock in clocks if len(clock) > 1]  # camera_info may be latched
    message_at = {stamp: index for index, stamp in enumerate(stamps)}
    for clock in clocks:
        distinct = len(message_at) == len(stamps) and len(set(clock)) == len(clock)
        strays = message_at.keys() - clock
        # A recording that starts mid-stream has the answers to images that it just missed.
        early = all(clock[0] - NANOSECONDS < stamp < clock[0] for stamp in strays)
        if distinct and early and len(strays) < len(stamps):
            if (gap := _first_gap(clock)) is not None:
                _log.warning(
                    "the camera's stamps have a gap after frame %d: labels must count the "
                    "frames that the bag has, not those that it lost",
                    gap,
                )
            return [(message_at.get(stamp), stamp) for stamp in clock]
    if clocks and all(len(clock) != len(stamps) for clock in clocks):
        raise InputError(
            f"{len(stamps)} detection messages cannot be matched to {len(clocks[0])} camera "
            f"frames, as their stamps differ or repeat; {_BY_ORDER}"
        )
    if not clocks and (gap := _first_gap(stamps)) is not None:
        raise InputError(
            f"frames seem to be missing after message {gap}, and there is no camera topic to "
            f"count them by; {_BY_ORDER}"
        )
    return list(enumerate(stamps))


def _first_gap(stamps: Sequence[int]) -> int | None:
    """The index of the first stamp after which one seems to be missing."""
    steps = np.diff(np.array(stamps, dtype=np.int64))
    gaps = np.flatnonzero(steps > _GAP_PERIODS * np.median(steps)) if len(steps) else steps
    return int(gaps[0]) if len(gaps) else None
