"""The generated street's road, house fronts and sky: textures made of noise, in perspective.

The camera moves only along the street, so each pixel always shows the same line along it. One
texture holds all those lines as its rows, and a frame is one look-up in it.
"""

from functools import cache

import cv2
import numpy as np

from ctx_verifier.arrays import Floats, Pixels
from ctx_verifier.demo.street import CAMERA_HEIGHT, CENTRE, FOCAL_LENGTH, HORIZON
from ctx_verifier.frames import KITTI_CAMERA

Colour = tuple[float, ...]  # blue, green, red
Span = tuple[float, float]

# Metres. The street's x runs to the right.
LEFT_KERB, RIGHT_KERB = -7.6, 4.2
_LEFT_WALL, _RIGHT_WALL, _WALL_HEIGHT = -11.6, 8.2, 14.0
_HOUSE_WIDTH, _HOUSES = 12.0, 8  # after so many houses the street repeats
_TEXELS = 24  # to a metre
_BLUR_LEVELS = 9  # copies of the texture, each blurred twice as far along the street as the last

_SKY, _ASPHALT, _PAVEMENT = (232, 190, 150), (104, 104, 106), (142, 150, 156)
_WHITE, _GLASS, _HEDGE = (222, 226, 228), (58, 50, 44), (44, 78, 60)
_WALLS = [(150, 184, 204), (84, 102, 148), (196, 204, 208), (140, 156, 150), (120, 160, 190)]


class _Surface:
    """A texture to paint in metres: `across` the street or up a wall, and `along` the street."""

    def __init__(self, size: float, rng: np.random.Generator) -> None:
        self._rng = rng
        shape = (round(size * _TEXELS), round(_HOUSES * _HOUSE_WIDTH * _TEXELS), 4)
        self.texels = np.zeros(shape, np.float32)  # the last channel is the opacity

    def part(self, across: Span, along: Span = (0, _HOUSES * _HOUSE_WIDTH)) -> Floats:
        top, bottom, left, right = (round(metres * _TEXELS) for metres in (*across, *along))
        return self.texels[top:bottom, left:right]

    def fill(self, colour: Colour, *place: Span, rough: float = 0.0) -> None:
        part = self.part(*place)
        part[:] = (*colour, 255)
        if rough:
            part[..., :3] *= 1 + rough * _noise(part.shape[:2], 3, self._rng)

    def shade(self, light: float, *place: Span) -> None:
        self.part(*place)[..., :3] *= light

    def weather(self) -> None:
        """Stains and grain, at sizes from a pebble to a puddle."""
        for size, depth in ((1, 0.045), (5, 0.03), (20, 0.04), (70, 0.05)):
            self.texels[..., :3] *= 1 + depth * _noise(self.texels.shape[:2], size, self._rng)


