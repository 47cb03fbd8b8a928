"""A detector of the YOLO family, from its ONNX file.

Files do not say how their output is laid out. It is told from the output's shape, as each layout
has a known number of rows for an input size, and from the values that a blank image gives.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ctx_verifier.arrays import Floats, Ints, Pixels
from ctx_verifier.demo.onnx_file import OnnxFile
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera, Detections
from ctx_verifier.geometry import areas, ious

_USUAL_SIDE = 640  # of an input whose size the file leaves open
_PADDING = 114  # the grey that the whole family pads with
_NMS_IOU = 0.45  # boxes of one class that overlap by more are one object
_MAX_CANDIDATES, _MAX_BOXES = 3000, 300  # before and after suppression
# The strides of the output's grids: the usual ones, P6 and P2 models', and tiny models'.
_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_ANCHORS = 3  # to a grid cell, in YOLOv5 and v7
_TOLERANCE = 1e-3  # by which a runner's sigmoid may leave 0 to 1


class _Candidates(NamedTuple):
    """n boxes in the network's pixels: (n, 4) corners, (n,) scores and (n,) class numbers."""

    boxes: Floats
    scores: Floats
    classes: Ints


class _Layout(NamedTuple):
    """How to read one kind of output.

    classes: how many it scores; None where it gives each box's class number instead.
    is_yolox: it takes BGR from 0 to 255 in the top left corner, not centred RGB from 0 to 1.
    """

    decode: Callable[[Floats], _Candidates]
    classes: int | None
    is_yolox: bool = False


def class_names_in(file: OnnxFile) -> dict[int, str]:
    """The names by number that Ultralytics' exporters record; empty if there are none."""
    names = file.metadata.get("names")
    pairs = enumerate(names) if isinstance(names, list | tuple) else ()
    try:
        return {
            int(n): str(name) for n, name in (names.items() if isinstance(names, dict) else pairs)
        }
    except (TypeError, ValueError):
        return {}


class YoloDetector:
    """class_names: in place of the file's own. A class that has no name keeps its number."""

    def __init__(self, path: Path, min_score: float, class_names: Mapping[int, str]) -> None:
        file = OnnxFile(path)
        if (task := file.metadata.get("task", "detect")) != "detect":
            raise InputError(f"{path}: was exported to {task}; the demo needs a model to detect")
        self._min_score, self._names = min_score, class_names or class_names_in(file)
        self._size, self._run = _input_size(file), file.load()
        blank = np.full((1, 3, self._size.height, self._size.width), _PADDING / 255, np.float32)
        try:
            self._output, self._layout = _find_layout(self._run(blank), self._size)
        except _UnknownLayoutError as error:
            raise InputError(f"{path}: {error}") from None
        named = max(self._names, default=-1) + 1
        if named and self._layout.classes not in (None, named):
            source = "--class-names" if class_names else "its metadata"
            raise InputError(
                f"{path}: scores {self._layout.classes} classes, but {source} names {named}"
            )

    def __call__(self, image: Pixels) -> Detections:
        layout = self._layout
        padded, corner, zoom = _fitted(image, self._size, centred=not layout.is_yolox)
        pixels = padded.transpose(2, 0, 1).astype(np.float32)
        blob = np.ascontiguousarray(pixels if layout.is_yolox else pixels[::-1] / 255, np.float32)
        boxes, scores, classes = layout.decode(self._run(blob[None])[self._output])

        rows = np.flatnonzero((scores >= self._min_score) & np.isfinite(boxes).all(axis=1))
        rows = rows[np.argsort(-scores[rows], kind="stable")][:_MAX_CANDIDATES]
        if layout.classes is not None:  # the others have one box to an object already
            rows = rows[_unsuppressed(boxes[rows], classes[rows])]
        corners = ((boxes[rows] - np.tile(corner, 2)) / zoom).clip(0, image.shape[1::-1] * 2)
        names = [self._names.get(number, str(number)) for number in classes[rows].tolist()]
        found = Detections(corners, scores[rows].clip(0, 1), names)
        return found.select(np.flatnonzero(areas(corners) > 0))


def _input_size(file: OnnxFile) -> Camera:
    shape = file.input_shape
    if len(shape) != 4 or shape[0] > 1 or shape[1] not in (0, 3):
        raise InputError(f"{file.path}: takes {_sides(shape)}, not one image of 1x3xHxW")
    match file.metadata.get("imgsz"):
        case [int(height), int(width)] if min(height, width) > 0:
            return Camera(shape[3] or width, shape[2] or height)
    return Camera(shape[3] or _USUAL_SIDE, shape[2] or _USUAL_SIDE)


