"""A contact sheet: images with a pair of boxes each, in a grid."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ctx_verifier.atomic import atomic_output
from ctx_verifier.formats.overlay import KEPT, REJECTED, Mark, Pixels, draw_marks
from ctx_verifier.frames import Detections

_WIDTH, _TITLE, _GAP, _COLUMNS = 520, 22, 4, 3


class Tile(NamedTuple):
    """A BGR image, two of its boxes, and a line of text to go above it."""

    image: Pixels
    pair: Detections
    title: str


def write_contact_sheet(path: Path, tiles: Iterable[Tile]) -> None:
    """Write one or more tiles, row by row, in the image format that the path's suffix names."""
    drawn = [_draw(tile) for tile in tiles]
    height, width = max(len(cell) for cell in drawn) + _GAP, _WIDTH + _GAP
    shape = (math.ceil(len(drawn) / _COLUMNS) * height, min(len(drawn), _COLUMNS) * width, 3)
    sheet = np.full(shape, 255, dtype=np.uint8)
    for place, cell in enumerate(drawn):
        top, left = place // _COLUMNS * height, place % _COLUMNS * width
        sheet[top : top + len(cell), left : left + cell.shape[1]] = cell
    with atomic_output(path) as draft:
        draft.write_bytes(cv2.imencode(path.suffix, sheet)[1].tobytes())


def _draw(tile: Tile) -> Pixels:
    height, width = tile.image.shape[:2]
    scale = _WIDTH / max(width, height)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    small: Any = cv2.resize(tile.image, size, interpolation=cv2.INTER_AREA)
    boxes = (tile.pair.boxes * scale).tolist()
    marks = [Mark(*mark) for mark in zip(boxes, (KEPT, REJECTED), tile.pair.classes, strict=True)]
    cell = np.full((_TITLE + size[1], _WIDTH, 3), 255, dtype=np.uint8)
    cell[_TITLE:, : size[0]] = draw_marks(small, marks)
    title = tile.title.encode("ascii", "replace").decode()
    cv2.putText(cell, title, (2, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    return cell
