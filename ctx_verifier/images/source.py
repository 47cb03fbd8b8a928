"""A camera's latest image messages, by stamp."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from ctx_verifier.arrays import Pixels

# How many image messages are kept. More would serve a slower detector, and take more memory.
MAX_RECENT_IMAGES = 32
_MAX_RECENT_BYTES = 48 << 20


class FrameKey(NamedTuple):
    """Which frame is meant."""

    stamp_ns: int


class RecentImages:
    """The latest image messages of one topic, by stamp. Each is decoded only when asked for."""

    def __init__(self, decode: Callable[[Any], Pixels]) -> None:
        self.messages: OrderedDict[int, Any] = OrderedDict()  # the newest last
        self._decode = decode

    def __contains__(self, frame: FrameKey) -> bool:
        return frame.stamp_ns in self.messages

    def image_at(self, frame: FrameKey) -> Pixels:
        return self._decode(self.messages[frame.stamp_ns])

    def add(self, stamp_ns: int, message: Any, size: int) -> None:
        """Keep a message of `size` bytes, in place of the oldest. There is always room for two."""
        self.messages[stamp_ns] = message
        self.messages.move_to_end(stamp_ns)
        room = min(MAX_RECENT_IMAGES, 2 + _MAX_RECENT_BYTES // max(size, 1))
        while len(self.messages) > room:
            self.messages.popitem(last=False)