def _noise(shape: tuple[int, ...], size: int, rng: np.random.Generator) -> Floats:
    """(*shape, 1) standard noise with blobs of `size` cells."""
    coarse = rng.standard_normal((shape[0] // size + 2, shape[1] // size + 2), np.float32)
    fine = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.asarray(fine, np.float32)[..., None]


def _ground(rng: np.random.Generator) -> Floats:
    """Rows run from the left wall to the right one."""
    width, length = _RIGHT_WALL - _LEFT_WALL, _HOUSES * _HOUSE_WIDTH
    left, right, middle = (x - _LEFT_WALL for x in (LEFT_KERB, RIGHT_KERB, -1.66))
    ground = _Surface(width, rng)
    ground.fill(_PAVEMENT, (0, width))
    for joint in np.arange(0, width, 0.5):
        ground.shade(0.85, (joint, joint + 0.04))
    for joint in np.arange(0, length, 0.75):
        ground.shade(0.85, (0, width), (joint, joint + 0.04))
    ground.fill((176, 180, 182), (left - 0.25, right + 0.25))
    ground.fill((62, 62, 64), (left - 0.08, right + 0.08))
    ground.fill(_ASPHALT, (left, right))
    for x, z in rng.uniform((left, 0), (right - 2, length - 6), (14, 2)):  # repairs
        ground.shade(rng.uniform(0.82, 1.1), (x, x + rng.uniform(0.5, 2)), (z, z + 5))
    for z in np.arange(0, length, 8):
        ground.fill(_WHITE, (middle - 0.06, middle + 0.06), (z, z + 3), rough=0.06)
    ground.weather()
    return ground.texels


def _houses(rng: np.random.Generator, light: float) -> Floats:
    """Rows run up from the ground."""
    wall = _Surface(_WALL_HEIGHT, rng)
    for start in _HOUSE_WIDTH * np.arange(_HOUSES):
        floors, front = int(rng.integers(2, 5)), (start, start + _HOUSE_WIDTH)
        eaves = 2.9 * floors + 0.7
        wall.fill(_WALLS[rng.integers(len(_WALLS))], (0, eaves), front, rough=0.02)
        wall.fill((58, 68, 104), (eaves, eaves + 1.2), front, rough=0.12)
        wall.shade(0.55, (eaves - 0.35, eaves + 0.1), front)
        wall.shade(0.7, (0, 0.6), front)
        wall.shade(0.45, (0, eaves), (start, start + 0.2))  # a drainpipe
        door = int(rng.integers(4))
        for floor, bay in np.ndindex(floors, 4):
            sill, z = 2.9 * floor + 1.2, start + 1.0 + 2.8 * bay
            if (floor, bay) == (0, door):
                wall.fill((40, 54, 78), (0.1, 2.5), (z, z + 1.3), rough=0.08)
                continue
            wall.shade(0.5, (sill - 0.2, sill), (z - 0.15, z + 1.55))
            wall.fill(_WHITE, (sill - 0.08, sill + 1.5), (z - 0.1, z + 1.5))
            glass = tuple(rng.uniform(0.7, 2.2) * np.array(_GLASS))
            for pane in (z, z + 0.75):
                wall.fill(glass, (sill, sill + 1.4), (pane, pane + 0.65), rough=0.15)
        if rng.random() < 0.5:
            z = start + rng.uniform(0, 5)
            wall.fill(_HEDGE, (0, rng.uniform(0.9, 1.5)), (z, z + 6), rough=0.35)
    wall.weather()
    wall.shade(light, (0, _WALL_HEIGHT))
    return wall.texels


class Backdrop:
    """All of the street that is flat."""

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        left, ground, right = _houses(rng, 1.0), _ground(rng), _houses(rng, 0.72)
        texture = np.vstack([left[::-1], ground, right]).clip(0, 255).astype(np.uint8)
        blurred = [cv2.blur(texture, (2**level, 1)) for level in range(_BLUR_LEVELS)]
        self._texture = np.vstack(blurred)

        # Each pixel's ray, as metres to the right and down for a metre ahead.
        rows, columns = np.indices((KITTI_CAMERA.height, KITTI_CAMERA.width)) + 0.01
        across, down = (columns - CENTRE) / FOCAL_LENGTH, (rows - HORIZON) / FOCAL_LENGTH
        to_wall = np.where(across < 0, _LEFT_WALL, _RIGHT_WALL) / across
        depth = np.minimum(to_wall, np.where(down > 0, CAMERA_HEIGHT / down, np.inf))
        height = np.minimum(CAMERA_HEIGHT - down * depth, _WALL_HEIGHT - 0.1)
        line = _WALL_HEIGHT + across * depth - _LEFT_WALL + np.sign(across) * height
        texels_in_a_pixel = _TEXELS * np.hypot(*np.gradient(depth))
        level = np.log2(np.maximum(texels_in_a_pixel, 1)).round().clip(0, _BLUR_LEVELS - 1)
        self._rows = (line * _TEXELS + level * len(texture)).astype(np.float32)
        self._columns = (depth * _TEXELS % texture.shape[1]).astype(np.float32)

        clouds = sum(_noise(depth.shape, size, rng) * size / 400 for size in (8, 25, 80))
        white = np.clip(clouds + rows[..., None] / HORIZON, 0, 1)
        self._sky = (_SKY + white * np.subtract((244, 240, 238), _SKY)).astype(np.uint8)

    def seen_from(self, travelled: float) -> Pixels:
        """The BGR image, so many metres down the street."""
        columns = (self._columns + travelled * _TEXELS) % self._texture.shape[1]
        seen = cv2.remap(
            self._texture, columns, self._rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
        )
        clear = cv2.merge([255 - seen[..., 3]] * 3)
        sky = cv2.multiply(self._sky, clear, scale=1 / 255)
        return np.asarray(cv2.add(cv2.cvtColor(seen, cv2.COLOR_BGRA2BGR), sky))


@cache
def backdrop() -> Backdrop:
    """The one backdrop, which takes a moment to make."""
    return Backdrop()
