"""What a small detector would report on the generated street, drawn from a real one's statistics.

The numbers describe YOLOX-Nano, cut at a score of 0.1, on KITTI drives that are not held out from
the bundled model: 5,028 stills, and for what changes over time 453 frames of video. The one
exception is _FLOATING_PER_FRAME. None was set by what the verifier makes of it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from ctx_verifier.arrays import Floats
from ctx_verifier.demo.street import (
    CAR,
    FRAMES,
    IMAGE_CORNER,
    PEDESTRIAN,
    label,
    street_actors,
)
from ctx_verifier.frames import KITTI_CAMERA, KITTI_FPS, Detections, Frame
from ctx_verifier.recordings import Labels, Recording

_MIN_SCORE, _MAX_SCORE = 0.1, 0.95
# A distribution is given by its values at these quantiles.
_QUANTILES = (0, 0.25, 0.5, 0.75, 0.9, 0.97, 1)
_FALSE_SCORES = (0.1, 0.13, 0.18, 0.29, 0.45, 0.6, 0.86)  # much the same for each kind and class
_SCORE_NOISE = 0.8  # the standard deviation of a true box's log odds
_PERSISTENCE = 0.6  # the correlation of a box's errors, and of its score, from frame to frame
_SURVIVAL = 0.2  # the chance that a false box is there in the next frame too
# Boxes above the horizon. The real detector gives 0.03 a frame, too few to see in ten seconds.
_FLOATING_PER_FRAME = {CAR: 0.56, PEDESTRIAN: 0.24}


class _Extra(NamedTuple):
    """A kind of false box on an object: how many an object has, and where they lie.

    mean, spread: of the centre's shift in object sizes, and of the log of the size's ratio.
    """

    per_object: float
    mean: tuple[float, float, float, float]
    spread: tuple[float, float, float, float]


class _Statistics(NamedTuple):
    """One class's.

    log_odds: of a true box's share of _MAX_SCORE, as weights of 1, log(height / 50 px),
        occlusion and truncation.
    missed: the share of objects without a box, at each level of occlusion.
    looseness: the standard deviation of a true box's edges in object sizes, at the same levels.
    bottoms, heights, aspects: of phantoms, at the _QUANTILES.
    """

    log_odds: tuple[float, float, float, float]
    missed: tuple[float, float, float]
    looseness: tuple[float, float, float]
    duplicates: _Extra
    parts: _Extra
    phantoms_per_frame: float
    bottoms: tuple[float, ...]
    heights: tuple[float, ...]
    aspects: tuple[float, ...]


_CLASSES = {
    CAR: _Statistics(
        log_odds=(1.46, 1.14, -0.56, -1.12),
        missed=(0.01, 0.06, 0.26),
        looseness=(0.05, 0.07, 0.13),
        duplicates=_Extra(0.086, (0, -0.01, -0.53, -0.12), (0.23, 0.13, 0.33, 0.24)),
        parts=_Extra(0.162, (0.02, -0.09, -1.16, -0.66), (0.33, 0.19, 0.43, 0.48)),
        phantoms_per_frame=0.32,
        bottoms=(173, 202, 213, 234, 281, 375, 375),
        heights=(25, 28, 32, 43, 60, 123, 373),
        aspects=(0.18, 0.84, 1.2, 1.66, 2.33, 4.01, 12.9),
    ),
    PEDESTRIAN: _Statistics(
        log_odds=(0.01, 1.57, -0.43, -1.21),
        missed=(0.08, 0.27, 0.66),
        looseness=(0.08, 0.12, 0.17),
        duplicates=_Extra(0.088, (0.01, 0, -0.26, -0.21), (0.26, 0.12, 0.32, 0.23)),
        parts=_Extra(0.538, (0.01, -0.14, -1.48, -0.93), (0.3, 0.19, 0.72, 0.54)),
        phantoms_per_frame=0.89,
        bottoms=(173, 218, 248, 274, 278, 289, 375),
        heights=(25, 39, 49, 56, 80, 102, 267),
        aspects=(0.14, 0.39, 0.44, 0.51, 0.6, 0.74, 1.42),
    ),
}


class _Box(NamedTuple):
    corners: Floats
    score: float
    kind: str


def detected_street(seed: int = 0, frames: int = FRAMES) -> Recording:
    """The labelled drive of `street_actors(seed, frames)`, with the detector's boxes."""
    rng, actors = np.random.default_rng([seed, 2]), street_actors(seed, frames)
    labels = [label(actors, index / KITTI_FPS) for index in range(frames)]
    # For each frame and actor: the errors of its four edges, of its score, and its luck.
    errors = _drifting((frames, len(actors), 6), rng)
    reports = [list(_sightings(*each)) for each in zip(labels, errors, strict=True)]
    for first, objects in enumerate(labels):
        for kind, corners in (*_on_objects(objects, rng), *_phantoms(rng)):
            life = rng.geometric(1 - _SURVIVAL)
            for report, error in zip(reports[first:], _drifting((life, 5), rng), strict=False):
                score = float(np.interp(ndtr(error[4]), _QUANTILES, _FALSE_SCORES))
                loosened = _loosened(corners, _CLASSES[kind].looseness[0] * error[:4])
                report.append(_Box(loosened, score, kind))
    return Recording(
        f"generated-{seed}",
        [Frame(_published(each), KITTI_CAMERA, i / KITTI_FPS) for i, each in enumerate(reports)],
        labels,
        [str(index) for index in range(frames)],
    )


