"""Between ROS image messages and BGR pixels."""

from __future__ import annotations

import array
import contextlib
import io
from typing import Any

import numpy as np
from sensor_msgs.msg import CompressedImage, Image

from ctx_verifier.errors import InputError
from ctx_verifier.images.overlay import Pixels

# cv_bridge converts only between named colours. These are what it calls an unnamed OpenCV image.
_OPENCV_ENCODINGS = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8"}


class Converter:
    """Reads images through cv_bridge. `problem` says why it cannot, if it does not import."""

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
        """(height, width, 3) BGR. Raises InputError for an image that cannot be read."""
        if self.problem:
            raise InputError(self.problem)
        compressed = isinstance(message, CompressedImage)
        try:
            pixels = self._decompress(message) if compressed else self._convert(message)
            if not pixels.size:
                raise ValueError("it is empty")
        except Exception as error:  # cv_bridge, OpenCV and NumPy each have their own
            encoding = message.format if compressed else message.encoding
            cause = " ".join(str(error).split())
            raise InputError(f"an image in {encoding!r} cannot be read: {cause}") from error
        return pixels

    def _decompress(self, message: Any) -> Pixels:
        import cv2

        pixels: Any = cv2.imdecode(np.frombuffer(message.data, np.uint8), cv2.IMREAD_COLOR)
        if pixels is None:
            raise ValueError("OpenCV cannot decode it")
        return np.asarray(pixels)

    def _convert(self, message: Any) -> Pixels:
        message.encoding = _OPENCV_ENCODINGS.get(message.encoding, message.encoding)
        depth, channels = self._bridge.encoding_to_dtype_with_channels(message.encoding)
        row = message.width * channels * np.dtype(depth).itemsize
        if message.step > row:  # some builds of cv_bridge misread padded rows
            rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.step)
            message.data, message.step = array.array("B", rows[:, :row].tobytes()), row
        return np.asarray(self._bridge.imgmsg_to_cv2(message, "bgr8"))


def image_topics(topic: str) -> dict[str, Any]:
    """Where a camera's images may be, best first, and their usual type there."""
    return {topic: Image, f"{topic}/compressed": CompressedImage}


def image_message(pixels: Pixels, header: Any) -> Any:
    """A bgr8 sensor_msgs/Image."""
    height, width = pixels.shape[:2]
    message = Image(header=header, height=height, width=width, encoding="bgr8", step=3 * width)
    message.data = array.array("B", pixels.tobytes())  # any other type is checked byte by byte
    return message
