"""The protocols against slow versions of their rules, written out box by box."""

import math
from fractions import Fraction

import pytest

from ctx_verifier.evaluation.protocols import score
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


LEVELS = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
CLASSES = {"Car": ("Van", 0.7), "Pedestrian": ("Person_sitting", 0.5)}


def match_image(found, labels, name, level, cut):
    """The scores of the true boxes, and the counts of false boxes and of objects."""
    (height, occlusion, truncation), (neighbour, least) = LEVELS[level], CLASSES[name]
    small = [box[3] - box[1] < height for box in found.boxes]
    free = [i for i, kind in enumerate(found.classes) if kind == name or small[i]]
    free = [i for i in free if cut is None or found.scores[i] >= cut]
    true, objects = [], 0
    for j, (box, kind) in enumerate(zip(labels.boxes, labels.classes, strict=True)):
        if kind not in (name, neighbour):
            continue
        counts = kind == name and box[3] - box[1] > height and not labels.crowd[j]
        counts = counts and labels.occlusion[j] <= occlusion and labels.truncation[j] <= truncation
        objects += counts
        near = {i: iou(found.boxes[i], box) for i in free if iou(found.boxes[i], box) > least}
        if near:
            tall = [i for i in near if not small[i]]
            by_overlap = max(tall, key=near.get) if tall else min(near)
            best = max(near, key=lambda i: found.scores[i]) if cut is None else by_overlap
            free.remove(best)
            true += [found.scores[best]] * bool(counts and not small[best])
    regions = [labels.boxes[j] for j, kind in enumerate(labels.classes) if kind == "DontCare"]
    left = [found.boxes[i] for i in free if not small[i]]
    false = sum(all(shared_area(box, r) <= least * area(box) for r in regions) for box in left)
    return true, false, objects


def literal_precisions(images, name, level):
    def totals(cut):
        true, false, objects = zip(
            *(match_image(*i, name, level, cut) for i in images), strict=True
        )
        return (
            sorted((s for scores in true for s in scores), reverse=True),
            sum(false),
            sum(objects),
        )

    scores, _, objects = totals(None)
    precisions, recall = [], 0
    for n, cut in enumerate(scores, start=1):
        if n == len(scores) or (n + 1) / objects - recall >= recall - n / objects:
            true, false, _ = totals(cut)
            precisions.append(len(true) / max(len(true) + false, 1))
            recall += 1 / 40
    return [100 * max(precisions[k:], default=0) for k in range(41)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", CLASSES)
def test_ap_equals_the_slow_version(seed, name):
    images = random_images(seed, count=90)
    figures = score(images, [name.lower()], "kitti")[name.lower()]
    assert figures["ap40_hard"] > 0
    for level in LEVELS:
        precisions = literal_precisions(images, name, level)
        assert figures[f"ap11_{level}"] == pytest.approx(sum(precisions[::4]) / 11)
        assert figures[f"ap40_{level}"] == pytest.approx(sum(precisions[1:]) / 40)
