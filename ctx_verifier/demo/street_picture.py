"""The generated street as a camera sees it: the backdrop, the figures far to near, and noise."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np

from ctx_verifier.arrays import Pixels
from ctx_verifier.demo.street import CAR, SPEED, Actor, in_range
from ctx_verifier.demo.street_backdrop import LEFT_KERB, RIGHT_KERB, backdrop
from ctx_verifier.demo.street_figures import (
    OVERSAMPLING,
    Canvas,
    draw_car,
    draw_lamp,
    draw_tree,
    draw_walker,
)

_SIGHT = 130.0  # metres, up to which trees and lamps are drawn
_LENS_BLUR, _SENSOR_NOISE = 0.5, 2.0  # standard deviations, in pixels and in grey levels
# What stands in rows: how to draw it, its x, and the first one's z and the spacing, in metres.
_ROWS = (
    (draw_tree, LEFT_KERB - 2.6, 0.0, 23.0),
    (draw_tree, RIGHT_KERB + 2.9, 9.0, 19.0),
    (draw_lamp, LEFT_KERB - 0.4, 12.0, 31.0),
    (draw_lamp, RIGHT_KERB + 0.3, 3.0, 31.0),
)


def paint(actors: list[Actor], time: float) -> Pixels:
    """The (height, width, 3) BGR image at that time."""
    flat = backdrop().seen_from(SPEED * time)
    large: Any = cv2.resize(flat, None, None, OVERSAMPLING, OVERSAMPLING, cv2.INTER_NEAREST)
    canvas = Canvas(large)
    things: list[tuple[float, Callable[[], None]]] = [
        (z, partial(draw, canvas, x, z, number))
        for draw, x, first, spacing in _ROWS
        for number, z in _along_street(first, spacing, time)
    ]
    for actor in in_range(actors, time):
        draw_actor = draw_car if actor.kind == CAR else draw_walker
        near_end = actor.distance(time) - actor.size[2] / 2  # a car hides those beside it
        things.append((near_end, partial(draw_actor, canvas, actor, time)))
    for _, draw_thing in sorted(things, key=lambda thing: -thing[0]):
        draw_thing()

    sharp = cv2.resize(canvas.image, flat.shape[1::-1], interpolation=cv2.INTER_AREA)
    rng = np.random.default_rng(round(1000 * time))
    noise = _SENSOR_NOISE * rng.standard_normal((*flat.shape[:2], 1), np.float32)
    return np.clip(cv2.GaussianBlur(sharp, (3, 3), _LENS_BLUR) + noise, 0, 255).astype(np.uint8)


def _along_street(first: float, spacing: float, time: float) -> Iterator[tuple[int, float]]:
    """The number and distance of each of a row of fixed things that is in sight."""
    for number in range(int((SPEED * time + _SIGHT) / spacing)):
        if (z := first + number * spacing - SPEED * time) > 2:
            yield number, z
