"""The detection types of yolo_ros and Autoware, read by the names of a few of their fields.

Their layouts are not ours to fix: they come from the installed package or the bag. All that lies
between the named fields is copied without being understood.
"""

from __future__ import annotations

import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.errors import InputError
from ctx_verifier.messages.codec import BYTE_ORDERS, NANOSECONDS, Codec, upright
from ctx_verifier.messages.layout import SEQUENCE, STRING, Field, Layout
from ctx_verifier.messages.walk import PREAMBLE, Records, Walker

# What a field must be.
_NUMBER, _INTEGER, _REAL = "a number", "an integer", "a floating-point number"
_TEXT, _RECORDS = "a string", "a sequence of messages"
_SECONDS, _NANOSECONDS, _FRAME_ID = "header.stamp.sec", "header.stamp.nanosec", "header.frame_id"
_HEADER = {_SECONDS: _INTEGER, _NANOSECONDS: _INTEGER, _FRAME_ID: _TEXT}
_MAX_PADDING = 7  # bytes that a middleware may add to a message


class Reader(ABC):
    """Reads one project's array of detections, in one layout and byte order.

    ARRAY: the field that holds the detections.
    SCORE, FIELDS: what is read of each one.
    """

    ARRAY: ClassVar[str]
    SCORE: ClassVar[str]
    FIELDS: ClassVar[Mapping[str, str]]

    def __init__(self, layout: Layout, order: str) -> None:
        self.order = order
        fields = Walker(layout.flattened(), order).fields
        array = _require(fields, {self.ARRAY: _RECORDS})[self.ARRAY]
        split = fields.index(array)
        _require(fields[:split], _HEADER)
        self.head = Walker([*fields[:split], Field(self.ARRAY, "I")], order, {*_HEADER, self.ARRAY})
        self.tail = Walker(fields[split + 1 :], order)
        wanted = {self.SCORE: _REAL, **self.FIELDS}
        self.rows = Walker(_items(array).flattened(), order, wanted)
        self.found = _require(self.rows.fields, wanted)
        self.write_score = struct.Struct(order + str(self.found[self.SCORE].kind)).pack_into

    @abstractmethod
    def corners(self, rows: Records) -> list[float]:
        """x1, y1, x2 and y2 of each detection in turn."""

    @abstractmethod
    def class_ids(self, rows: Records, data: bytes) -> list[bytes]:
        """The name of each detection's class, or else its number."""


class YoloReader(Reader):
    """yolo_ros: centres and sizes in image pixels, turned by theta for an oriented-box model."""

    _BOX = tuple(
        f"bbox.{name}"
        for name in ("center.position.x", "center.position.y", "center.theta", "size.x", "size.y")
    )
    ARRAY, SCORE = "detections", "score"
    FIELDS: ClassVar = {"class_id": _INTEGER, "class_name": _TEXT, **dict.fromkeys(_BOX, _NUMBER)}

    def corners(self, rows: Records) -> list[float]:
        corners: list[float] = []
        for x, y, theta, width, height in zip(*map(rows.numbers, self._BOX), strict=True):
            across, down = upright(width, height, theta) if theta else (width, height)
            corners += (x - across / 2, y - down / 2, x + across / 2, y + down / 2)
        return corners

    def class_ids(self, rows: Records, data: bytes) -> list[bytes]:
        named = zip(rows.texts("class_name"), rows.numbers("class_id"), strict=True)
        return [name or b"%d" % number for name, number in named]


class AutowareReader(Reader):
    """Autoware: a region of interest, and the labels' numbers as the message's constants name them.

    Its camera detectors put their score in the existence probability, and give one label at 1.0.
    """

    _BOX = tuple(f"feature.roi.{name}" for name in ("x_offset", "y_offset", "width", "height"))
    _LABELS = "object.classification"
    _LABEL: ClassVar = {"label": _INTEGER, "probability": _REAL}
    ARRAY, SCORE = "feature_objects", "object.existence_probability"
    FIELDS: ClassVar = {_LABELS: _RECORDS, **dict.fromkeys(_BOX, _NUMBER)}

    def __init__(self, layout: Layout, order: str) -> None:
        super().__init__(layout, order)
        label = _items(self.found[self._LABELS])
        self._labels = Walker(label.flattened(), order, self._LABEL)
        _require(self._labels.fields, self._LABEL)
        self._names = {value: name.lower().encode() for name, value in label.constants.items()}

    def corners(self, rows: Records) -> list[float]:
        corners: list[float] = []
        for x, y, width, height in zip(*map(rows.numbers, self._BOX), strict=True):
            corners += (x, y, x + width, y + height)
        return corners

    def class_ids(self, rows: Records, data: bytes) -> list[bytes]:
        labels, found = self._labels, []
        label_at, probability_at = (labels.slots[name][0] for name in self._LABEL)
        for at, count in zip(rows.places(self._LABELS), rows.numbers(self._LABELS), strict=True):
            values, _ = labels.walk(data, at + 4, count)
            name, highest = b"", -math.inf
            for start in range(0, len(values), labels.value_count):
                if values[start + probability_at] > highest:
                    label, highest = values[start + label_at], values[start + probability_at]
                    name = self._names.get(label) or b"%d" % label
            found.append(name)
        return found


