"""Ignore regions: polygons in the image, such as the own bonnet, in which no box is an object."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from numbers import Real

import numpy as np

from ctx_verifier.errors import InputError
from ctx_verifier.frames import Frame

MAX_REGIONS = MAX_CORNERS = 100  # Of a verifier, and of a region.
_MAX_COORDINATE = 1e6
_MOSTLY = 0.5  # The share of a box, within the image, above which it is inside a region.
UNUSED = "an ignore region is for the frame_id"

Point = tuple[float, float]
# Text such as `front: 0,300 1242,300 1242,375; 0,0 90,40`, or a list of texts or of polygons.
RegionsLike = str | Sequence["str | Region | Sequence[Sequence[float]]"] | Sequence[float]


@dataclass(frozen=True)
class Region:
    """A polygon in image pixels, on the camera with that frame_id, or on all if that is empty."""

    corners: tuple[Point, ...]
    frame_id: str = ""

    def applies_to(self, frame_id: str) -> bool:
        """Whether it is on a camera."""
        return self.frame_id in ("", frame_id)

    def holds(self, x1: float, y1: float, x2: float, y2: float) -> bool:
        """Whether a box is mostly inside. One without area, or with a NaN, is not."""
        left, top, right, bottom = self._bounds
        if not (x1 < x2 and y1 < y2 and y2 > top and y1 < bottom and x2 > left and x1 < right):
            return False
        inside: Sequence[Point] = self.corners
        for axis, limit, side in ((0, x1, 1), (0, x2, -1), (1, y1, 1), (1, y2, -1)):
            inside = _clipped(inside, axis, limit, side)
        return _area(inside) > _MOSTLY * (x2 - x1) * (y2 - y1)

    @cached_property
    def _bounds(self) -> tuple[float, float, float, float]:
        xs, ys = zip(*self.corners, strict=True)
        return min(xs), min(ys), max(xs), max(ys)


def ignored_rows(regions: Iterable[Region], frame: Frame) -> list[int]:
    """The boxes of a frame that are mostly inside one of its camera's regions."""
    own = [region for region in regions if region.applies_to(frame.frame_id)]
    boxes = frame.detections.boxes
    if frame.camera:  # A region ends at the image's edge, and an unclipped box does not.
        boxes = boxes.clip(0, (frame.camera.width, frame.camera.height) * 2)
    return [row for row, box in enumerate(boxes.tolist()) if any(each.holds(*box) for each in own)]


def unused_names(regions: Iterable[Region], frame_ids: Collection[str]) -> list[str]:
    """A warning for each frame_id that some regions are for, and that is no camera's."""
    unused = {region.frame_id for region in regions}.difference(["", *frame_ids])
    return [f"{UNUSED} {name!r}, but {cameras_are(frame_ids)}" for name in sorted(unused)]


def cameras_are(frame_ids: Collection[str]) -> str:
    """What to tell someone who has named a camera that is not among these."""
    names = ", ".join(map(repr, filter(None, frame_ids)))
    return f"the boxes have {names}" if names else "the one camera has no name, so leave it out"


def regions_of(given: RegionsLike) -> tuple[Region, ...]:
    """Regions as users give them. Two corners are those of a rectangle."""
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    items: list[object] = list(given) if is_list else [given]
    if items and all(isinstance(item, Real) for item in items):  # as a ROS parameter has no pairs
        items = [items]
    regions = tuple(region for item in items for region in _read(item))
    if len(regions) > MAX_REGIONS:
        raise InputError(f"there can be up to {MAX_REGIONS} ignore regions, not {len(regions)}")
    return regions


def _read(item: object) -> Iterator[Region]:
    if isinstance(item, Region):
        yield item
    elif isinstance(item, str):
        for text in filter(None, map(str.strip, item.split(";"))):
            frame_id, _, corners = text.rpartition(":")
            # Joined, they would make one wrong polygon, or one wrong name.
            if re.search(r"\]\s*\]\s*,", corners) or re.search(r"\d\s*,\s*-?\d", frame_id):
                raise InputError(f"ignore region {text!r}: put a semicolon between two regions")
            yield Region(_polygon(re.findall(r"[^\s,()\[\]]+", corners), text), frame_id.strip())
    else:
        yield Region(_polygon(item, item))


def _polygon(values: object, given: object) -> tuple[Point, ...]:
    def refusal(cause: str) -> InputError:
        return InputError(f"ignore region {given!r:.80}: {cause}")

    try:
        points = [(x, y) for x, y in np.array(values, np.float64).reshape(-1, 2).tolist()]
    except (TypeError, ValueError):
        raise refusal("give its corners as x,y pairs, such as 0,300 1242,300 621,375") from None
    if len(points) > MAX_CORNERS:
        raise refusal(f"it has over {MAX_CORNERS} corners")
    if not all(abs(value) < _MAX_COORDINATE for point in points for value in point):
        raise refusal("a corner is not in or near the image")
    if len(points) == 2:
        (x1, y1), (x2, y2) = points
        points = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
    if any(_cross(*first, *second) for first, second in combinations(_edges(points), 2)):
        raise refusal("its edges cross, so list the corners in their order around it")
    if _area(points) == 0:
        raise refusal("it has no area")
    if max(map(max, points)) <= 1:
        raise refusal("give its corners in pixels, not as fractions of the image")
    return tuple(points)


def _edges(points: Sequence[Point]) -> Iterator[tuple[Point, Point]]:
    return zip([*points[-1:], *points], points, strict=False)


def _area(points: Sequence[Point]) -> float:
    return abs(sum(xa * yb - xb * ya for (xa, ya), (xb, yb) in _edges(points))) / 2


def _clipped(points: Sequence[Point], axis: int, limit: float, side: int) -> list[Point]:
    """The part of a polygon on one side of a line, by Sutherland and Hodgman's method."""
    kept = []
    for start, end in _edges(points):
        before, after = (start[axis] - limit) * side, (end[axis] - limit) * side
        if (before < 0) != (after < 0):
            share = before / (before - after)
            (xa, ya), (xb, yb) = start, end
            kept.append((xa + share * (xb - xa), ya + share * (yb - ya)))
        if after >= 0:
            kept.append(end)
    return kept


def _cross(a: Point, b: Point, c: Point, d: Point) -> bool:
    """Whether the segments ab and cd pass through each other."""
    return _turn(a, b, c) * _turn(a, b, d) < 0 and _turn(c, d, a) * _turn(c, d, b) < 0


def _turn(a: Point, b: Point, c: Point) -> float:
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
