"""What a type of detection message must provide. `cdr.py` is an example; `stream.py` lists them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.frames import Detections

NANOSECONDS = 10**9


class Message(Protocol):
    """A decoded message. Each array has a row for each detection, about its best hypothesis.

    boxes: (n, 4) corners, in the detector's pixels; a rotated box gives the upright one around it.
    scores: NaN where there is no hypothesis.
    class_ids: the undecoded text; empty where there is no hypothesis.
    """

    stamp_ns: int
    boxes: Floats
    scores: Floats
    class_ids: list[bytes]

    def id_of(self, row: int) -> bytes:
        """A detection's own id, in which some detectors put the name of its class."""

    def poses(self) -> Floats | None:
        """Viewing angles (KITTI's alpha); NaN for an unset orientation, and None if all are."""

    def rewrite(self, scores: Floats, keep: Bools) -> bytes:
        """The same message, serialised, with new scores and only the detections in `keep`."""

    def annotate(self, notes: Sequence[str]) -> bytes:
        """The same message, serialised, with a note on each detection. All must have a score."""


@dataclass(frozen=True)
class Codec:
    """Reads and writes one ROS message type as serialised bytes.

    decode: raises InputError for bytes of any other layout.
    encode: takes detections, a stamp in nanoseconds and a frame id.
    """

    message_type: str
    decode: Callable[[bytes], Message]
    encode: Callable[[Detections, int, str], bytes]


def stamp_of(message: Any) -> int:
    """The stamp, in nanoseconds, of any deserialised message that has a header."""
    return int(message.header.stamp.sec * NANOSECONDS + message.header.stamp.nanosec)
