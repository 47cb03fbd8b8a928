"""Which boxes are true, false or ignored under the `driving` and `voc` rules."""

from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Ints
from ctx_verifier.evidence.view import MIN_HEIGHT
from ctx_verifier.frames import Detections, canonical_class
from ctx_verifier.geometry import areas, intersections, ious
from ctx_verifier.recordings import DONT_CARE, Labels

TRUE, FALSE, IGNORED = 1, 0, -1
COVER_IOU = 0.3  # A box covers an object from this IoU on, and matches it under `driving`.
VOC_IOU = 0.5  # The IoU of a match under `voc`.
# Under `driving`, an object that is more occluded (KITTI's level) or truncated need not be found.
MAX_OCCLUSION, MAX_TRUNCATION = 2, 0.5
# Each protocol's rules for single boxes. KITTI's and COCO's AP match at several settings, so a box
# has no one outcome there; training and the other figures use the nearest rules that give one.
BOX_RULES = {"driving": "driving", "kitti": "driving", "voc": "voc", "coco": "voc"}


class Matches(NamedTuple):
    """For each box: TRUE, FALSE or IGNORED, and the index of the label that it matched, or -1."""

    outcomes: Ints
    label_index: Ints


def objects(labels: Labels) -> Bools:
    """(m,) the labels that are objects, not DontCare regions."""
    return np.array([canonical_class(name) != DONT_CARE for name in labels.classes], dtype=bool)


def counted(labels: Labels, protocol: str) -> Bools:
    """(m,) the objects that a detector is expected to find."""
    counts: Bools = objects(labels) & ~labels.crowd
    if protocol == "driving":
        tall = labels.boxes[:, 3] - labels.boxes[:, 1] > MIN_HEIGHT
        counts &= tall
        counts &= (labels.occlusion <= MAX_OCCLUSION) & (labels.truncation <= MAX_TRUNCATION)
    return counts


def covers(detections: Detections, labels: Labels) -> Bools:
    """(n, m) whether a box covers an object of any class, size or occlusion (the recall budget)."""
    return (ious(detections.boxes, labels.boxes) >= COVER_IOU) & objects(labels)


def in_dont_care(detections: Detections, labels: Labels, share: float = 0.5) -> Bools:
    """(n,) the boxes of which more than `share` lies in one DontCare region."""
    inside = intersections(detections.boxes, labels.boxes[~objects(labels)])
    return np.asarray((inside > share * areas(detections.boxes)[:, None]).any(axis=1))


def match(detections: Detections, labels: Labels, protocol: str) -> Matches:
    """In order of score, give each box the free counted object of its class that it overlaps most.

    A box that gets none is false, unless the protocol ignores it.
    """
    overlap = ious(detections.boxes, labels.boxes)
    near = overlap >= (COVER_IOU if protocol == "driving" else VOC_IOU)
    label_classes = np.array([canonical_class(name) for name in labels.classes], dtype=object)
    box_classes = np.array([canonical_class(name) for name in detections.classes], dtype=object)
    same_class = box_classes[:, None] == label_classes
    counts = counted(labels, protocol)

    free = np.where(near & same_class & counts, overlap, 0.0)
    label_index = np.full(len(detections), -1)
    order = np.argsort(-detections.scores, kind="stable")
    has_candidate = free.sum(axis=1) > 0
    for row in order[has_candidate[order]].tolist():
        best = free[row].argmax()
        if free[row, best] > 0:
            label_index[row] = best
            free[:, best] = 0

    if protocol == "driving":
        ignored = (near & objects(labels) & ~(same_class & counts)).any(axis=1)
        ignored |= in_dont_care(detections, labels)
        ignored |= detections.boxes[:, 3] - detections.boxes[:, 1] < MIN_HEIGHT
    else:
        ignored = (near & same_class & ~counts).any(axis=1)
    return Matches(np.where(label_index >= 0, TRUE, np.where(ignored, IGNORED, FALSE)), label_index)
