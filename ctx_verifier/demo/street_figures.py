"""The generated street's cars, people, trees and lamp posts, and the canvas that they go on."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctx_verifier.arrays import Floats, Pixels
from ctx_verifier.demo.street import CAMERA_HEIGHT, FOCAL_LENGTH, NEAREST, Actor, project
from ctx_verifier.demo.street_backdrop import Colour, Span

OVERSAMPLING = 2  # canvas pixels to a side of a camera pixel, for smooth edges
_SUBPIXEL_BITS = 3
_SUN = np.array([0.45, 0.8, -0.4])  # towards it

_BLACK, _GLASS, _METAL, _WHITE = (20, 20, 22), (30, 27, 24), (150, 150, 150), (225, 228, 228)
_PAINTS = [(110, 62, 34), (205, 205, 202), (40, 38, 140), (44, 40, 38), (150, 144, 138)]
_COATS = [(52, 60, 140), (104, 66, 44), (170, 176, 180), (48, 50, 52), (70, 104, 92)]
_TROUSERS = [(84, 58, 42), (34, 32, 32), (96, 112, 126)]
_SKIN, _HAIR, _LEAVES, _BARK = (122, 148, 196), (30, 38, 52), (56, 112, 84), (48, 60, 72)

# A hatchback's outline from rear to front, as shares of its length, height and width.
_STATIONS = np.array([0, 0.015, 0.04, 0.13, 0.18, 0.3, 0.41, 0.43, 0.57, 0.74, 0.88, 0.97, 1])
_TOPS = np.array([0.5, 0.62, 0.68, 0.94, 0.98, 1, 1, 1, 0.97, 0.67, 0.61, 0.54, 0.44])
_WIDTHS = np.array([0.88, 0.95, 0.98, 1, 1, 1, 1, 1, 1, 1, 0.98, 0.92, 0.8])
# Windows, by the station at which a panel starts.
_SIDE_WINDOWS, _SCREENS = [4, 5, 7, 8], [2, 8]


class Canvas:
    """A BGR image of the camera's view, oversampled. Points are (x, y, z), z from the camera."""

    def __init__(self, image: Pixels) -> None:
        self.image = image

    def polygons(self, colours: ArrayLike, points: ArrayLike) -> None:
        """n convex shapes in turn, each through k points: (n, 3) colours and (n, k, 3) points."""
        shapes = np.asarray(points)
        corners = _places(shapes.reshape(-1, 3)).reshape(len(shapes), -1, 2)
        ahead = shapes[..., 2].max(axis=1) > NEAREST
        for colour, shape in zip(np.asarray(colours)[ahead].tolist(), corners[ahead], strict=True):
            cv2.fillConvexPoly(self.image, shape, colour, cv2.LINE_8, _SUBPIXEL_BITS)

    def plate(self, colour: Colour, xs: Span, ys: Span, z: float) -> None:
        """A rectangle with cut corners that faces the camera."""
        cut = min(abs(xs[1] - xs[0]), abs(ys[1] - ys[0])) / 4
        x, y = _ring(8, math.pi / 8).T
        x = np.mean(xs) + np.sign(x) * (abs(xs[1] - xs[0]) / 2 - cut * (abs(x) < 0.5))
        y = np.mean(ys) + np.sign(y) * (abs(ys[1] - ys[0]) / 2 - cut * (abs(y) < 0.5))
        self.polygons([colour], [np.column_stack([x, y, np.full(8, z)])])

    def balls(self, colours: ArrayLike, centres: ArrayLike, radii: ArrayLike) -> None:
        """n spheres in turn."""
        depths = np.asarray(centres)[:, 2]
        sizes = OVERSAMPLING * 2**_SUBPIXEL_BITS * FOCAL_LENGTH * np.asarray(radii)
        sizes = (sizes / np.maximum(depths, NEAREST)).astype(int)
        columns = (each[depths > NEAREST] for each in (_places(centres), sizes, np.array(colours)))
        for place, size, colour in zip(*(each.tolist() for each in columns), strict=True):
            cv2.circle(self.image, tuple(place), size, colour, -1, cv2.LINE_8, _SUBPIXEL_BITS)

    def limb(self, colour: Colour, joints: ArrayLike, radii: ArrayLike) -> None:
        """A round, tapering tube through (n, 3) joints, lit from the right."""
        table = np.column_stack([np.asarray(joints), np.asarray(radii)])
        steps = np.linspace(0, len(table) - 1, 10 * len(table))
        table = np.transpose([np.interp(steps, range(len(table)), each) for each in table.T])
        folds = 1 + 0.07 * np.sin(5 * steps**2)[:, None]
        for light, share in ((0.6, 1.0), (0.9, 0.75), (1.2, 0.4)):
            centres = table[:, :3] + np.outer(table[:, 3], (0.6 * (1 - share), 0, 0))
            self.balls(light * folds * colour, centres, share * table[:, 3])

    def shadow(self, x: float, z: float, width: float, length: float, light: float) -> None:
        """Darken a rounded patch of the ground."""
        ring = _ring(16)
        ring = np.sign(ring) * np.sqrt(abs(ring)) * (width / 2, length / 2) + (x, z)
        corners = _places(np.insert(ring, 1, 0, axis=1)) >> _SUBPIXEL_BITS
        (left, top), (right, bottom) = corners.min(axis=0).clip(0), corners.max(axis=0).clip(0)
        patch = self.image[top:bottom, left:right]
        if patch.size:
            mask = np.zeros(patch.shape[:2], np.uint8)
            cv2.fillConvexPoly(mask, (corners - (left, top)).astype(np.int32), (1,))
            patch[:] = cv2.copyTo(cv2.convertScaleAbs(patch, alpha=light), mask, patch.copy())


