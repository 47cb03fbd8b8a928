"""A card's pictures: JPEG crops and frames, with the boxes drawn over them as SVG."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctx_verifier.arrays import Floats, Pixels
from ctx_verifier.evaluation.charts import Html, tag
from ctx_verifier.evaluation.tracks import has_area
from ctx_verifier.frames import Camera, Verdict
from ctx_verifier.geometry import ious

_CROP_SIDE = 160  # In pixels.
_CROP_CONTEXT = 1.7  # A crop's side as a multiple of its box's longer side.
_MIN_CROP_SPAN = 64  # In the image's pixels, so that a tiny box is seen among its surroundings.
_FRAME_PIXELS = 110_000  # A frame is shrunk to this area.
# These bound the page: a card has three crops and a frame, and base64 adds a third.
_MAX_CROP_BYTES, _MAX_FRAME_BYTES = 6_000, 20_000
_QUALITIES = (80, 65, 50, 35, 20, 10, 3)  # The first that fits is used.
_NEIGHBOUR_IOU = 0.2  # A kept box that overlaps this much is drawn too, which shows up a duplicate.
_MAX_OTHERS = 20  # Of the other boxes in one picture.
_MAX_TRAIL_POINTS = 30
_FAR = 1e6  # Pixels. Corners are clipped here, so that no absurd box overflows.


def crop(image: Pixels, verdict: Verdict, row: int, label: str, widening: float = 1) -> Html:
    """A square around one box; with `widening`, one with so many times the usual side."""
    import cv2

    box = verdict.input.boxes[row].clip(-_FAR, _FAR)
    side = max(_CROP_CONTEXT * (box[2:] - box[:2]).max(), _MIN_CROP_SPAN)
    size = np.array(image.shape[1::-1])
    side = min(widening * side, size.max())
    # Moved inside the image where it fits, and else centred on it.
    corner = np.minimum(np.maximum((box[:2] + box[2:] - side) / 2, 0), size - side)
    corner = np.where(side > size, (size - side) / 2, corner)
    (left, top), (right, bottom) = np.rint([corner, corner + side]).astype(int).clip(0, size)
    part = image[top:bottom, left:right]
    shape = np.maximum(np.rint(np.array(part.shape[1::-1]) * _CROP_SIDE / side), 1).astype(int)
    method = cv2.INTER_AREA if side > _CROP_SIDE else cv2.INTER_CUBIC
    url = _data_url(cv2.resize(part, tuple(shape.tolist()), interpolation=method), _MAX_CROP_BYTES)
    photo = tag("image", href=url, x=left, y=top, width=right - left, height=bottom - top)
    others = _others(verdict, row)
    near = others[ious(box[None], others)[0] > _NEIGHBOUR_IOU]
    return _picture((*corner, side, side), [photo, *_boxes(box, near)], label, "crop")


def whole_frame(
    image: Pixels | None,
    camera: Camera | None,
    verdict: Verdict,
    row: int,
    track: Floats,
    label: str,
) -> Html:
    """The frame with one box. Without an image: the other kept boxes, and the `track`'s path."""
    box = verdict.input.boxes[row].clip(-_FAR, _FAR)
    if image is not None:
        import cv2

        height, width = image.shape[:2]
        shrink = min((_FRAME_PIXELS / (width * height)) ** 0.5, 1)
        shape = (max(round(width * shrink), 1), max(round(height * shrink), 1))
        url = _data_url(cv2.resize(image, shape, interpolation=cv2.INTER_AREA), _MAX_FRAME_BYTES)
        shapes = [tag("image", href=url, width=width, height=height), *_boxes(box, [])]
        return _picture((0, 0, width, height), shapes, label, "frame")
    others = _others(verdict, row)
    extent = np.vstack([box, others])[:, 2:].max(axis=0).clip(1)
    width, height = (camera.width, camera.height) if camera else extent
    track = track[:: 1 + len(track) // _MAX_TRAIL_POINTS].clip(-_FAR, _FAR)
    centres = " ".join(f"{x:.0f},{y:.0f}" for x, y in (track[:, :2] + track[:, 2:]) / 2)
    shapes = [
        tag("rect", width=width, height=height, class_="blank"),
        tag("polyline", points=centres, class_="trail"),
        *_boxes(box, others),
    ]
    return _picture((0, 0, width, height), shapes, label, "frame")


def _others(verdict: Verdict, row: int) -> Floats:
    """(m, 4) the frame's strongest kept boxes, but for one."""
    order = np.argsort(-verdict.scores, kind="stable")
    shown = ~verdict.rejected & has_area(verdict.input.boxes)
    others: Floats = verdict.input.boxes[order[shown[order] & (order != row)][:_MAX_OTHERS]]
    return others.clip(-_FAR, _FAR)


def _boxes(own: Floats, others: Floats | Sequence[Floats]) -> list[Html]:
    def outline(box: Floats) -> str:
        return "M{0:.0f} {1:.0f}H{2:.0f}V{3:.0f}H{0:.0f}z".format(*box)

    return [
        tag("path", d=outline(own), class_="halo"),
        tag("path", d=outline(own), class_="own"),
        tag("path", d="".join(map(outline, others)), class_="other"),
    ]


def _picture(view: Sequence[float], shapes: list[Html], label: str, kind: str) -> Html:
    box = " ".join(f"{value:.0f}" for value in view)
    return tag("svg", tag("title", label), *shapes, viewBox=box, role="img", class_=kind)


def _data_url(pixels: NDArray[Any], max_bytes: int) -> str:
    import cv2

    for quality in _QUALITIES:
        settings = (cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1)
        jpeg = cv2.imencode(".jpg", pixels, settings)[1].tobytes()
        if len(jpeg) <= max_bytes:
            break
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
