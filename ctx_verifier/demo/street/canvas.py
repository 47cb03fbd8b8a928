"""Flat shapes in space, painted in perspective. What is painted last is in front."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ctx_verifier.demo.street.world import FOCAL_LENGTH, NEAREST, project
from ctx_verifier.formats.overlay import Pixels

Colour = tuple[float, ...]
Span = tuple[float, float]

HAZE = (236, 226, 214)
_SUBPIXEL_BITS = 4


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
    fog = min(1.0, max(0.0, float(distance)) / 170)
    return tuple(own + fog * (haze - own) for own, haze in zip(colour, HAZE, strict=True))