def _places(points: ArrayLike) -> NDArray[np.int32]:
    """(n, 2) canvas positions in OpenCV's fixed point."""
    pixels = (project(points) + 0.5) * OVERSAMPLING - 0.5
    return np.asarray(pixels * 2**_SUBPIXEL_BITS, np.int32)


def _ring(count: int, start: float = 0.0) -> Floats:
    """(count, 2) points on the unit circle."""
    angles = start + np.linspace(0, 2 * math.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


@cache
def _car_panels(paint: Colour) -> tuple[Floats, Floats]:
    """(n, 4, 3) the quadrilaterals of a car of unit size, and (n, 3) their colours."""
    belt = np.minimum(0.64, _TOPS - 0.05)
    cabin = np.clip((_TOPS - 0.66) / 0.3, 0, 1)
    # Half a cross-section, from the sill to the middle of the roof.
    xs = [0.94, 0.99, 1, 1, 0.96, 0.9 - 0.13 * cabin, 0.82 - 0.13 * cabin, 0.4, 0]
    ys = [0.14, 0.22, 0.55 * belt, 0.8 * belt, belt, _TOPS - 0.045, _TOPS - 0.015, _TOPS, _TOPS]
    half = np.array(
        [
            np.broadcast_arrays(x * _WIDTHS / 2, y, _STATIONS - 0.5)
            for x, y in zip(xs, ys, strict=True)
        ]
    ).transpose(0, 2, 1)
    panels = np.stack([half[:-1, :-1], half[1:, :-1], half[1:, 1:], half[:-1, 1:]], axis=2)
    colours = np.full((*panels.shape[:2], 3), paint, float)
    colours[0], colours[4, _SIDE_WINDOWS], colours[6:, _SCREENS] = _BLACK, _GLASS, _GLASS
    colours[4, 6] = _BLACK  # the middle pillar
    panels, colours = panels.reshape(-1, 4, 3), colours.reshape(-1, 3)
    mirrored = panels[:, ::-1] * (-1, 1, 1)
    ends = []
    for edge, order in ((half[:, 0], 1), (half[:, -1], -1)):
        other = edge * (-1, 1, 1)
        ends.append(np.stack([other[:-1], other[1:], edge[1:], edge[:-1]], axis=1)[:-1, ::order])
    end_colours = np.array([_BLACK, *[paint] * (len(ends[0]) - 1)])
    return np.vstack([panels, mirrored, *ends]), np.vstack([colours] * 2 + [end_colours] * 2)


def draw_car(canvas: Canvas, car: Actor, time: float) -> None:
    """Cars on the left face the camera."""
    (width, height, length), z = car.size, car.distance(time)
    paint, turn = _PAINTS[car.track % len(_PAINTS)], 1 if car.x > 0 else -1
    canvas.shadow(car.x - 0.25, z + 0.2, width + 0.6, length + 0.5, 0.55)
    canvas.shadow(car.x, z, width + 0.1, length, 0.35)
    facing = -1 if car.x > 0 else 1  # the side that the camera sees
    axles = (z + 0.31 * length, z - 0.31 * length)
    for axle in axles:
        for side in (-1, 1):
            for inset in np.linspace(0.24, 0.02, 6):
                _disc(canvas, _BLACK, car.x + side * (width / 2 - inset), axle, 0.32)

    panels, colours = _car_panels(paint)
    panels = panels * (turn * width, height, turn * length) + (car.x, 0, z)
    normals = np.cross(panels[:, 2] - panels[:, 0], panels[:, 3] - panels[:, 1])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    rays = panels.mean(axis=1) - (0, CAMERA_HEIGHT, 0)
    distances = np.linalg.norm(rays, axis=1)
    slant = -(rays * normals).sum(axis=1) / distances
    # Paint and glass mirror the sky or the road, the more the flatter they are seen.
    upward = rays[:, 1] / distances + 2 * slant * normals[:, 1]
    mirrored = np.outer(np.interp(upward, [-0.2, 0.1, 0.5], [0.2, 0.5, 1]), (250, 232, 215))
    gloss = (0.1 + 0.5 * (1 - slant.clip(0, 1)) ** 3)[:, None]
    lit = colours * (0.55 + 0.6 * (normals @ _SUN).clip(0))[:, None]
    order = np.argsort(-distances)
    order = order[slant[order] > 0]
    canvas.polygons((lit + gloss * (mirrored - lit))[order], panels[order])

    if abs(car.x) > width / 2:
        flank = car.x + facing * width / 2
        for axle in axles:
            for colour, radius in (
                ((8, 8, 8), 0.37),
                (_BLACK, 0.32),
                (_METAL, 0.2),
                (_BLACK, 0.05),
            ):
                _disc(canvas, colour, flank, axle, radius)
    _draw_car_end(canvas, car, z - length / 2, paint)


def _disc(canvas: Canvas, colour: Colour, x: float, z: float, radius: float) -> None:
    """Part of a wheel, seen from the side."""
    ring = (radius * _ring(16) + (0.32, z)).clip((0, -np.inf))
    canvas.polygons([colour], [np.insert(ring, 0, x, axis=1)])


def _draw_car_end(canvas: Canvas, car: Actor, z: float, paint: Colour) -> None:
    """The lamps, number plate and mirrors."""
    x, half, is_rear = car.x, car.size[0] / 2, car.x > 0
    lamp, low = ((28, 24, 150), 0.78) if is_rear else ((205, 205, 200), 0.62)
    canvas.plate(tuple(0.3 * c for c in paint), (x - 0.88 * half, x + 0.88 * half), (0.53, 0.56), z)
    if not is_rear:
        canvas.plate(_BLACK, (x - 0.4, x + 0.4), (0.6, 0.74), z)
    bottom = 0.63 if is_rear else 0.38
    canvas.plate(_WHITE, (x - 0.26, x + 0.26), (bottom, bottom + 0.11), z)
    for letter in x + np.array([-0.2, -0.13, -0.03, 0.04, 0.11, 0.18]):
        canvas.plate(_BLACK, (letter, letter + 0.025), (bottom + 0.03, bottom + 0.08), z)
    for side in (-1, 1):
        outer = x + side * 0.92 * half
        canvas.plate(lamp, (outer, outer - side * 0.32), (low, low + 0.16), z + 0.05)
        canvas.plate(_METAL, (outer - side * 0.1, outer - side * 0.26), (low + 0.04, low + 0.07), z)
        if side * x < half:  # the far mirror is hidden
            mirror = (x + side * 0.95 * half, x + side * (half + 0.13))
            canvas.plate(
                _BLACK, mirror, (0.98, 1.09), z + car.size[2] * (0.66 if is_rear else 0.34)
            )


def draw_walker(canvas: Canvas, walker: Actor, time: float) -> None:
    """One who walks along the street."""
    z, scale = walker.distance(time), walker.size[1] / 1.75
    coat, trousers = _COATS[walker.track % len(_COATS)], _TROUSERS[walker.track % len(_TROUSERS)]

    def limb(colour: Colour, *joints: tuple[float, float, float, float]) -> None:
        """Each joint is x, y, z and a radius."""
        table = scale * np.array(joints)
        canvas.limb(colour, table[:, :3] + (walker.x, 0, z), table[:, 3])

    canvas.shadow(walker.x - 0.35, z + 0.2, 1.1, 0.6, 0.55)
    for side in (-1, 1):
        step = side * math.sin(6 * time + walker.track)
        ankle = (0.09 * side, 0.09 + 0.1 * max(step, 0), 0.3 * step, 0.048)
        limb(_BLACK, ankle, (0.11 * side, ankle[1] - 0.05, ankle[2] - 0.1, 0.05))
        limb(trousers, ankle, (0.1 * side, 0.5, 0.1 * step, 0.065), (0.08 * side, 0.9, 0, 0.095))
        wrist = (0.25 * side, 0.88, -0.22 * step, 0.038)
        limb(_SKIN, wrist, (wrist[0], 0.8, wrist[2], 0.035))
        limb(coat, wrist, (0.235 * side, 1.12, -0.05 * step, 0.048), (0.17 * side, 1.4, 0, 0.06))
    limb(_SKIN, (0, 1.45, 0, 0.05), (0, 1.58, 0, 0.05))
    limb(coat, (0, 1.0, 0, 0.17), (0, 1.14, 0, 0.155), (0, 1.31, 0, 0.18))
    limb(_HAIR, (0, 1.63, 0, 0.08), (0, 1.66, 0, 0.09))
    if walker.speed < 0:
        limb(_SKIN, (0, 1.57, 0, 0.055), (0, 1.63, 0, 0.072))
        for side in (-1, 1):
            limb(_HAIR, (0.02 * side, 1.635, 0, 0.01), (0.045 * side, 1.635, 0, 0.01))


def draw_tree(canvas: Canvas, x: float, z: float, number: int) -> None:
    """Each number has a crown of its own. A far tree has fewer and larger clumps of leaves."""
    rng = np.random.default_rng(number)
    boughs = rng.normal((0, 4.8, 0), (0.75, 0.7, 0.6), (9, 3))
    canvas.plate(_BARK, (x - 0.13, x + 0.13), (0, 4.2), z)
    canvas.plate(tuple(1.5 * c for c in _BARK), (x + 0.03, x + 0.11), (0, 4.2), z)
    count = 1500 if z < 45 else 300
    offsets = rng.normal(0, 0.36, (count, 3))
    light = (0.75 + 0.6 * offsets @ _SUN + rng.normal(0, 0.16, count)).clip(0.2)
    leaves = boughs[rng.integers(len(boughs), size=count)] + offsets + (x, 0, z)
    order = np.argsort(-leaves[:, 2])
    canvas.balls(np.outer(light, _LEAVES)[order], leaves[order], np.full(count, 3.6 / count**0.5))


def draw_lamp(canvas: Canvas, x: float, z: float, number: int) -> None:
    """A lamp post. Every other one has a sign."""
    canvas.plate((96, 98, 98), (x - 0.05, x + 0.05), (0, 6), z)
    canvas.plate((170, 170, 170), (x, x - math.copysign(0.9, x)), (5.9, 6.05), z)
    if number % 2:
        canvas.balls([(40, 40, 190), _WHITE], [(x, 2.6, z)] * 2, [0.3, 0.22])
