"""Plain boxes on the demo's street, which are easy to learn from a few frames."""

from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.demo.street import CAR, FRAMES, IMAGE_CORNER, PEDESTRIAN, label, street_actors
from ctx_verifier.frames import KITTI_CAMERA, KITTI_FPS, Detections, Frame
from ctx_verifier.recordings import Labels, Recording

_SCORE_CUT = {CAR: 0.3, PEDESTRIAN: 0.5}  # the detector's thresholds
_PHANTOMS_PER_FRAME = 0.6  # new ones; each lasts one to three frames
_DUPLICATE_CHANCE = 0.05  # of a second box on an object


class _Box(NamedTuple):
    corners: Floats
    score: float
    kind: str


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
