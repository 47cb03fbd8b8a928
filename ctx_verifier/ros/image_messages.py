"""Image messages: read from their CDR bytes without copying the pixels, and made from pixels."""

from __future__ import annotations

import array
import struct
from dataclasses import dataclass
from typing import Any

from sensor_msgs.msg import Image
from std_msgs.msg import Header

from ctx_verifier.arrays import Pixels
from ctx_verifier.messages.codec import NANOSECONDS

# The frame_id of an image that is only there to be drawn on, and so is no evidence.
PLACEHOLDER = "ctx_verifier_placeholder"

_BYTE_ORDERS = {b"\x00\x01": "<", b"\x00\x00": ">"}


@dataclass
class RawImage:
    """The fields of a sensor_msgs/Image."""

    header: Any
    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: memoryview


@dataclass
class PackedImage:
    """The fields of a sensor_msgs/CompressedImage."""

    header: Any
    format: str
    data: memoryview


class _Fields:
    """Reads CDR fields in turn."""

    def __init__(self, data: bytes) -> None:
        self._order = _BYTE_ORDERS[data[:2]]
        self._data, self._at = memoryview(data)[4:], 0

    def number(self, code: str = "I") -> int:
        size = struct.calcsize(self._order + code)
        self._at += -self._at % size + size
        return int(struct.unpack_from(self._order + code, self._data, self._at - size)[0])

    def sequence(self) -> memoryview:
        size = self.number()
        self._at += size
        if self._at > len(self._data):
            raise ValueError("it is cut short")
        return self._data[self._at - size : self._at]

    def text(self) -> str:
        return str(self.sequence()[:-1], errors="replace")


def read_message(data: bytes, *, compressed: bool) -> RawImage | PackedImage:
    """A serialised image. Raises ValueError if the bytes are not one."""
    try:
        fields = _Fields(data)
        number, text = fields.number, fields.text
        header = header_at(number("i") * NANOSECONDS + number(), text())
        if compressed:
            return PackedImage(header, text(), fields.sequence())
        height, width, encoding = number(), number(), text()
        return RawImage(header, height, width, encoding, number("B"), number(), fields.sequence())
    except (KeyError, struct.error, AssertionError) as error:  # rclpy asserts a stamp's range
        raise ValueError("it has another layout") from error


def header_at(stamp_ns: int, frame_id: str) -> Any:
    """A std_msgs/Header."""
    header = Header(frame_id=frame_id)
    header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, NANOSECONDS)
    return header


def image_message(pixels: Pixels, header: Any) -> Any:
    """A bgr8 sensor_msgs/Image."""
    height, width = pixels.shape[:2]
    message = Image(header=header, height=height, width=width, encoding="bgr8", step=3 * width)
    message.data = array.array("B", pixels.tobytes())  # any other type is checked byte by byte
    return message
