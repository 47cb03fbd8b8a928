"""A generated drive down a street: its cars and people, and their labels.

It shows the verifier at work and proves nothing about it. The camera is KITTI's. Positions are in
metres: x to the right, y up from the road, z along the street.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ctx_verifier.arrays import Floats
from ctx_verifier.frames import KITTI_CAMERA, KITTI_FPS
from ctx_verifier.geometry import areas, intersections
from ctx_verifier.recordings import Labels

CAR, PEDESTRIAN = "Car", "Pedestrian"
FOCAL_LENGTH, CENTRE, HORIZON = 721.0, 610.0, 173.0  # pixels
CAMERA_HEIGHT = 1.65
SPEED = 6.0  # the camera's, in metres a second
NEAREST, FARTHEST = 0.5, 70.0  # the distances between which an actor is in view
IMAGE_CORNER = np.array([KITTI_CAMERA.width - 1, KITTI_CAMERA.height - 1] * 2)

FRAMES = 100


@dataclass(frozen=True)
class Actor:
    """A car or a person: where it starts, its width, height and length, and its speed along z."""

    track: int
    kind: str
    x: float
    z: float
    size: tuple[float, float, float]
    speed: float

    def distance(self, time: float) -> float:
        """How far ahead of the camera its middle is."""
        return self.z + (self.speed - SPEED) * time

    def box(self, time: float) -> Floats:
        """Its corners in the image, which they may leave."""
        width, height, length = self.size
        x, y, z = np.meshgrid([-width / 2, width / 2], [0, height], [-length / 2, length / 2])
        pixels = project(np.stack([x + self.x, y, z + self.distance(time)], axis=-1).reshape(-1, 3))
        return np.concatenate([pixels.min(axis=0), pixels.max(axis=0)])


def project(points: ArrayLike) -> Floats:
    """(n, 2) pixels of (n, 3) points, with z measured from the camera."""
    x, y, z = np.asarray(points, dtype=np.float64).T
    zoom = FOCAL_LENGTH / np.maximum(z, NEAREST)
    return np.stack([CENTRE + x * zoom, HORIZON + (CAMERA_HEIGHT - y) * zoom], axis=1)


def populate(rng: np.random.Generator, seconds: float) -> list[Actor]:
    """A car to follow, and enough oncoming cars, parked cars and walkers for that long."""
    actors = [Actor(0, CAR, 0.1, 19.0, (1.75, 1.5, 4.2), SPEED)]
    rows = [  # kind, x, speed, least and greatest gap
        (CAR, -3.3, -7.0, 28, 55),
        (CAR, 3.1, 0.0, 10, 28),
        (CAR, -6.4, 0.0, 12, 30),
        (PEDESTRIAN, 5.0, 1.3, 14, 34),
        (PEDESTRIAN, 6.1, -1.3, 25, 55),
        (PEDESTRIAN, -8.8, -1.2, 20, 45),
    ]
    for kind, x, speed, least, greatest in rows:
        z = rng.uniform(8, greatest)
        while z < FARTHEST + (SPEED - speed) * seconds:
            usual = (1.7, 1.52, 4.1) if kind == CAR else (0.56, 1.75, 0.4)
            width, height, length = usual * rng.uniform(0.94, 1.06, 3)
            place = x + rng.uniform(-0.15, 0.15)
            actors.append(Actor(len(actors), kind, place, z, (width, height, length), speed))
            z += rng.uniform(least, greatest)
    return actors


def in_range(actors: list[Actor], time: float) -> list[Actor]:
    """The actors ahead of the camera, nearest first."""
    ahead = [actor for actor in actors if NEAREST < actor.distance(time) < FARTHEST]
    return sorted(ahead, key=lambda actor: actor.distance(time))


def label(actors: list[Actor], time: float) -> Labels:
    """What is in view, with KITTI's levels of occlusion and truncation."""
    ahead = in_range(actors, time)
    whole = np.reshape([actor.box(time) for actor in ahead], (-1, 4))
    boxes = np.clip(whole, 0, IMAGE_CORNER)
    outside = 1 - areas(boxes) / areas(whole)
    behind_nearer = np.tril(intersections(boxes, boxes), -1).sum(axis=1)
    hidden = behind_nearer / np.maximum(areas(boxes), 1)
    seen = np.flatnonzero((outside < 0.9) & (hidden < 0.9))
    return Labels(
        boxes[seen],
        [ahead[row].kind for row in seen],
        occlusion=np.digitize(hidden[seen], [0.1, 0.45, 0.7]),
        truncation=np.digitize(outside[seen], [0.02, 0.5]) / 2,
        tracks=[ahead[row].track for row in seen],
    )


def street_actors(seed: int = 0, frames: int = FRAMES) -> list[Actor]:
    """The cars and people of a drive of so many frames."""
    return populate(np.random.default_rng(seed), frames / KITTI_FPS)
