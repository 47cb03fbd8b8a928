"""The KITTI object benchmark's 2D AP: easy, moderate and hard, at 11 and 40 recall points."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.evaluation.matching import objects
from ctx_verifier.evaluation.rankings import Figures, Image, of_class
from ctx_verifier.frames import canonical_class
from ctx_verifier.geometry import areas, intersections, ious

# The least height in pixels, and the most occlusion and truncation, of an object that counts.
DIFFICULTIES = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
_NEIGHBOURS = {"car": "van", "pedestrian": "person_sitting"}
_STEPS = 40


class _Object(NamedTuple):
    """A labelled object that may take a box, and the IoU of each box that is close enough."""

    own: bool
    height: float
    occlusion: float
    truncation: float
    overlaps: dict[int, float]


class _Contest(NamedTuple):
    """Whether an object counts at one difficulty, and the boxes that it may take."""

    counts: bool
    overlaps: dict[int, float]


def kitti_figures(images: Sequence[Image], classes: Sequence[str]) -> dict[str, Figures]:
    """Each labelled class's AP in percent, as `ap11_easy` ... `ap40_hard`."""
    boxes = np.concatenate([detections.boxes for detections, _ in images])
    scores = np.concatenate([detections.scores for detections, _ in images])
    names = [name for detections, _ in images for name in detections.classes]
    heights = np.abs(boxes[:, 3] - boxes[:, 1])
    results = {}
    for name in classes:
        least_iou = 0.7 if name == "car" else 0.5
        found = list(_objects(images, name, least_iou))
        if not any(item.own for item in found):
            continue
        own = of_class(names, name)
        excused = np.concatenate([_in_dont_care(image, least_iou) for image in images])
        figures: dict[int, Figures] = defaultdict(dict)
        for level, (height, occlusion, truncation) in DIFFICULTIES.items():
            # A box that is too small never scores, but it can take an object, whatever its class.
            small = heights < height
            playing = (own | small).tolist()
            contests = [
                _Contest(
                    item.own
                    and item.height > height
                    and item.occlusion <= occlusion
                    and item.truncation <= truncation,
                    {box: iou for box, iou in item.overlaps.items() if playing[box]},
                )
                for item in found
            ]
            precision = _precisions(contests, scores, own & ~small, excused)
            figures[11][f"ap11_{level}"] = 100 * float(precision[::4].mean())
            figures[40][f"ap40_{level}"] = 100 * float(precision[1:].mean())
        results[name] = figures[11] | figures[40]
    return results


def _objects(images: Sequence[Image], name: str, least_iou: float) -> Iterator[_Object]:
    first_box = 0
    for detections, labels in images:
        kinds = map(canonical_class, labels.classes)
        rows = [row for row, kind in enumerate(kinds) if kind in (name, _NEIGHBOURS.get(name))]
        overlaps = ious(labels.boxes[rows], detections.boxes).tolist() if rows else []
        for row, overlap in zip(rows, overlaps, strict=True):
            yield _Object(
                canonical_class(labels.classes[row]) == name and not labels.crowd[row],
                labels.boxes[row, 3] - labels.boxes[row, 1],
                labels.occlusion[row],
                labels.truncation[row],
                {first_box + box: iou for box, iou in enumerate(overlap) if iou > least_iou},
            )
        first_box += len(detections)


def _in_dont_care(image: Image, least_share: float) -> Bools:
    detections, labels = image
    inside = intersections(detections.boxes, labels.boxes[~objects(labels)])
    excused: Bools = inside.max(axis=1, initial=0) > least_share * areas(detections.boxes)
    return excused


def _precisions(contests: list[_Contest], scores: Floats, valid: Bools, excused: Bools) -> Floats:
    """(41,) the precision envelope at the score cuts that step through recall."""
    cuts = _cuts(contests, scores, valid)
    bits = 1 << np.arange(len(cuts), dtype=np.int64)
    # Each cut is matched on its own; bit k of a mask stands for cut k, so all are done at once.
    free = ((scores[:, None] >= cuts) @ bits).tolist()
    hits = []
    for counts, overlaps in contests:
        wanting = -1
        for box in sorted(overlaps, key=lambda box: -overlaps[box] if valid[box] else 0):
            taken = wanting & free[box]
            wanting, free[box] = wanting ^ taken, free[box] ^ taken
            if counts and valid[box]:
                hits.append(taken)
    true, false = (
        np.count_nonzero(np.array(masks, dtype=np.int64)[:, None] & bits, axis=0)
        for masks in (hits, np.array(free)[valid & ~excused])
    )
    precision = np.zeros(_STEPS + 1)
    precision[: len(cuts)] = true / np.maximum(true + false, 1)
    return np.maximum.accumulate(precision[::-1])[::-1]


def _cuts(contests: list[_Contest], scores: Floats, valid: Bools) -> Floats:
    """The scores at which recall comes nearest to 0, 1/40, 2/40..."""
    taken, hits = set(), []
    for counts, overlaps in contests:
        if free := [box for box in overlaps if box not in taken]:
            best = max(free, key=scores.__getitem__)
            taken.add(best)
            if counts and valid[best]:
                hits.append(scores[best])
    total = sum(contest.counts for contest in contests)
    cuts, target = [], 0.0
    for found, score in enumerate(sorted(hits, reverse=True), start=1):
        next_is_nearer = (found + 1) / total - target < target - found / total
        if found == len(hits) or not next_is_nearer:
            cuts.append(score)
            target += 1 / _STEPS
    return np.array(cuts)
