"""Each protocol's figures. `kitti` and `coco` follow their benchmarks' own evaluators."""

from __future__ import annotations

import contextlib
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.evaluation.matching import objects
from ctx_verifier.evaluation.metrics import Figures, LabelledFrame, of_class, rank
from ctx_verifier.frames import Detections, canonical_class
from ctx_verifier.geometry import areas, intersections, ious
from ctx_verifier.recordings import Labels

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


def score(
    images: Sequence[LabelledFrame], classes: Sequence[str], protocol: str
) -> dict[str, Figures]:
    """One protocol's figures for the given canonical classes."""
    if not images or not classes:
        return {}
    if protocol == "kitti":
        return kitti_figures(images, classes)
    if protocol == "coco":
        return coco_figures(images, classes)
    return {name: ranking.figures() for name, ranking in rank(images, classes, protocol).items()}


def kitti_figures(images: Sequence[LabelledFrame], classes: Sequence[str]) -> dict[str, Figures]:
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


def _objects(images: Sequence[LabelledFrame], name: str, least_iou: float) -> Iterator[_Object]:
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


def _in_dont_care(image: LabelledFrame, least_share: float) -> Bools:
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


def coco_figures(images: Sequence[LabelledFrame], classes: Sequence[str]) -> dict[str, Figures]:
    """Each labelled class's AP over IoU 0.5 to 0.95, AP50 and AP75, in percent."""
    # Imported here, as only this protocol needs it and a ROS install may lack it.
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    categories = {name: number for number, name in enumerate(classes)}
    found, truth = COCO(), COCO()
    # pycocotools reports its progress on standard output, which belongs to the result.
    with contextlib.redirect_stdout(io.StringIO()):
        for data, side in ((found, 0), (truth, 1)):
            entries = (
                {**entry, "image_id": number}
                for number, image in enumerate(images)
                for entry in _entries(image[side], categories)
            )
            data.dataset = {
                "images": [{"id": number} for number in range(len(images))],
                "categories": [{"id": number} for number in categories.values()],
                # pycocotools takes an id of 0 for "not matched".
                "annotations": [{**entry, "id": number} for number, entry in enumerate(entries, 1)],
            }
            data.createIndex()
        scorer = COCOeval(truth, found, "bbox")
        scorer.params.areaRng, scorer.params.maxDets = scorer.params.areaRng[:1], [100]
        scorer.evaluate()
        scorer.accumulate()
    by_iou = 100 * scorer.eval["precision"][..., 0, 0].mean(axis=1).T
    return {
        name: {"ap": float(ap.mean()), "ap50": float(ap[0]), "ap75": float(ap[5])}
        for name, ap in zip(classes, by_iou, strict=True)
        if ap[0] >= 0
    }


def _entries(boxes: Detections | Labels, categories: dict[str, int]) -> Iterator[dict[str, Any]]:
    key, values = ("iscrowd", boxes.crowd) if isinstance(boxes, Labels) else ("score", boxes.scores)
    for name, (x1, y1, x2, y2), value in zip(
        map(canonical_class, boxes.classes), boxes.boxes.tolist(), values.tolist(), strict=True
    ):
        if name in categories:
            box, area = [x1, y1, x2 - x1, y2 - y1], (x2 - x1) * (y2 - y1)
            yield {"category_id": categories[name], "bbox": box, "area": area, key: value}