def _drifting(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Standard noise that persists along its first axis."""
    noise = rng.standard_normal(shape)
    for step in range(1, len(noise)):
        noise[step] = _PERSISTENCE * noise[step - 1] + (1 - _PERSISTENCE**2) ** 0.5 * noise[step]
    return noise


def _sightings(objects: Labels, errors: Floats) -> Iterator[_Box]:
    """The true boxes. Small and hidden objects score lower, and are missed more often."""
    for row, (box, kind) in enumerate(zip(objects.boxes, objects.classes, strict=True)):
        usual, level = _CLASSES[kind], min(int(objects.occlusion[row]), 2)
        *edges, score_error, luck = errors[objects.tracks[row]]
        if ndtr(luck) > usual.missed[level]:
            terms = (1, np.log((box[3] - box[1]) / 50), level, objects.truncation[row])
            score = _MAX_SCORE * expit(np.dot(usual.log_odds, terms) + _SCORE_NOISE * score_error)
            yield _Box(_loosened(box, usual.looseness[level] * np.array(edges)), score, kind)


def _on_objects(objects: Labels, rng: np.random.Generator) -> Iterator[tuple[str, Floats]]:
    """The duplicates and parts that start in a frame."""
    for box, kind in zip(objects.boxes, objects.classes, strict=True):
        for extra in (_CLASSES[kind].duplicates, _CLASSES[kind].parts):
            if rng.random() < extra.per_object * (1 - _SURVIVAL):
                shift, log_ratio = rng.normal(extra.mean, extra.spread).reshape(2, 2)
                size = box[2:] - box[:2]
                centre, half = box[:2] + size * (0.5 + shift), size * np.exp(log_ratio) / 2
                yield kind, np.concatenate([centre - half, centre + half])


def _phantoms(rng: np.random.Generator) -> Iterator[tuple[str, Floats]]:
    """The boxes that start in a frame at random places: on the ground, and floating above it."""
    for kind, usual in _CLASSES.items():
        rates = np.array([usual.phantoms_per_frame, _FLOATING_PER_FRAME[kind]])
        for floats in np.repeat([False, True], rng.poisson(rates * (1 - _SURVIVAL))):
            bottom, height, aspect = (
                float(np.interp(rng.random(), _QUANTILES, values))
                for values in (usual.bottoms, usual.heights, usual.aspects)
            )
            if floats:
                height = rng.uniform(35, 95)
                bottom = rng.uniform(height + 20, 160)
            x, half = rng.uniform(0, KITTI_CAMERA.width), aspect * height / 2
            yield kind, np.array([x - half, bottom - height, x + half, bottom])


def _loosened(box: Floats, errors: Floats) -> Floats:
    return np.clip(box + errors * np.tile(box[2:] - box[:2], 2), 0, IMAGE_CORNER)


def _published(report: list[_Box]) -> Detections:
    """The boxes that have an area and pass the cut, best first, rounded as in a results file."""
    boxes = [
        box
        for box in sorted(report, key=lambda box: -box.score)
        if box.score >= _MIN_SCORE and (box.corners[2:] - box.corners[:2]).min() >= 1
    ]
    return Detections(
        np.round([box.corners for box in boxes], 2),
        np.round([box.score for box in boxes], 6),
        [box.kind for box in boxes],
    )
