"""The generated street as the camera sees it: flat shapes in perspective, painted far to near."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ctx_verifier.arrays import Pixels
from ctx_verifier.demo.street import (
    CAR,
    FOCAL_LENGTH,
    HORIZON,
    NEAREST,
    SPEED,
    Actor,
    in_range,
    project,
)
from ctx_verifier.frames import KITTI_CAMERA

Colour = tuple[float, ...]
Span = tuple[float, float]

HAZE = (236, 226, 214)
_SUBPIXEL_BITS = 4

# Colours are blue, green, red.
_SKY, _ASPHALT, _PAVEMENT, _WHITE = (226, 172, 112), (98, 92, 90), (168, 172, 176), (235, 235, 235)
_GLASS, _TYRE, _SKIN, _LEAVES = (92, 70, 52), (34, 32, 32), (140, 170, 218), (84, 142, 88)
_WALLS = [(172, 204, 228), (140, 158, 204), (208, 216, 222), (176, 190, 168), (150, 194, 222)]
_PAINTS = [(150, 96, 52), (222, 222, 218), (60, 62, 168), (84, 78, 74), (178, 170, 162)]
_COATS = [(58, 126, 214), (132, 84, 48), (92, 66, 150), (128, 128, 48)]
_LEFT_KERB, _RIGHT_KERB, _PAVEMENT_WIDTH = -7.6, 4.2, 4.0
_SIGHT = 170.0  # metres, at which the haze hides everything


def shade(colour: Colour, light: float) -> Colour:
    """The colour in more or less light."""
    return tuple(min(255, channel * light) for channel in colour)


class Canvas:
    """A BGR image seen by the street's camera. Far things fade into the haze."""

    def __init__(self, image: Pixels) -> None:
        self.image = image

    def polygon(self, colour: Colour, points: ArrayLike) -> None:
        """A convex shape through (n, 3) points."""
        depths = np.asarray(points)[:, 2]
        if depths.max() > NEAREST:
            corners = (project(points) * 2**_SUBPIXEL_BITS).astype(np.int32)
            faded = _hazy(colour, depths.min())
            cv2.fillConvexPoly(self.image, corners, faded, cv2.LINE_AA, _SUBPIXEL_BITS)

    def front(self, colour: Colour, xs: Span, ys: Span, z: float) -> None:
        """A rectangle that faces the camera."""
        self.polygon(colour, [(x, y, z) for x, y in _rectangle(xs, ys)])

    def side(self, colour: Colour, x: float, ys: Span, zs: Span) -> None:
        """A rectangle that faces the middle of the street."""
        self.polygon(colour, [(x, y, z) for y, z in _rectangle(ys, zs)])

    def level(self, colour: Colour, xs: Span, y: float, zs: Span) -> None:
        """A horizontal rectangle."""
        self.polygon(colour, [(x, y, z) for x, z in _rectangle(xs, zs)])

    def ball(self, colour: Colour, x: float, y: float, z: float, radius: float) -> None:
        """A sphere."""
        if z > NEAREST:
            u, v = (project([(x, y, z)])[0] * 2**_SUBPIXEL_BITS).astype(int).tolist()
            size = round(radius * FOCAL_LENGTH / z * 2**_SUBPIXEL_BITS)
            cv2.circle(self.image, (u, v), size, _hazy(colour, z), -1, cv2.LINE_AA, _SUBPIXEL_BITS)


def _rectangle(first: Span, second: Span) -> list[tuple[float, float]]:
    return [(first[a], second[b]) for a, b in ((0, 0), (0, 1), (1, 1), (1, 0))]


def _hazy(colour: Colour, distance: float) -> Colour:
    fog = min(1.0, max(0.0, float(distance)) / _SIGHT)
    return tuple(own + fog * (haze - own) for own, haze in zip(colour, HAZE, strict=True))


def paint(actors: list[Actor], time: float) -> Pixels:
    """The (height, width, 3) BGR image at that time."""
    rows = np.arange(KITTI_CAMERA.height)
    sky = np.stack([np.interp(rows, [0, HORIZON], ends) for ends in zip(_SKY, HAZE, strict=True)])
    canvas = Canvas(np.repeat(sky.T.astype(np.uint8)[:, None], KITTI_CAMERA.width, axis=1))
    _road(canvas, time)
    for number, z in _along_street(14.0, time):
        _house(canvas, _LEFT_KERB - _PAVEMENT_WIDTH, z, 3 * number + 1)
        _house(canvas, _RIGHT_KERB + _PAVEMENT_WIDTH, z, 7 * number)

    things: list[tuple[float, Callable[[], None]]] = []
    for _, z in _along_street(23.0, time):
        things.append((z, partial(_tree, canvas, _LEFT_KERB - 2.6, z)))
        things.append((z + 9, partial(_tree, canvas, _RIGHT_KERB + 2.9, z + 9)))
    for actor in in_range(actors, time):
        draw = _car if actor.kind == CAR else _walker
        things.append((actor.distance(time), partial(draw, canvas, actor, time)))
    for _, draw_thing in sorted(things, key=lambda thing: -thing[0]):
        draw_thing()
    return canvas.image


def _along_street(spacing: float, time: float) -> Iterator[tuple[int, float]]:
    """The number and distance of each of a row of fixed things, farthest first."""
    travelled = SPEED * time
    for number in range(int((travelled + _SIGHT) / spacing), int(travelled / spacing) - 1, -1):
        yield number, number * spacing - travelled


