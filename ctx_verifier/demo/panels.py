"""One picture of the demo: raw and verified boxes at the same threshold, with running counts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from ctx_verifier.arrays import Bools, Floats, Pixels
from ctx_verifier.demo.tally import Counts, Side, Tally
from ctx_verifier.frames import KITTI_CAMERA, Camera, Verdict
from ctx_verifier.images.overlay import (
    KEPT,
    MAX_NAME,
    PASSED,
    REJECTED,
    Mark,
    draw_marks,
    draw_region,
)
from ctx_verifier.regions import Region

Colour = tuple[int, int, int]  # blue, green, red
Words = tuple[str, Colour]

GAINED, WRONG = (110, 235, 110), (235, 90, 255)
WIDTH = 1120  # of the picture. More takes longer to encode, and more space.
_TALLEST_PANEL = 560
_STACKED_FROM = 2.0  # an image's width over its height, from which raw goes above verified
_LINE_HEIGHT, _MARGIN = 26, 8
_WHITE, _DIM, _BACKGROUND, _NO_IMAGE = (255, 255, 255), (170, 170, 170), 28, 64
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_comparison(
    image: Pixels | None,
    camera: Camera | None,
    verdict: Verdict,
    sides: tuple[Side, Side],
    tally: Tally,
    title: str,
    regions: Iterable[Region] = (),
) -> Pixels:
    """A BGR picture, WIDTH wide. Boxes and regions are in the pixels of `camera`."""
    camera = camera or KITTI_CAMERA
    stacked = camera.width >= _STACKED_FROM * camera.height
    width = WIDTH if stacked else WIDTH // 2
    zoom = min(width / camera.width, _TALLEST_PANEL / camera.height)
    size = max(round(zoom * camera.width), 1), max(round(zoom * camera.height), 1)
    scene = np.full((size[1] + size[1] % 2, width, 3), _NO_IMAGE, np.uint8)
    if image is not None:
        scene[: size[1], : size[0]] = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    masked: Pixels = scene
    for region in regions:
        masked = draw_region(masked, zoom * np.array(region.corners))

    raw, verified = sides
    found, boxes, nothing = verdict.input, zoom * verdict.input.boxes, np.zeros_like(raw.passes)
    names = [name[:MAX_NAME] for name in found.classes]
    raw_marks = _marks(boxes, names, found.scores, raw, gained=nothing)
    marks = _marks(boxes, names, verdict.scores, verified, gained=~raw.passes)
    marks += [
        Mark(boxes[row].tolist(), REJECTED, f"{names[row]}: {verdict.reasons.get(row, 'rejected')}")
        for row in np.flatnonzero(~verdict.keep).tolist()
    ]
    panels = [
        np.vstack([_heading(name, counts, tally, width), _with_boxes(under, boxes[faint], shown)])
        for name, counts, under, faint, shown in (
            ("Raw", tally.raw, scene, ~raw.passes, raw_marks),
            ("Verified", tally.verified, masked, verdict.keep & ~verified.passes, marks),
        )
    ]
    return np.vstack(
        [
            _line([(title, _WHITE)], WIDTH),
            np.vstack(panels) if stacked else np.hstack(panels),
            _line([(_footnote(tally), _WHITE)], WIDTH),
            _line(_legend(tally), WIDTH, scale=0.45),
        ]
    )


def _marks(
    boxes: Floats, names: list[str], scores: Floats, side: Side, gained: Bools
) -> list[Mark]:
    """The boxes that pass."""
    return [
        Mark(
            boxes[row].tolist(),
            WRONG if side.false[row] else GAINED if gained[row] else KEPT,
            f"{names[row]} {scores[row]:.2f}",
        )
        for row in np.flatnonzero(side.passes).tolist()
    ]


def _with_boxes(scene: Pixels, faint: Floats, marks: list[Mark]) -> Pixels:
    canvas, (height, width) = scene.copy(), scene.shape[:2]
    for box in faint.clip(0, [width - 1, height - 1] * 2).round().astype(int).tolist():
        cv2.rectangle(canvas, tuple(box[:2]), tuple(box[2:]), PASSED)
    return draw_marks(canvas, marks)


def _heading(name: str, counts: Counts, tally: Tally, width: int) -> Pixels:
    words = [(f"{name}, score >= {tally.threshold:g}", _WHITE)]
    if tally.labelled:
        words += [
            (f"{counts.found:,} objects found", KEPT),
            (f"{counts.false:,} false boxes", WRONG),
        ]
    else:
        words.append((f"{counts.boxes:,} boxes shown", KEPT))
    return _line(words, width, scale=0.65, column=width // 4)


def _footnote(tally: Tally) -> str:
    text = (
        f"Of {tally.boxes:,} boxes: {tally.raised:,} raised, {tally.lowered:,} lowered, "
        f"{tally.rejected:,} rejected."
    )
    if equal := tally.equal_recall():
        text += f"  To find as many objects, raw boxes need {equal.threshold:.2f}, "
        text += f"which passes {equal.false:,} false."
    return text


def _legend(tally: Tally) -> list[Words]:
    false = [("passes, but false", WRONG)] if tally.labelled else []
    return [
        ("passes", KEPT),
        ("passes only when verified", GAINED),
        *false,
        ("thin: under the threshold", _DIM),
        ("rejected, at any score", REJECTED),
    ]


def _line(words: Iterable[Words], width: int, scale: float = 0.5, column: int = 0) -> Pixels:
    """A strip of text, made smaller if it would not fit. Each piece is at least `column` wide."""
    pieces = [(text.encode("ascii", "replace").decode(), colour) for text, colour in words]
    widths = [
        max(cv2.getTextSize(f"{text}   ", _FONT, scale, 1)[0][0], column) for text, _ in pieces
    ]
    shrink = min(1.0, (width - _MARGIN) / sum(widths))
    strip: Any = np.full((_LINE_HEIGHT, width, 3), _BACKGROUND, np.uint8)
    left = _MARGIN
    for (text, colour), wide in zip(pieces, widths, strict=True):
        cv2.putText(strip, text, (left, 19), _FONT, scale * shrink, colour, 1, cv2.LINE_AA)
        left += int(wide * shrink)
    return np.asarray(strip)
