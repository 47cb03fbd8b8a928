"""What the node and its image process tell each other, over a private pair of sockets."""

from __future__ import annotations

import pickle
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ctx_verifier.arrays import Floats
from ctx_verifier.frames import Camera
from ctx_verifier.images.overlay import Mark

_MAX_BYTES = 1 << 18


@dataclass(frozen=True)
class Orders:
    """The image process's job. Topic names are fully resolved."""

    namespace: str
    name: str
    image_topic: str
    overlay_topic: str
    overlay_reliable: bool
    scene_model: str
    scene_size: int


@dataclass(frozen=True)
class Drawing:
    """The marks of one frame, in the pixels of `camera` if that is known."""

    stamp_ns: int
    marks: list[Mark]
    camera: Camera | None


@dataclass(frozen=True)
class News:
    """What the image process has found."""

    camera: Camera | None = None
    scene: Floats | None = None
    problem: str = ""


class Channel:
    """One end. It never blocks: what the other end has no room for is dropped."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self.open = True
        end.setblocking(False)

    def send(self, item: object) -> None:
        """Send one item, if there is room."""
        with suppress(OSError):
            self.socket.send(pickle.dumps(item))

    def receive(self) -> Iterator[object]:
        """The waiting items. Clears `open` when the other process has gone."""
        try:
            while data := self.socket.recv(_MAX_BYTES):
                yield pickle.loads(data)
        except BlockingIOError:
            return
        except ConnectionError:
            pass
        self.open = False
