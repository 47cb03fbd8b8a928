"""What the appearance network learns from: crops of labelled images, and their right answers."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.matching import COVER_IOU
from ctx_verifier.evidence.looks import MIN_CROP_HEIGHT
from ctx_verifier.evidence.network import COVERS, FIT, INSIDE, crops_of
from ctx_verifier.frames import PEOPLE, Detections, canonical_class
from ctx_verifier.geometry import areas, intersections, ious
from ctx_verifier.recordings import DONT_CARE, Labels, Recording

# Classes that are taught as one kind, since a box on any of them must stay, whatever its class.
_FAMILIES = (("car", "van", "truck", "bus", "tram"), PEOPLE)
_UNSPECIFIED = (DONT_CARE, "misc")  # Labels of what may be anything.
# The crops of each image. Decoding it costs as much as learning from about ten.
_DETECTED, _LABELLED, _RANDOM = 18, 14, 6
# Standard deviations of a box's shift, as a share of its size, and of the log of its size.
_SLIGHT_JITTER, _WILD_JITTER = 0.06, 0.35
_COVER_RAMP = 0.2  # The answer goes from no to yes over this span of IoU, as a sharp edge is noise.
_UNLABELLED_SCORE = 0.6  # A box this sure on no label is more often a missed object than a phantom.
# Batches are drawn from a pool of recent crops, as cutting one costs half as much as learning it.
_POOL_SIZE, _USES = 60_000, 3


class Crops(NamedTuple):
    """(n, side, side, 3) pixels, with (n, kinds, 3) answers from 0 to 1 and their weights."""

    pixels: Pixels
    answers: Floats
    weights: Floats


class LabelledSet(NamedTuple):
    """Recordings with images and labels.

    unlabelled: classes that may be in its images without a label.
    """

    recordings: Sequence[Recording]
    unlabelled: Collection[str] = ()

    def classes(self) -> set[str]:
        """The classes of its labels."""
        labels = (each for run in self.recordings for each in run.labelled.values())
        return {canonical_class(name) for each in labels for name in each.classes}


def kinds_of(sets: Sequence[LabelledSet]) -> tuple[tuple[str, ...], ...]:
    """The kinds of object to teach: the families that occur, and each other class by itself."""
    classes = set().union(*(each.classes() for each in sets)) - set(_UNSPECIFIED)
    families = [family for family in _FAMILIES if classes.intersection(family)]
    return (*families, *((name,) for name in sorted(classes.difference(*families))))


def batches(
    sets: Sequence[LabelledSet], side: int, size: int, rng: np.random.Generator
) -> Iterator[Crops]:
    """Endless batches of `size` crops, half of them mirrored."""
    kinds, frames = kinds_of(sets), []
    for each in sets:
        classes, unlabelled = each.classes(), set(map(canonical_class, each.unlabelled))
        complete = np.array([classes & set(kind) and not unlabelled & set(kind) for kind in kinds])
        frames += [
            (run, index, labels, complete.astype(bool))
            for run in each.recordings
            for index, labels in run.labelled.items()
        ]
    pool: deque[tuple[Pixels, Floats, Floats]] = deque(maxlen=_POOL_SIZE)
    uses_left = 0
    if not any(run.images and run.images(index) is not None for run, index, *_ in frames):
        raise InputError("no labelled frame of the network's sequences has an image")
    while True:
        while uses_left < size or len(pool) < _POOL_SIZE // 10:
            run, index, labels, complete = frames[rng.integers(len(frames))]
            if run.images and (image := run.images(index)) is not None:
                boxes, scores = _sample_boxes(image, run.frames[index].detections, labels, rng)
                pixels = _degraded(crops_of(image, boxes, side), rng)
                pool.extend(
                    zip(pixels, *answers(boxes, scores, labels, kinds, complete), strict=True)
                )
                uses_left += _USES * len(boxes)
        uses_left -= size
        drawn = [pool[row] for row in rng.integers(len(pool), size=size).tolist()]
        batch = Crops(*map(np.array, zip(*drawn, strict=True)))
        batch.pixels[::2] = batch.pixels[::2].take(np.arange(side)[::-1], axis=2)
        yield batch


def answers(
    boxes: Floats, scores: Floats, labels: Labels, kinds: Sequence[Sequence[str]], complete: Bools
) -> tuple[Floats, Floats]:
    """(n, kinds, 3) the right answers for some boxes, and their weights.

    complete: (kinds,) whether all objects of a kind are labelled. If not, only a yes is taught.
    """
    names = [canonical_class(name) for name in labels.classes]
    members = np.array([[name in kind for name in names] for kind in kinds], np.float32)
    overlap = ious(boxes, labels.boxes)
    share_inside = intersections(boxes, labels.boxes) / areas(boxes)[:, None]
    fit, inside = ((each[:, None] * members).max(2, initial=0) for each in (overlap, share_inside))

    right = np.empty((*fit.shape, 3), np.float32)
    right[..., COVERS] = np.clip((fit - COVER_IOU) / _COVER_RAMP + 0.5, 0, 1)
    right[..., FIT], right[..., INSIDE] = fit, inside
    unspecified = np.isin(names, _UNSPECIFIED)
    doubtful = ((share_inside > 0.5) | (overlap > COVER_IOU))[:, unspecified].any(axis=1)
    doubtful |= (scores > _UNLABELLED_SCORE) & (share_inside.max(axis=1, initial=0) < 0.5)
    taught = (fit >= COVER_IOU) | (complete & ~doubtful[:, None])
    return right, np.repeat(taught[..., None], 3, axis=2).astype(np.float32)


def _sample_boxes(
    image: Pixels, detections: Detections, labels: Labels, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """(n, 4) boxes near detections, near labels and anywhere, and (n,) their detector's scores."""
    height, width = image.shape[:2]

    def pick(boxes: Floats, allowed: Bools, count: int) -> Ints:
        rows = np.flatnonzero(allowed & (boxes[:, 3] - boxes[:, 1] >= MIN_CROP_HEIGHT))
        # At most three crops of a box, so that an image of one object does not outweigh a street.
        return rng.permutation(np.tile(rows, 3))[:count]

    detected = pick(detections.boxes, np.isfinite(areas(detections.boxes)), _DETECTED)
    visible = ~np.isin([canonical_class(name) for name in labels.classes], _UNSPECIFIED)
    labelled = pick(labels.boxes, visible, _LABELLED)
    tall = np.exp(rng.uniform(np.log(MIN_CROP_HEIGHT), np.log(height), _RANDOM))
    sizes = np.column_stack([tall * np.exp(rng.normal(-0.2, 0.6, _RANDOM)), tall])
    centres = rng.random((_RANDOM, 2)) * (width, height)

    boxes = np.concatenate(
        [
            _jittered(detections.boxes[detected], _SLIGHT_JITTER, rng),
            _jittered(
                labels.boxes[labelled],
                rng.choice([2 * _SLIGHT_JITTER, _WILD_JITTER], (len(labelled), 1)),
                rng,
            ),
            np.hstack([centres - sizes / 2, centres + sizes / 2]),
        ]
    ).clip(0, (width, height) * 2)
    scores = np.zeros(len(boxes))
    scores[: len(detected)] = detections.scores[detected]
    sound = (boxes[:, 2:] - boxes[:, :2] > 2).all(axis=1)
    return boxes[sound], scores[sound]