READERS: dict[str, type[Reader]] = {
    "yolo_msgs/msg/DetectionArray": YoloReader,
    "yolov8_msgs/msg/DetectionArray": YoloReader,  # its name before yolo_ros 4
    "tier4_perception_msgs/msg/DetectedObjectsWithFeature": AutowareReader,
}


class ForeignMessage:
    """A `codec.Message`."""

    def __init__(self, reader: Reader, data: bytes) -> None:
        self._reader, self._data = reader, data
        self._head = head = Records(reader.head, data, PREAMBLE)
        self._rows = rows = Records(reader.rows, data, head.starts[-1], *head.numbers(reader.ARRAY))
        self._tail = Records(reader.tail, data, rows.starts[-1])
        if not 0 <= len(data) - self._tail.starts[-1] <= _MAX_PADDING:
            raise ValueError
        self.stamp_ns: int = head.numbers(_SECONDS)[0] * NANOSECONDS + head.numbers(_NANOSECONDS)[0]
        (self.frame_id,) = head.texts(_FRAME_ID)
        self.boxes: Floats = np.array(reader.corners(rows), np.float64).reshape(-1, 4)
        self._scores = rows.numbers(reader.SCORE)
        self.scores: Floats = np.array(self._scores, np.float64)
        self.class_ids = reader.class_ids(rows, data)
        self.frame_ids = [self.frame_id] * len(self.class_ids)

    def stamp_of(self, row: int) -> int:
        """The array's: its detections have no header of their own."""
        return self.stamp_ns

    def id_of(self, row: int) -> bytes:
        """Nothing, as these types name a class in its own field."""
        return b""

    def poses(self) -> None:
        """Nothing, as 2D detectors leave these types' orientations unset."""

    def rewrite(self, scores: Floats, keep: Bools) -> bytes:
        """The same message with new scores, and only the detections in `keep`."""
        reader, rows, data = self._reader, self._rows, bytearray(self._data)
        changes = zip(rows.places(reader.SCORE), self._scores, scores.tolist(), strict=True)
        for at, old, new in changes:
            if old < new or new < old:  # so that a NaN keeps its very bits
                reader.write_score(data, at, new)
        kept = keep.tobytes() + b"\0"
        if kept.find(0) == len(keep):
            return bytes(data)
        out = data[: rows.starts[0] - 4] + struct.pack(reader.order + "I", kept.count(1))
        end = 0
        while (first := kept.find(1, end)) >= 0:
            end = kept.find(0, first)
            rows.append_to(out, first, end, data)
        self._tail.append_to(out, 0, 1, data)
        return bytes(out)


def foreign_codec(type_name: str, layout: Layout) -> Codec:
    """The codec of one of READERS. Raises InputError if the layout lacks a field that is read."""
    try:
        readers = {start: READERS[type_name](layout, order) for start, order in BYTE_ORDERS.items()}
    except InputError as error:
        raise InputError(f"this version of {type_name} cannot be verified: {error}") from None

    def decode(data: bytes) -> ForeignMessage:
        try:
            return ForeignMessage(readers[data[:2]], data)
        except (KeyError, ValueError, struct.error):
            raise InputError(
                f"the bytes are not a {type_name}: they are cut short, or were written with "
                "another version of its package"
            ) from None

    start, reader = next(iter(readers.items()))
    empty = bytearray(start.ljust(PREAMBLE, b"\0"))
    reader.head.append_blank(empty)
    reader.tail.append_blank(empty)
    return Codec(type_name, decode, bytes(empty))


def _require(fields: list[Field], wanted: Mapping[str, str]) -> dict[str, Field]:
    """The wanted fields by name, if each is what it must be."""
    found = {field.name: field for field in fields if field.name in wanted}
    for name, role in wanted.items():
        if name not in found or role not in _roles(found[name]):
            raise InputError(f"it has no field {name} that is {role}")
    return found


def _roles(field: Field) -> tuple[str, ...]:
    if isinstance(field.kind, Layout):
        return (_RECORDS,) if field.length == SEQUENCE else ()
    if field.length is not None:
        return ()
    return (
        (_TEXT,) if field.kind == STRING else (_NUMBER, _REAL if field.kind in "fd" else _INTEGER)
    )


def _items(sequence: Field) -> Layout:
    assert isinstance(sequence.kind, Layout)
    return sequence.kind
