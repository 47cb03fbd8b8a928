"""Boxes drawn on images: a verdict's overlay, and contact sheets."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Pixels
from ctx_verifier.atomic import atomic_output
from ctx_verifier.frames import Camera, Detections, Verdict
from ctx_verifier.images.source import MAX_RECENT_IMAGES, FrameKey, RecentImages
from ctx_verifier.regions import Region

# Blue, green, red. Orange and blue stay apart for colour-blind eyes.
KEPT, REJECTED, PASSED = (255, 190, 60), (0, 110, 255), (190, 190, 190)
_REGION_TINT = 0.25  # how much of an ignore region's colour lies over the image
MAX_NAME = 24  # letters of a class name in a caption

IMAGE_WAIT_SECONDS = 0.5  # how long a drawing waits for its image
_MAX_DRAWINGS = 16  # how many may wait at once

# The layout of a contact sheet, in pixels.
_TILE_WIDTH, _TITLE_HEIGHT, _TILE_GAP = 520, 22, 4
_SHEET_COLUMNS = 3


@dataclass(frozen=True)
class Mark:
    """One box to draw: its corners in image pixels, its colour and its caption."""

    box: list[float]
    colour: tuple[int, int, int]
    caption: str


@dataclass(frozen=True)
class Drawing:
    """The marks and ignore regions of one frame, in the pixels of `camera` if that is known."""

    stamp_ns: int
    marks: list[Mark]
    camera: Camera | None
    regions: Sequence[Region] = ()

    def draw_on(self, image: Pixels) -> Pixels:
        """A copy of the image with them, scaled if it is a preview of another size."""
        height, width = image.shape[:2]
        camera = self.camera or Camera(width, height)
        zoom = np.array([width / camera.width, height / camera.height])
        for region in self.regions:
            image = draw_region(image, zoom * region.corners)
        scaled = [replace(mark, box=(np.tile(zoom, 2) * mark.box).tolist()) for mark in self.marks]
        return draw_marks(image, scaled)


def draw_region(image: Pixels, corners: Floats) -> Pixels:
    """A copy of the image with a polygon of (n, 2) corners tinted."""
    import cv2

    outline: Any = [corners.round().astype(np.int32)]
    filled = cv2.fillPoly(image.copy(), outline, REJECTED)
    tinted: Any = cv2.addWeighted(filled, _REGION_TINT, image, 1 - _REGION_TINT, 0)
    cv2.polylines(tinted, outline, True, REJECTED, 1, cv2.LINE_AA)
    return np.asarray(tinted)


def marks_of(verdict: Verdict) -> list[Mark]:
    """A mark for each box; rejected ones carry their reason, and come last to lie on top."""
    others, rejected = [], []
    boxes, scores = verdict.input.boxes.tolist(), verdict.scores.tolist()
    reasons, judged = verdict.reasons, verdict.judged.tolist()
    for row, is_rejected in enumerate(verdict.rejected.tolist()):
        name = verdict.input.classes[row][:MAX_NAME]
        if is_rejected:
            rejected.append(Mark(boxes[row], REJECTED, f"{name}: {reasons.get(row, 'rejected')}"))
        else:
            colour = KEPT if judged[row] else PASSED
            others.append(Mark(boxes[row], colour, f"{name} {scores[row]:.2f}"))
    return others + rejected


def draw_marks(image: Pixels, marks: list[Mark]) -> Pixels:
    """A copy of a (height, width, 3) BGR image with the marks on it."""
    import cv2  # here, so that the node can list marks without loading OpenCV

    canvas = image.copy()
    height, width = image.shape[:2]
    marks = [mark for mark in marks if all(map(math.isfinite, mark.box))]
    corners = np.array([mark.box for mark in marks], dtype=np.float64).reshape(-1, 4)
    boxes = corners.clip(0, [width - 1, height - 1] * 2).round().astype(int).tolist()
    for mark, box in zip(marks, boxes, strict=True):
        cv2.rectangle(canvas, tuple(box[:2]), tuple(box[2:]), mark.colour, max(2, height // 400))
    taken = np.zeros((height, width), bool)
    for mark, box in zip(reversed(marks), reversed(boxes), strict=True):
        _draw_caption(canvas, taken, mark, box)
    return canvas


def _draw_caption(canvas: Pixels, taken: Bools, mark: Mark, box: list[int]) -> None:
    """Put a score above its box if there is room, and a reason in the first free row below."""
    import cv2

    height, width = taken.shape
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.4, height / 1600)
    caption = "".join(letter if " " <= letter <= "~" else "?" for letter in mark.caption)
    (across, down), below = cv2.getTextSize(caption, font, scale, 1)
    wide, tall = across + 2, down + below + 2
    x1, y1, _, y2 = box
    left, tops = max(min(x1, width - wide), 0), [max(y1 - tall, 0)]
    if mark.colour == REJECTED:
        tops = [*range(y2, height - tall, tall + 1), *range(y1 - tall, -1, -tall - 1), 0]
    for top in tops:
        area = np.s_[top : top + tall, left : left + wide]
        if not taken[area].any():
            taken[area], canvas[area] = True, mark.colour
            leader_line = np.s_[min(top, y1) : max(top, y2), x1]
            canvas[leader_line][~taken[leader_line]] = mark.colour
            origin = (left + 1, top + down + 2)
            cv2.putText(canvas, caption, origin, font, scale, (0, 0, 0), 1, cv2.LINE_AA)
            return


class DrawingQueue:
    """Holds drawings until their images have come.

    A drawing goes on the image with its stamp or, behind a detector that does not copy stamps, on
    the latest image.
    """

    def __init__(self, images: RecentImages) -> None:
        self._images = images
        self._waiting: deque[tuple[float, Drawing]] = deque(maxlen=_MAX_DRAWINGS)
        self._unmatched: deque[int] = deque(maxlen=MAX_RECENT_IMAGES)  # stamps that were given up
        self._stamps_match: bool | None = None  # None while that is unknown

    def add(self, drawing: Drawing, now: float) -> None:
        """Queue a drawing; the oldest gives way when too many wait."""
        self._waiting.append((now, drawing))

    def image_arrived(self, stamp_ns: int) -> None:
        """An image that was given up but was only late makes it worth waiting again."""
        if self._stamps_match is False and stamp_ns in self._unmatched:
            self._stamps_match = None

    def next_ready(self, now: float) -> tuple[FrameKey, Drawing] | None:
        """The oldest drawing that is ready, and the image to draw it on."""
        stamps = self._images.messages
        while self._waiting:
            since, drawing = self._waiting[0]
            if drawing.stamp_ns in stamps:
                self._waiting.popleft()
                self._stamps_match = True
                return FrameKey(stamp_ns=drawing.stamp_ns), drawing
            overtaken = any(later.stamp_ns in stamps for _, later in self._waiting)
            out_of_time = now - since > IMAGE_WAIT_SECONDS or len(self._waiting) == _MAX_DRAWINGS
            if not (overtaken or out_of_time or self._stamps_match is False):
                return None
            self._waiting.popleft()
            self._unmatched.append(drawing.stamp_ns)
            if self._stamps_match or overtaken or not stamps:
                self._stamps_match = None  # its image was lost; on another it would mislead
            else:
                self._stamps_match = False
                return FrameKey(stamp_ns=next(reversed(stamps))), drawing
        return None


class Tile(NamedTuple):
    """A BGR image, two of its boxes, and a line of text to go above it."""

    image: Pixels
    pair: Detections
    title: str


def write_contact_sheet(path: Path, tiles: Iterable[Tile]) -> None:
    """Write one or more tiles, row by row, in the image format that the path's suffix names."""
    import cv2

    drawn = [_draw_tile(tile) for tile in tiles]
    height, width = max(len(cell) for cell in drawn) + _TILE_GAP, _TILE_WIDTH + _TILE_GAP
    shape = (
        math.ceil(len(drawn) / _SHEET_COLUMNS) * height,
        min(len(drawn), _SHEET_COLUMNS) * width,
        3,
    )
    sheet = np.full(shape, 255, dtype=np.uint8)
    for place, cell in enumerate(drawn):
        top, left = place // _SHEET_COLUMNS * height, place % _SHEET_COLUMNS * width
        sheet[top : top + len(cell), left : left + cell.shape[1]] = cell
    with atomic_output(path) as draft:
        draft.write_bytes(cv2.imencode(path.suffix, sheet)[1].tobytes())


def _draw_tile(tile: Tile) -> Pixels:
    import cv2

    height, width = tile.image.shape[:2]
    scale = _TILE_WIDTH / max(width, height)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    small: Any = cv2.resize(tile.image, size, interpolation=cv2.INTER_AREA)
    boxes = (tile.pair.boxes * scale).tolist()
    marks = [Mark(*mark) for mark in zip(boxes, (KEPT, REJECTED), tile.pair.classes, strict=True)]
    cell = np.full((_TITLE_HEIGHT + size[1], _TILE_WIDTH, 3), 255, dtype=np.uint8)
    cell[_TITLE_HEIGHT:, : size[0]] = draw_marks(small, marks)
    title = tile.title.encode("ascii", "replace").decode()
    cv2.putText(cell, title, (2, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    return cell
