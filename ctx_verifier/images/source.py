"""Where a frame's image comes from: a folder of files, or a camera's messages."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ctx_verifier.arrays import Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.images.decode import read_image
from ctx_verifier.recordings import Recording

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")

# How many image messages are kept. More would serve a slower detector, and take more memory.
MAX_RECENT_IMAGES = 32
_MAX_RECENT_BYTES = 48 << 20


class FrameKey(NamedTuple):
    """Which frame is meant. Files go by `recording` and `name`, and messages by `stamp_ns`."""

    recording: str = ""
    name: str = ""
    stamp_ns: int = 0


class ImageSource(Protocol):
    """The images of frames. `str()` names the source to the user."""

    def __contains__(self, frame: FrameKey) -> bool:
        """Whether the frame has an image, without decoding it."""

    def image_at(self, frame: FrameKey) -> Pixels:
        """The image of a frame that has one. Raises InputError if it cannot be decoded."""


class ImageFolder:
    """Images named for their frames, in a subfolder for each sequence or in the folder itself.

    Sequences reuse frame numbers, so several `recordings` of them each need their own subfolder.
    """

    def __init__(self, root: Path, recordings: Sequence[Recording] = ()) -> None:
        if not root.is_dir():
            raise InputError(f"{root}: no such folder of images")
        self.root = root
        timed = any(frame.stamp is not None for run in recordings for frame in run.frames[:1])
        self._flat = len(recordings) <= 1 or not timed
        self._listings: dict[Path, dict[int | str, Path]] = {}

    def __str__(self) -> str:
        return str(self.root)

    def __contains__(self, frame: FrameKey) -> bool:
        return self.find(frame.recording, frame.name) is not None

    def image_at(self, frame: FrameKey) -> Pixels:
        path = self.find(frame.recording, frame.name)
        if path is None:
            raise KeyError(frame)
        return read_image(path)

    def find(self, recording: str, frame: str) -> Path | None:
        """The image file of a frame, given by its number or file name; None if there is none."""
        name = Path(frame)
        key = _key(name.stem if name.suffix.lower() in IMAGE_SUFFIXES else name.name)
        folders = [self.root / recording]
        if self._flat:
            if not name.is_absolute() and ".." not in name.parts:  # it must stay inside the root
                folders.append(self.root / name.parent)
            folders.append(self.root)
        for folder in folders:
            if path := self._listing(folder).get(key):
                return path
        return None

    def numbered(self, recording: str) -> dict[int, Path]:
        """Every image file of a single sequence, by its frame's number."""
        folder = self.root / recording if (self.root / recording).is_dir() else self.root
        files = {key: path for key, path in self._listing(folder).items() if isinstance(key, int)}
        if not files:
            raise InputError(
                f"{folder}: has no images of {recording} named by frame, like 000000.png"
            )
        return files

    def _listing(self, folder: Path) -> dict[int | str, Path]:
        if folder not in self._listings:
            files = sorted(folder.iterdir()) if folder.is_dir() else []
            self._listings[folder] = {
                _key(file.stem): file for file in files if file.suffix.lower() in IMAGE_SUFFIXES
            }
        return self._listings[folder]


def _key(stem: str) -> int | str:
    """Frame 3 is in the file 000003.png."""
    return int(stem) if stem.isdecimal() else stem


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
