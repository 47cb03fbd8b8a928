"""The cameras behind one topic: whose boxes a message holds, and whose size and images are whose.

A camera is a frame_id. Many detectors do not copy their images', so a size or an image that names
no camera with boxes goes to one that has none of its own.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ctx_verifier.frames import MAX_CAMERAS, Camera
from ctx_verifier.messages.codec import Message

# Sizes are kept of this many frame_ids, as not every camera of a rig has a detector.
_MAX_SIZES = 2 * MAX_CAMERAS


class Part(NamedTuple):
    """One camera's share of a message. rows: its detections; None for all."""

    frame_id: str
    stamp_ns: int
    rows: list[int] | None


class Cameras:
    """Keeps track of them.

    size: of the images of any camera without a CameraInfo.
    one_camera: frame_ids mean nothing, and all is of one camera, whose name is empty.
    """

    def __init__(self, size: Camera | None = None, one_camera: bool = False) -> None:
        self._given, self.one_camera = size, one_camera
        self._arrays: dict[str, bytes] = {}  # the frame_id of the array that brings each camera
        self._stated: dict[str, Camera] = {}
        self._pictured: dict[str, Camera] = {}

    @property
    def names(self) -> Collection[str]:
        """The first MAX_CAMERAS frame_ids that have had boxes."""
        return self._arrays.keys()

    def parts(self, message: Message) -> list[Part]:
        """Each camera's share. One that such arrays have held before, but not this, has no rows."""
        array, ids = message.frame_id, message.frame_ids
        if self.one_camera:
            self._arrays[""] = array
            return [Part("", message.stamp_ns, None)]
        groups: dict[bytes, list[int]] = {}
        if ids and ids.count(ids[0]) == len(ids):
            groups[ids[0]] = [0]
        else:
            for row, frame_id in enumerate(ids):
                groups.setdefault(frame_id, []).append(row)
        found = {}
        for frame_id, rows in groups.items():
            name = frame_id.decode(errors="backslashreplace")
            stamp_ns = message.stamp_ns if frame_id == array else message.stamp_of(rows[0])
            found[name] = Part(name, stamp_ns, rows if len(groups) > 1 else None)
            if name in self._arrays or len(self._arrays) < MAX_CAMERAS:
                self._arrays[name] = array
        for name, carrier in self._arrays.items():
            if carrier == array and name not in found:
                found[name] = Part(name, message.stamp_ns, [])
        if found:
            return list(found.values())
        return [Part(array.decode(errors="backslashreplace"), message.stamp_ns, None)]

    def take_size(self, frame_id: str, size: Camera | None, *, stated: bool) -> None:
        """Note a size that a CameraInfo has `stated`, or else that an image has."""
        sizes, name = (
            self._stated if stated else self._pictured,
            "" if self.one_camera else frame_id,
        )
        if size and (name in sizes or len(sizes) < _MAX_SIZES):
            sizes[name] = size

    def stated_size(self, frame_id: str) -> Camera | None:
        """A camera's size from its latest CameraInfo, else as given."""
        return self._size_in(self._stated, frame_id) or self._given

    def size(self, frame_id: str) -> Camera | None:
        """The same, else from its images."""
        return self.stated_size(frame_id) or self._size_in(self._pictured, frame_id)

    def source(self, frame_id: str, sources: Collection[str]) -> str | None:
        """Which of some images' frame_ids is a camera's. None if in doubt: a wrong one misleads."""
        if frame_id in sources:
            return frame_id
        spare = [name for name in sources if name not in self._arrays]
        lacking = {frame_id, *self._arrays}.difference(sources)
        return spare[0] if len(spare) == len(lacking) == 1 else None

    def _size_in(self, sizes: dict[str, Camera], frame_id: str) -> Camera | None:
        if frame_id in sizes or not sizes:
            return sizes.get(frame_id)
        spare = {size for name, size in sizes.items() if name not in self._arrays}
        return spare.pop() if len(spare) == 1 else None
