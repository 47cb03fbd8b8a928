"""From image files and ROS image messages to pixels."""

from __future__ import annotations

import array
import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np

from ctx_verifier.arrays import Pixels
from ctx_verifier.errors import InputError

# cv_bridge converts only between named colours. These are what it calls an unnamed OpenCV image.
_OPENCV_ENCODINGS = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8"}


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


class MessageDecoder:
    """Reads Image and CompressedImage messages. `problem` is set if cv_bridge does not import."""

    def __init__(self) -> None:
        self.problem = ""
        try:
            with contextlib.redirect_stderr(io.StringIO()):  # NumPy prints a page about the ABI
                import cv2
                from cv_bridge import CvBridge
            cv2.setNumThreads(1)
            self._bridge = CvBridge()
        except Exception as error:  # a build for another NumPy fails in many ways
            self.problem = f"images are not used, because cv_bridge does not load: {error!r}"

    def pixels(self, message: Any) -> Pixels:
        """The image in a message. Raises InputError if it cannot be read."""
        if self.problem:
            raise InputError(self.problem)
        compressed = hasattr(message, "format")
        try:
            pixels = decompress(message.data) if compressed else self._convert(message)
            if pixels is None:
                raise ValueError("OpenCV cannot decode it")
            if not pixels.size:
                raise ValueError("it is empty")
        except Exception as error:  # cv_bridge, OpenCV and NumPy each have their own
            encoding = message.format if compressed else message.encoding
            cause = " ".join(str(error).split())
            raise InputError(f"an image in {encoding!r} cannot be read: {cause}") from error
        return pixels

    def _convert(self, message: Any) -> Pixels:
        message.encoding = _OPENCV_ENCODINGS.get(message.encoding, message.encoding)
        depth, channels = self._bridge.encoding_to_dtype_with_channels(message.encoding)
        row = message.width * channels * np.dtype(depth).itemsize
        if message.step > row:  # some builds of cv_bridge misread padded rows
            rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.step)
            message.data, message.step = array.array("B", rows[:, :row].tobytes()), row
        return np.asarray(self._bridge.imgmsg_to_cv2(message, "bgr8"))
