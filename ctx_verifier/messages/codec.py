"""What a type of detection message must provide, and what the codecs share."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ctx_verifier.arrays import Bools, Floats

NANOSECONDS = 10**9
BYTE_ORDERS = {b"\x00\x01": "<", b"\x00\x00": ">"}  # by the first bytes of a CDR message
_FRAME_ID_AT = 16  # in a message that starts with a header


class Message(Protocol):
    """A decoded message. Each array has a row for each detection, about its best hypothesis.

    boxes: (n, 4) corners, in the detector's pixels; a rotated box gives the upright one around it.
    scores: NaN where there is no hypothesis.
    class_ids: the undecoded text; empty where there is no hypothesis.
    frame_ids: from each detection's own header, or else the array's `frame_id`.
    """

    stamp_ns: int
    frame_id: bytes
    boxes: Floats
    scores: Floats
    class_ids: list[bytes]
    frame_ids: list[bytes]

    def stamp_of(self, row: int) -> int:
        """A detection's own stamp in nanoseconds, or else the array's."""

    def id_of(self, row: int) -> bytes:
        """A detection's own id, in which some detectors put the name of its class."""

    def poses(self) -> Floats | None:
        """Viewing angles (KITTI's alpha); NaN for an unset orientation, and None if all are."""

    def rewrite(self, scores: Floats, keep: Bools) -> bytes:
        """The same message, serialised, with new scores and only the detections in `keep`."""


@dataclass(frozen=True)
class Codec:
    """Reads and writes one ROS message type as serialised bytes.

    decode: raises InputError for bytes of any other layout.
    empty: a message without detections.
    annotate: adds a note to each detection of a message; None if the type has no room for one.
    """

    message_type: str
    decode: Callable[[bytes], Message]
    empty: bytes
    annotate: Callable[[bytes, Sequence[str]], bytes] | None = None


def upright(width: float, height: float, theta: float) -> tuple[float, float]:
    """The size of the upright box around a rotated one; NaN if that is degenerate."""
    if not (math.isfinite(theta) and width > 0 and height > 0):
        return math.nan, math.nan
    cos, sin = abs(math.cos(theta)), abs(math.sin(theta))
    return width * cos + height * sin, height * cos + width * sin


def header_in(data: bytes) -> tuple[int, str] | None:
    """The stamp, in nanoseconds, and the frame_id with which a serialised message starts."""
    try:
        seconds, nanoseconds, size = struct.unpack_from(BYTE_ORDERS[data[:2]] + "iII", data, 4)
    except (KeyError, struct.error):
        return None
    frame_id = data[_FRAME_ID_AT : _FRAME_ID_AT + size - 1]
    return seconds * NANOSECONDS + nanoseconds, frame_id.decode(errors="replace")


def stamp_of(message: Any) -> int:
    """The stamp, in nanoseconds, of any deserialised message that has a header."""
    return int(message.header.stamp.sec * NANOSECONDS + message.header.stamp.nanosec)