def _jittered(boxes: Floats, spread: Floats | float, rng: np.random.Generator) -> Floats:
    sizes = boxes[:, 2:] - boxes[:, :2]
    centres = boxes[:, :2] + sizes * (0.5 + spread * rng.standard_normal(sizes.shape))
    sizes = sizes * np.exp(spread * rng.standard_normal(sizes.shape))
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _degraded(crops: Pixels, rng: np.random.Generator) -> Pixels:
    """Crops as a worse camera would show them, where the network should doubt, and not deny."""
    import cv2

    side = crops.shape[1]
    strip: Any = crops.reshape(-1, side, 3)
    if rng.random() < 0.25:
        strip = cv2.GaussianBlur(strip, (0, 0), rng.uniform(0.5, 2.0))
    if rng.random() < 0.12:
        strip = cv2.cvtColor(cv2.cvtColor(strip, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    elif rng.random() < 0.12:
        strip = cv2.cvtColor(strip, cv2.COLOR_BGR2RGB)
    dark = rng.random() < 0.2
    gains = np.exp(rng.normal(0, 0.08, 3)) * (rng.uniform(0.06, 0.5) if dark else 1)
    curve = (np.arange(256)[:, None] / 255) ** np.exp(rng.normal(0, 0.3)) * gains * 255
    strip = cv2.LUT(strip, curve.round().clip(0, 255).astype(np.uint8)[None])
    if rng.random() < (0.6 if dark else 0.1):
        strip = cv2.add(strip, rng.integers(0, rng.integers(2, 12), strip.shape, np.uint8))
    return np.asarray(strip).reshape(crops.shape)