def _road(canvas: Canvas, time: float) -> None:
    depths = np.geomspace(4 * _SIGHT, 10 * NEAREST, 40).tolist()
    for far, near in pairwise(depths):
        canvas.level(_PAVEMENT, (-14, 11), 0, (near, far))
        canvas.level(_WHITE, (_LEFT_KERB - 0.15, _RIGHT_KERB + 0.15), 0, (near, far))
        canvas.level(_ASPHALT, (_LEFT_KERB, _RIGHT_KERB), 0, (near * 0.9, far * 1.1))
    for _, z in _along_street(7.0, time):
        canvas.level(_WHITE, (-1.72, -1.6), 0, (z, z + 3))


def _house(canvas: Canvas, x: float, z: float, style: int) -> None:
    wall, floors = _WALLS[style % len(_WALLS)], 2 + style % 3
    height, light = 3.0 * floors + 0.6, 1.0 if x < 0 else 0.9
    canvas.front(shade(wall, 0.78), (x, 3 * x), (0, height), z)
    canvas.side(shade(wall, light), x, (0, height), (z, z + 14))
    for band in ((0, 0.5), (height - 0.35, height)):
        canvas.side(shade(wall, 0.7), x, band, (z, z + 14))
    if z < _SIGHT / 2:
        for floor, bay in np.ndindex(floors, 4):
            sill, start = 3.0 * floor + 1.1, z + 1.3 + 3.3 * bay
            canvas.side(shade(_GLASS, 1.6), x, (sill, sill + 1.4), (start, start + 1.5))


def _tree(canvas: Canvas, x: float, z: float) -> None:
    canvas.front((62, 82, 104), (x - 0.12, x + 0.12), (0, 3.4), z)
    for right, up, radius, light in ((0.7, 3.9, 1.0, 0.8), (-0.7, 4.0, 1.1, 0.9), (0, 4.8, 1.2, 1)):
        canvas.ball(shade(_LEAVES, light), x + right, up, z, radius)


def _car(canvas: Canvas, car: Actor, time: float) -> None:
    width, height, length = car.size
    body, waist = _PAINTS[car.track % len(_PAINTS)], 0.6 * height
    left, right = car.x - width / 2, car.x + width / 2
    near = car.distance(time) - length / 2
    far = near + length
    flank, inward = (left, 0.16) if car.x > 0 else (right, -0.16)

    canvas.level(shade(_ASPHALT, 0.62), (left - 0.08, right + 0.08), 0, (near, far))
    for x in (left, right - 0.24):
        canvas.front(_TYRE, (x, x + 0.24), (0, 0.4), near + 0.45)
    if left * right > 0:
        canvas.side(shade(body, 0.8), flank, (0.24, waist), (near, far))
        turn = np.linspace(0, 2 * math.pi, 14)
        for axle in (near + 0.8, far - 0.8):
            for colour, radius in ((_TYRE, 0.33), (_PAVEMENT, 0.17)):
                rim = [turn * 0 + flank, 0.33 + radius * np.sin(turn), axle + radius * np.cos(turn)]
                canvas.polygon(colour, np.transpose(rim))
    canvas.level(shade(body, 1.12), (left, right), waist, (near, far))

    base, roof = (near + 0.35, far - 0.8), (near + 0.85, far - 1.5)
    windows = [(flank, waist, z) for z in base] + [(flank + inward, height, z) for z in roof[::-1]]
    canvas.polygon(shade(_GLASS, 0.8), windows)
    canvas.level(shade(body, 1.12), (left + 0.16, right - 0.16), height, roof)
    for colour, inset in ((body, 0.0), (_GLASS, 0.08)):
        low = [(x, waist + inset / 2, base[0]) for x in (left + inset, right - inset)]
        high = [(x, height - inset, roof[0]) for x in (right - 0.16 - inset, left + 0.16 + inset)]
        canvas.polygon(colour, low + high)

    canvas.front(body, (left, right), (0.24, waist), near)
    canvas.front(shade(body, 0.55), (left, right), (0.24, 0.42), near)
    canvas.front(_WHITE, (car.x - 0.24, car.x + 0.24), (0.47, 0.58), near)
    lamp = (50, 44, 200) if car.x > 0 else (205, 240, 250)
    for x in (left + 0.05, right - 0.39):
        canvas.front(lamp, (x, x + 0.34), (waist - 0.22, waist - 0.08), near)


def _walker(canvas: Canvas, walker: Actor, time: float) -> None:
    x, z, height = walker.x, walker.distance(time), walker.size[1]
    coat, hip, shoulder = _COATS[walker.track % len(_COATS)], 0.48 * height, 0.83 * height
    canvas.level(shade(_PAVEMENT, 0.75), (x - 0.3, x + 0.3), 0, (z - 0.3, z + 0.3))
    for side in (-1, 1):
        swing = side * math.sin(6 * time + walker.track)
        canvas.front(_GLASS, (x + 0.02 * side, x + 0.17 * side), (max(0, 0.12 * swing), hip), z)
        arm = (x + 0.19 * side, x + 0.28 * side)
        canvas.front(shade(coat, 0.8), arm, (hip + 0.06 * swing, shoulder - 0.03), z)
    canvas.front(coat, (x - 0.2, x + 0.2), (hip, shoulder), z)
    canvas.ball(_TYRE, x, height - 0.13, z, 0.125)
    if walker.speed < 0:
        canvas.ball(_SKIN, x, height - 0.17, z, 0.11)
