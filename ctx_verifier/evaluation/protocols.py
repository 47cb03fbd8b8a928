"""Each protocol's figures. `kitti` and `coco` follow their benchmarks' own evaluators."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.evaluation.matching import in_dont_care
from ctx_verifier.evaluation.metrics import Figures, LabelledFrame, of_class, rank
from ctx_verifier.frames import Detections, canonical_class
from ctx_verifier.geometry import ious
from ctx_verifier.recordings import Labels


class Difficulty(NamedTuple):
    """The objects that count at one of KITTI's levels. The height is in pixels."""

    min_height: float
    max_occlusion: int
    max_truncation: float


DIFFICULTIES = {
    "easy": Difficulty(40, 0, 0.15),
    "moderate": Difficulty(25, 1, 0.3),
    "hard": Difficulty(25, 2, 0.5),
}
_NEIGHBOUR_CLASS = {"car": "van", "pedestrian": "person_sitting"}  # A box on one is ignored.
_RECALL_STEPS = 40  # KITTI samples precision at recall 0, 1/40, ... 1; its 11 points are every 4th.


class _KittiLabel(NamedTuple):
    """A label of the class being scored (`scored_class`), or of its neighbour class.

    overlaps: the IoU of each box that is close enough, by its index among all frames' boxes.
    """

    scored_class: bool
    height: float
    occlusion: float
    truncation: float
    overlaps: dict[int, float]

    def counts_at(self, level: Difficulty) -> bool:
        return (
            self.scored_class
            and self.height > level.min_height
            and self.occlusion <= level.max_occlusion
            and self.truncation <= level.max_truncation
        )


class _Candidates(NamedTuple):
    """Whether a label counts at one difficulty, and the IoU of each box that it may match."""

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
        min_iou = 0.7 if name == "car" else 0.5
        labels = list(_kitti_labels(images, name, min_iou))
        if not any(label.scored_class for label in labels):
            continue
        in_class = of_class(names, name)
        ignored = np.concatenate([in_dont_care(*image, share=min_iou) for image in images])
        ap11, ap40 = {}, {}
        for level, difficulty in DIFFICULTIES.items():
            # A box that is too small is never scored, but can use up a label, whatever its class.
            small = heights < difficulty.min_height
            may_match = (in_class | small).tolist()
            candidates = [
                _Candidates(
                    label.counts_at(difficulty),
                    {box: iou for box, iou in label.overlaps.items() if may_match[box]},
                )
                for label in labels
            ]
            precision = _precisions(candidates, scores, in_class & ~small, ignored)
            ap11[f"ap11_{level}"] = 100 * float(precision[::4].mean())
            ap40[f"ap40_{level}"] = 100 * float(precision[1:].mean())
        results[name] = ap11 | ap40
    return results


def _kitti_labels(
    images: Sequence[LabelledFrame], name: str, min_iou: float
) -> Iterator[_KittiLabel]:
    wanted = (name, _NEIGHBOUR_CLASS.get(name))
    first_box = 0
    for detections, labels in images:
        kinds = map(canonical_class, labels.classes)
        rows = [row for row, kind in enumerate(kinds) if kind in wanted]
        overlaps = ious(labels.boxes[rows], detections.boxes).tolist() if rows else []
        for row, overlap in zip(rows, overlaps, strict=True):
            yield _KittiLabel(
                canonical_class(labels.classes[row]) == name and not labels.crowd[row],
                labels.boxes[row, 3] - labels.boxes[row, 1],
                labels.occlusion[row],
                labels.truncation[row],
                {first_box + box: iou for box, iou in enumerate(overlap) if iou > min_iou},
            )
        first_box += len(detections)


