"""The `driving` and `voc` protocols against their rules, written out box by box."""

import math
from fractions import Fraction

import pytest

from ctx_verifier.evaluation.evaluate import score
from support.random_images import area, iou, random_images, shared_area


def counts(labels, j, protocol):
    box = labels.boxes[j]
    visible = box[3] - box[1] > 25 and labels.occlusion[j] <= 2 and labels.truncation[j] <= 0.5
    return not labels.crowd[j] and (visible or protocol == "voc")


def excused(box, labels, name, protocol):
    for j, (other, kind) in enumerate(zip(labels.boxes, labels.classes, strict=True)):
        if protocol == "voc":
            if kind == name and labels.crowd[j] and iou(box, other) >= 0.5:
                return True
        elif kind == "DontCare":
            if shared_area(box, other) > area(box) / 2:
                return True
        elif iou(box, other) >= 0.3 and (kind != name or not counts(labels, j, protocol)):
            return True
    return protocol == "driving" and box[3] - box[1] < 25


def literal_figures(images, name, protocol):
    free = [
        [j for j, kind in enumerate(labels.classes) if kind == name and counts(labels, j, protocol)]
        for _, labels in images
    ]
    objects = sum(map(len, free))
    boxes = [
        (value, image, box)
        for image, (found, _) in enumerate(images)
        for box, value, kind in zip(found.boxes, found.scores, found.classes, strict=True)
        if kind == name
    ]
    hits = []
    for _, image, box in sorted(boxes, key=lambda entry: -entry[0]):
        labels = images[image][1]
        overlaps = {j: iou(box, labels.boxes[j]) for j in free[image]}
        if max(overlaps.values(), default=0) >= (0.3 if protocol == "driving" else 0.5):
            free[image].remove(max(overlaps, key=overlaps.get))
            hits.append(True)
        elif not excused(box, labels, name, protocol):
            hits.append(False)
    found = [sum(hits[: n + 1]) for n in range(len(hits))]
    precision = [true / (n + 1) for n, true in enumerate(found)]
    needed = [math.ceil(Fraction(share, 100) * sum(hits)) for share in (80, 85, 90, 95)]
    return {
        "ap": 100 * sum(max(precision[n:]) for n, hit in enumerate(hits) if hit) / objects,
        "ceiling": 100 * sum(hits) / objects,
        "false_at_equal_recall": sum(hits[: found.index(n)].count(False) for n in needed) / 4,
        "true_boxes": sum(hits),
        "false_boxes": hits.count(False),
        "objects": objects,
    }


@pytest.mark.parametrize("protocol", ["driving", "voc"])
@pytest.mark.parametrize("seed", range(6))
def test_figures_equal_the_literal_rules(seed, protocol):
    images = random_images(seed)
    figures = score(images, ["car", "pedestrian"], protocol)
    for name in ("Car", "Pedestrian"):
        assert figures[name.lower()] == pytest.approx(literal_figures(images, name, protocol))


@pytest.mark.parametrize("protocol", ["driving", "voc", "kitti"])
def test_a_class_with_no_object_has_no_ap(protocol):
    assert list(score(random_images(0), ["car", "zebra"], protocol)) == ["car"]
