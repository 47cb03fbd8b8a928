"""The cameras behind one topic: whose boxes a message holds, and whose size and images are whose.

A camera is a frame_id. Many detectors do not copy their images', so a size or an image that names
no camera goes to the one that has none of its own.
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
        self._shared: set[bytes] = set()  # the arrays that have held several cameras at once
        self._silent: set[str] = set()  # the cameras that have only sent empty arrays
        self._stated: dict[str, Camera] = {}
        self._pictured: dict[str, Camera] = {}

    @property
    def names(self) -> Collection[str]:
        """The first MAX_CAMERAS frame_ids that have had boxes."""
        return self._arrays.keys()

    @property
    def known(self) -> set[str]:
        """Those, and the cameras that have found nothing so far."""
        return {*self._arrays, *self._silent}

    def parts(self, message: Message) -> list[Part]:
        """Each camera's share. One that such arrays always speak for, but that has no box, too."""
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
        names = {frame_id: self._enter(frame_id, array) for frame_id in groups}
        # A lone camera's array has its image's header, where a detection may have the clock's time.
        lone = len(self._arrays) == 1 and message.stamp_ns != 0
        found = [
            Part(
                names[frame_id],
                message.stamp_ns if lone or frame_id == array else message.stamp_of(rows[0]),
                rows if len(groups) > 1 else None,
            )
            for frame_id, rows in groups.items()
        ]
        if len(found) > 1 and len(self._shared) < MAX_CAMERAS:
            self._shared.add(array)
        if found and array not in self._shared:
            return found
        carried = [name for name, carrier in self._arrays.items() if carrier == array]
        if array in self._shared or len(carried) == 1:  # else they take turns, and this is anyone's
            absent = [name for name in carried if name not in names.values()]
            found += [Part(name, message.stamp_ns, []) for name in absent]
        return found or [Part(self._sender(array, is_camera=not carried), message.stamp_ns, None)]

    def _enter(self, frame_id: bytes, array: bytes) -> str:
        """Note a camera that has boxes, and return its name."""
        name = _name(frame_id)
        if self._arrays.get(name) != array:
            if name in self._arrays or len(self._arrays) < MAX_CAMERAS:
                self._arrays[name] = array
            self._silent -= {name, _name(array)}
        return name

    def _sender(self, array: bytes, is_camera: bool) -> str:
        """Whose an empty array is. Some detectors fill in the header only when they have boxes."""
        name = _name(array)
        if not name and len(self._arrays) == 1:
            return next(iter(self._arrays))
        if name and is_camera and name not in self._arrays and len(self._silent) < MAX_CAMERAS:
            self._silent.add(name)
        return name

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
        if frame_id not in self._stated and frame_id in self._pictured and len(self.known) > 1:
            return self._given  # On a rig, its own images are surer than a spare CameraInfo.
        return self._size_in(self._stated, frame_id) or self._given

    def size(self, frame_id: str) -> Camera | None:
        """The same, else from its images."""
        return self.stated_size(frame_id) or self._size_in(self._pictured, frame_id)

    def source(self, frame_id: str, sources: Collection[str]) -> str | None:
        """Which of some images' frame_ids is a camera's. None if in doubt: a wrong one misleads."""
        if frame_id in sources:
            return frame_id
        spare = self._spare_for(frame_id, sources)
        return spare[0] if len(spare) == 1 else None

    def _size_in(self, sizes: dict[str, Camera], frame_id: str) -> Camera | None:
        if frame_id in sizes or not sizes:
            return sizes.get(frame_id)
        spare = {sizes[name] for name in self._spare_for(frame_id, sizes)}
        return spare.pop() if len(spare) == 1 else None

    def _spare_for(self, frame_id: str, sources: Collection[str]) -> list[str]:
        """The sources that name no camera, if this is the only camera without one."""
        known = self.known
        if known.difference(sources, [frame_id]):
            return []
        return [name for name in sources if name not in known]


def _name(frame_id: bytes) -> str:
    return frame_id.decode(errors="backslashreplace")