def _precisions(labels: list[_Candidates], scores: Floats, valid: Bools, ignored: Bools) -> Floats:
    """(41,) the precision envelope at the score thresholds that step through recall.

    valid: the boxes that are scored. ignored: those that are not false when they match nothing.

    KITTI matches afresh at each threshold. To do all at once, each box and label holds a bit mask,
    in which bit k says that it is still unmatched at threshold k.
    """
    thresholds = _recall_thresholds(labels, scores, valid)
    bits = 1 << np.arange(len(thresholds), dtype=np.int64)
    box_free = ((scores[:, None] >= thresholds) @ bits).tolist()
    true_masks = []
    for counts, overlaps in labels:
        label_free = -1  # Every bit is set.
        for box in sorted(overlaps, key=lambda box: -overlaps[box] if valid[box] else 0):
            matched = label_free & box_free[box]
            label_free ^= matched
            box_free[box] ^= matched
            if counts and valid[box]:
                true_masks.append(matched)
    false_masks = np.array(box_free, dtype=np.int64)[valid & ~ignored]
    true = np.count_nonzero(np.array(true_masks, dtype=np.int64)[:, None] & bits, axis=0)
    false = np.count_nonzero(false_masks[:, None] & bits, axis=0)
    precision = np.zeros(_RECALL_STEPS + 1)
    precision[: len(thresholds)] = true / np.maximum(true + false, 1)
    return np.maximum.accumulate(precision[::-1])[::-1]


def _recall_thresholds(labels: list[_Candidates], scores: Floats, valid: Bools) -> Floats:
    """The scores at which recall comes nearest to 0, 1/40, 2/40..."""
    matched, true_scores = set(), []
    for counts, overlaps in labels:
        if free := [box for box in overlaps if box not in matched]:
            best = max(free, key=lambda box: scores[box])
            matched.add(best)
            if counts and valid[best]:
                true_scores.append(scores[best])
    total = sum(label.counts for label in labels)
    thresholds, target = [], 0.0
    for found, threshold in enumerate(sorted(true_scores, reverse=True), start=1):
        next_is_nearer = (found + 1) / total - target < target - found / total
        if found == len(true_scores) or not next_is_nearer:
            thresholds.append(threshold)
            target += 1 / _RECALL_STEPS
    return np.array(thresholds)


def coco_figures(images: Sequence[LabelledFrame], classes: Sequence[str]) -> dict[str, Figures]:
    """Each labelled class's AP over IoU 0.5 to 0.95, AP50 and AP75, in percent."""
    # Imported here, as only this protocol needs it and a ROS install may lack it.
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    found, truth = COCO(), COCO()
    found.dataset = _coco_dataset([detections for detections, _ in images], classes)
    truth.dataset = _coco_dataset([labels for _, labels in images], classes)
    # pycocotools reports its progress on standard output, which belongs to the result.
    with contextlib.redirect_stdout(io.StringIO()):
        found.createIndex()
        truth.createIndex()
        scorer = COCOeval(truth, found, "bbox")
        # Only the headline setting: objects of all sizes, and up to 100 boxes.
        scorer.params.areaRng, scorer.params.maxDets = scorer.params.areaRng[:1], [100]
        scorer.evaluate()
        scorer.accumulate()
    # (IoU, recall, class, size, boxes) becomes (class, IoU). A class with no label has -1.
    by_iou = 100 * scorer.eval["precision"][..., 0, 0].mean(axis=1).T
    return {
        name: {"ap": float(ap.mean()), "ap50": float(ap[0]), "ap75": float(ap[5])}
        for name, ap in zip(classes, by_iou, strict=True)
        if ap[0] >= 0
    }


def _coco_dataset(images: Sequence[Detections | Labels], classes: Sequence[str]) -> dict[str, Any]:
    categories = {name: number for number, name in enumerate(classes)}
    annotations: list[dict[str, Any]] = []
    for number, image in enumerate(images):
        key, values = (
            ("iscrowd", image.crowd) if isinstance(image, Labels) else ("score", image.scores)
        )
        for row, (x1, y1, x2, y2) in enumerate(image.boxes.tolist()):
            if (name := canonical_class(image.classes[row])) in categories:
                annotations.append(
                    {
                        "id": len(annotations) + 1,  # pycocotools takes 0 for "not matched".
                        "image_id": number,
                        "category_id": categories[name],
                        "bbox": [x1, y1, x2 - x1, y2 - y1],
                        "area": (x2 - x1) * (y2 - y1),
                        key: values[row].item(),
                    }
                )
    return {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": number} for number in categories.values()],
        "annotations": annotations,
    }
