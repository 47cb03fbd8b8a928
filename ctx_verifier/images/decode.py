"""From image files and ROS image messages to pixels."""

from __future__ import annotations

import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np

from ctx_verifier.arrays import Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.images.encodings import raw_pixels


def decompress(content: Any, *, upright: bool = True) -> Pixels | None:
    """The image in the bytes of a PNG, a JPEG or the like; None if OpenCV cannot read them.

    upright: whether to turn it as its EXIF tag says, as viewers and most detectors do.
    """
    import cv2

    encoded = np.frombuffer(content, dtype=np.uint8)
    flags = cv2.IMREAD_COLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    try:
        pixels: Any = cv2.imdecode(encoded, flags)
    except cv2.error:  # It is empty, or claims an absurd size.
        return None
    return None if pixels is None else np.asarray(pixels)


def read_image(path: Path, *, upright: bool = True) -> Pixels:
    """The image in a file."""
    pixels = decompress(path.read_bytes(), upright=upright)
    if pixels is None:
        raise InputError(f"{path}: not an image that OpenCV can read")
    return pixels


def message_pixels(message: Any) -> Pixels:
    """The image in an Image or a CompressedImage. Raises InputError if it cannot be read."""
    import cv2

    compressed = hasattr(message, "format")
    encoding = message.format if compressed else message.encoding
    try:
        pixels = decompress(message.data) if compressed else raw_pixels(message)
        if pixels is None:
            raise ValueError("OpenCV cannot decode it")
    except (ValueError, cv2.error) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"an image in {encoding!r} cannot be read: {cause}") from error
    return pixels


class MessageDecoder:
    """Reads image messages on one thread. `problem` is set if OpenCV does not import."""

    def __init__(self) -> None:
        self.problem = ""
        try:
            with contextlib.redirect_stderr(io.StringIO()):  # NumPy prints a page about the ABI
                import cv2
            cv2.setNumThreads(1)
        except Exception as error:  # a build for another NumPy fails in many ways
            self.problem = f"images are not used, because OpenCV does not load: {error!r}"

    def pixels(self, message: Any) -> Pixels:
        """The image in a message. Raises InputError if it cannot be read."""
        if self.problem:
            raise InputError(self.problem)
        return message_pixels(message)
