"""A generated drive down a street: its cars and people, their labels, and plain boxes on them.

It shows the verifier at work and proves nothing about it. The camera is KITTI's. Positions are in
metres: x to the right, y up from the road, z along the street. The plain boxes are easy to learn
from a few frames, as tests need. The demo plays the lifelike ones of `street_detector`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctx_verifier.arrays import Floats
from ctx_verifier.frames import KITTI_CAMERA, KITTI_FPS, Detections, Frame
from ctx_verifier.geometry import areas, intersections
from ctx_verifier.recordings import Labels, Recording

CAR, PEDESTRIAN = "Car", "Pedestrian"
FOCAL_LENGTH, CENTRE, HORIZON = 721.0, 610.0, 173.0  # pixels
CAMERA_HEIGHT = 1.65
SPEED = 6.0  # the camera's, in metres a second
NEAREST, FARTHEST = 0.5, 70.0  # the distances between which an actor is in view
IMAGE_CORNER = np.array([KITTI_CAMERA.width - 1, KITTI_CAMERA.height - 1] * 2)

FRAMES = 100
_SCORE_CUT = {CAR: 0.3, PEDESTRIAN: 0.5}  # the detector's thresholds
_PHANTOMS_PER_FRAME = 0.6  # new ones; each lasts one to three frames
_DUPLICATE_CHANCE = 0.05  # of a second box on an object


class _Box(NamedTuple):
    corners: Floats
    score: float
    kind: str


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
    """The cars and people of `street_recording(seed, frames)`."""
    return populate(np.random.default_rng(seed), frames / KITTI_FPS)


def street_recording(seed: int = 0, frames: int = FRAMES) -> Recording:
    """A labelled drive with loose boxes, misses, duplicates and flickering phantoms."""
    rng = np.random.default_rng([seed, 1])
    actors = street_actors(seed, frames)
    labels = [label(actors, index / KITTI_FPS) for index in range(frames)]
    reports = [_sightings(objects, rng) for objects in labels]
    for first in rng.integers(frames, size=round(_PHANTOMS_PER_FRAME * frames)):
        box, score, kind = _phantom(rng)
        for report in reports[first : first + rng.integers(1, 4)]:
            report.append(_Box(_jittered(box, 0.05, rng), score + rng.normal(0, 0.03), kind))
    return Recording(
        f"generated-{seed}",
        [
            Frame(_thresholded(report), KITTI_CAMERA, i / KITTI_FPS)
            for i, report in enumerate(reports)
        ],
        labels,
        [str(index) for index in range(frames)],
    )


def _sightings(objects: Labels, rng: np.random.Generator) -> list[_Box]:
    """Boxes on real objects. Small and hidden ones score lower, and are missed more often."""
    heights = objects.boxes[:, 3] - objects.boxes[:, 1]
    ease = np.minimum(1 + heights / 32, 2.7) - 0.45 * objects.occlusion - objects.truncation
    scores = 1 / (1 + np.exp(-rng.normal(ease, 0.35)))
    seen = rng.random(len(objects)) < ease - 0.6
    found: list[_Box] = []
    for row in np.flatnonzero(seen):
        box, kind = objects.boxes[row], objects.classes[row]
        found.append(_Box(_jittered(box, 0.015, rng), scores[row], kind))
        if rng.random() < _DUPLICATE_CHANCE:
            found.append(_Box(_jittered(box, 0.1, rng), _low_score(kind, rng), kind))
    return found


def _phantom(rng: np.random.Generator) -> _Box:
    """A box where nothing is: off the ground, or too small for a place so near."""
    kind = CAR if rng.random() < 0.7 else PEDESTRIAN
    if rng.random() < 0.6:
        height = rng.uniform(35, 95)
        bottom = rng.uniform(height + 20, 160)
    else:
        height, bottom = rng.uniform(28, 50), rng.uniform(300, 370)
    width = height * (rng.uniform(1.0, 2.2) if kind == CAR else rng.uniform(0.35, 0.55))
    left = rng.uniform(0, KITTI_CAMERA.width - width)
    corners = np.array([left, bottom - height, left + width, bottom])
    return _Box(corners, _low_score(kind, rng), kind)


def _low_score(kind: str, rng: np.random.Generator) -> float:
    return _SCORE_CUT[kind] + (0.85 - _SCORE_CUT[kind]) * rng.beta(1.3, 3)


def _jittered(box: Floats, spread: float, rng: np.random.Generator) -> Floats:
    size = np.tile(box[2:] - box[:2], 2)
    return np.clip(box + size * rng.normal(0, spread, 4), 0, IMAGE_CORNER)


def _thresholded(report: list[_Box]) -> Detections:
    """The boxes above the detector's threshold, best first, rounded as in a results file."""
    sure = [box for box in report if box.score >= _SCORE_CUT[box.kind]]
    sure.sort(key=lambda box: -box.score)
    return Detections(
        np.round([box.corners for box in sure], 2),
        np.round([box.score for box in sure], 6),
        [box.kind for box in sure],
    )
