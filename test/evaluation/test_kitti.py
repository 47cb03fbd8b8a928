"""The `kitti` protocol against a slow version that matches every image afresh at every cut."""

import pytest

from ctx_verifier.evaluation.evaluate import score
from support.random_images import area, iou, random_images, shared_area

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