def _fitted(image: Pixels, size: Camera, centred: bool) -> tuple[Pixels, list[int], float]:
    """The image padded to the network's input, its top left corner there, and its scale."""
    zoom = min(size.width / image.shape[1], size.height / image.shape[0])
    width, height = (max(round(zoom * side), 1) for side in image.shape[1::-1])
    left, top = ((size.width - width) // 2, (size.height - height) // 2) if centred else (0, 0)
    padded = np.full((size.height, size.width, 3), _PADDING, np.uint8)
    padded[top : top + height, left : left + width] = cv2.resize(image, (width, height))
    return padded, [left, top], zoom


def _unsuppressed(boxes: Floats, classes: Ints) -> list[int]:
    """The rows that non-maximum suppression keeps, of boxes that are sorted by score."""
    kept: list[int] = []
    free = np.ones(len(boxes), bool)
    while free.any() and len(kept) < _MAX_BOXES:
        kept.append(best := int(free.argmax()))
        free &= (ious(boxes[best : best + 1], boxes)[0] <= _NMS_IOU) | (classes != classes[best])
        free[best] = False
    return kept


class _UnknownLayoutError(Exception):
    """An output that cannot be read with certainty."""


def _find_layout(outputs: Sequence[Floats], size: Camera) -> tuple[int, _Layout]:
    """Which of a blank image's outputs has the boxes, and its layout."""
    # YOLOv5 and v7 may add their grids before decoding, which have five sides.
    places = [place for place, output in enumerate(outputs) if output.ndim != 5]
    if len(places) == 1 and (layout := _layout_of(outputs[places[0]], size)):
        return places[0], layout
    shapes = " and ".join(_sides(output.shape) for output in outputs)
    advice = "" if places else "; export it with --grid"
    raise _UnknownLayoutError(
        f"its output of {shapes} is in no known YOLO layout for an input of "
        f"{size.width}x{size.height}{advice}"
    )


def _layout_of(output: Floats, size: Camera) -> _Layout | None:
    if output.ndim == 2 and output.shape[1] == 7:  # YOLOv7 with --end2end
        return _Layout(lambda rows: _finished(rows[:, [1, 2, 3, 4, 6, 5]]), None)
    if output.ndim != 3 or len(output) != 1:
        return None
    table = output[0]
    rows, columns = table.shape
    if columns == 6 and _is_finished(table):
        return _Layout(lambda each: _finished(each[0]), None)
    for strides in _STRIDES:
        cells = _cells(size, strides)
        if columns == len(cells) and rows > 4 and _in_pixels(table[:2]) and _are_scores(table[4:]):
            return _Layout(lambda each: _best_classes(each[0, :4].T, each[0, 4:].T), rows - 4)
        if rows in (len(cells), _ANCHORS * len(cells)) and columns > 5:
            if not _are_scores(table[:, 4:]):
                return None
            if not _in_pixels(table[:, :2]):
                is_yolox = rows == len(cells) and not _are_scores(table[:, :4])
                return _Layout(partial(_from_grids, cells), columns - 5, True) if is_yolox else None
            if rows > len(cells) or (table[:, 4] == 1).all():  # YOLOv6's objectness is always 1
                return _Layout(lambda each: _with_objectness(each[0]), columns - 5)
            raise _UnknownLayoutError(
                f"its output of {_sides(output.shape)} may be YOLOX's, decoded, or a transposed "
                "YOLOv8's, which take different images; export it with its project's defaults"
            )
    return None


def _cells(size: Camera, strides: Sequence[int]) -> Floats:
    """(n, 3) the column, row and stride of each cell of the grids, in the output's order."""
    grids = []
    for stride in strides:
        rows, columns = np.indices((size.height // stride, size.width // stride)).reshape(2, -1)
        grids.append(np.column_stack([columns, rows, np.full(len(rows), stride)]))
    return np.vstack(grids).astype(np.float32)


def _are_scores(values: Floats) -> bool:
    return bool(((values >= -_TOLERANCE) & (values <= 1 + _TOLERANCE)).all())


def _is_finished(table: Floats) -> bool:
    """Whether (n, 6) rows are boxes as `_finished` takes them, and not a one-class grid's."""
    if not table.any():  # with suppression inside the network, a blank image gives only zeros
        return True
    are_corners = (table[:, 2:4] >= table[:, :2]).mean() > 0.9 and table[:, :4].max() > 4
    return bool(are_corners and _are_scores(table[:, 4]) and (table[:, 5] % 1 == 0).all())


def _in_pixels(places: Floats) -> bool:
    """Whether they span an image, unlike offsets within a cell or shares of the image."""
    return bool(places.size and places.mean() > 4)


def _best_classes(centres_and_sizes: Floats, scores: Floats) -> _Candidates:
    centres, halves = centres_and_sizes[:, :2], centres_and_sizes[:, 2:] / 2
    corners = np.hstack([centres - halves, centres + halves])
    return _Candidates(corners, scores.max(axis=1), scores.argmax(axis=1))


def _with_objectness(table: Floats) -> _Candidates:
    return _best_classes(table[:, :4], table[:, 4:5] * table[:, 5:])


def _from_grids(cells: Floats, output: Floats) -> _Candidates:
    """YOLOX gives a centre as an offset from its cell, and a size as its log, both in cells."""
    table, strides = output[0], cells[:, 2:]
    centres, sizes = (table[:, :2] + cells[:, :2]) * strides, np.exp(table[:, 2:4]) * strides
    return _with_objectness(np.hstack([centres, sizes, table[:, 4:]]))


def _finished(table: Floats) -> _Candidates:
    """Rows of two corners, a score and a class number."""
    return _Candidates(table[:, :4], table[:, 4], table[:, 5].astype(int))


def _sides(shape: Sequence[int]) -> str:
    return "x".join(str(side or "N") for side in shape)
