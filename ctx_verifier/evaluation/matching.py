"""Which boxes are true, false or ignored under the `driving` and `voc` rules."""

from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Ints
from ctx_verifier.decision.rescoring import MIN_HEIGHT
from ctx_verifier.frames import Detections, canonical_class
from ctx_verifier.geometry import areas, intersections, ious
from ctx_verifier.recordings import DONT_CARE, Labels

TRUE, FALSE, IGNORED = 1, 0, -1
COVER_IOU = 0.3
# KITTI's and COCO's AP give no single truth for a box, so training and other figures borrow one.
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
        counts &= tall & (labels.occlusion <= 2) & (labels.truncation <= 0.5)
    return counts


def covers(detections: Detections, labels: Labels) -> Bools:
    """(n, m) whether a box covers an object of any class, size or occlusion (the recall budget)."""
    return (ious(detections.boxes, labels.boxes) >= COVER_IOU) & objects(labels)


def in_dont_care(detections: Detections, labels: Labels) -> Bools:
    """(n,) the boxes of which over half lies in one DontCare region."""
    inside = intersections(detections.boxes, labels.boxes[~objects(labels)])
    return np.asarray((inside > 0.5 * areas(detections.boxes)[:, None]).any(axis=1))


def match(detections: Detections, labels: Labels, protocol: str) -> Matches:
    """Each box's outcome (TRUE, FALSE or IGNORED), and the label that it took or -1."""
    overlap = ious(detections.boxes, labels.boxes)
    near = overlap >= (COVER_IOU if protocol == "driving" else 0.5)
    names = np.array([canonical_class(name) for name in labels.classes], dtype=object)
    claims = np.array([canonical_class(name) for name in detections.classes], dtype=object)
    same = claims[:, None] == names
    is_object = objects(labels)
    counts = counted(labels, protocol)

    free = np.where(near & same & counts, overlap, 0.0)
    taken = np.full(len(detections), -1)
    order = np.argsort(-detections.scores, kind="stable")
    for row in order[free.sum(axis=1)[order] > 0].tolist():
        best = free[row].argmax()
        if free[row, best] > 0:
            taken[row] = best
            free[:, best] = 0

    if protocol == "driving":
        excused = (near & is_object & ~(same & counts)).any(axis=1)
        excused |= in_dont_care(detections, labels)
        excused |= detections.boxes[:, 3] - detections.boxes[:, 1] < MIN_HEIGHT
    else:
        excused = (near & same & ~counts).any(axis=1)
    return Matches(np.where(taken >= 0, TRUE, np.where(excused, IGNORED, FALSE)), taken)
