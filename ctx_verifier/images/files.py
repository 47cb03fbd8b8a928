"""Image files: their sizes, and the pixels of a recording's frames."""

from __future__ import annotations

import logging
import os
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ctx_verifier.arrays import Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera
from ctx_verifier.images.decode import decompress, read_image

_PNG_START, _PNG_END = b"\x89PNG\r\n\x1a\n", b"IEND\xaeB`\x82"
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_JPEG_EXIF = 0xFFE1
# An EXIF orientation of 5 to 8, in either byte order. These swap the width and the height.
_QUARTER_TURN = re.compile(
    rb"\x01\x12\0\x03\0\0\0\x01\0[\x05-\x08]|\x12\x01\x03\0\x01\0\0\0[\x05-\x08]"
)
_JPEG_FRAME_HEADERS = (0xFFC0, 0xFFC1, 0xFFC2)  # Baseline, extended and progressive.

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImageFiles:
    """A `Recording.images` that reads each frame's file.

    paths: None for a frame that has no image.
    as_stored: the frames whose boxes are on the stored pixels, which an EXIF tag would turn.
    """

    paths: Sequence[Path | None]
    as_stored: frozenset[int] = frozenset()

    def __call__(self, index: int) -> Pixels | None:
        path = self.paths[index]
        try:
            return None if path is None else read_image(path, upright=index not in self.as_stored)
        except (InputError, OSError) as error:  # Damage that its header did not show.
            _log.warning("%s, so its frame goes without pixels", error)
            return None


def image_size(path: Path, *, upright: bool = True) -> Camera | None:
    """The size that `read_image` would give; None if it cannot read the file."""
    with suppress(OSError), path.open("rb") as file:
        return encoded_size(file, upright=upright)
    return None


def encoded_size(file: BinaryIO, *, upright: bool = True) -> Camera | None:
    """The size that `decompress` would give a file's bytes; None if it cannot read them."""
    # OpenCV cannot give a size without decoding, which would double the time of `verify`.
    with suppress(InputError, OSError, struct.error):
        if size := _size_in_header(file, upright):
            return size
    file.seek(0)
    pixels = decompress(file.read(), upright=upright)
    return None if pixels is None else Camera(pixels.shape[1], pixels.shape[0])


def _size_in_header(file: BinaryIO, upright: bool) -> Camera | None:
    """Of a PNG or JPEG that is not cut short. None if only decoding can tell."""
    start = file.read(24)
    file.seek(-len(_PNG_END), os.SEEK_END)
    end = file.read()
    if start.startswith(_PNG_START) and end == _PNG_END:
        return Camera(*struct.unpack(">II", start[16:]))
    if start.startswith(_JPEG_START) and end.endswith(_JPEG_END):
        position = len(_JPEG_START)
        while True:
            file.seek(position)
            marker, length, height, width = struct.unpack(">HHxHH", file.read(9))
            if marker in _JPEG_FRAME_HEADERS:
                return Camera(width, height)
            exif = file.read(length) if upright and marker == _JPEG_EXIF else b""
            if marker >> 8 != 0xFF or _QUARTER_TURN.search(exif):
                break
            position += 2 + length
    return None
