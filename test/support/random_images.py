"""Crowded little images with ties, and with boxes on the scoring rules' boundaries."""

import numpy as np

from ctx_verifier.frames import Detections
from ctx_verifier.recordings import Labels


def random_images(seed, count=60):
    rng = np.random.default_rng(seed)
    images = []
    for _ in range(count):
        objects = rng.integers(0, 7)
        corners = rng.integers(0, 12, (objects, 2)) * 5
        boxes = np.hstack([corners, corners + rng.choice([20, 25, 30, 40, 45, 60], (objects, 2))])
        kinds = ["Car", "Pedestrian", "Van", "Person_sitting", "DontCare"]
        labels = Labels(
            boxes,
            rng.choice(kinds, objects, p=[0.4, 0.3, 0.1, 0.1, 0.1]).tolist(),
            rng.choice([0, 0, 0, 1, 2, 3], objects),
            rng.choice([0, 0, 0, 0.15, 0.3, 0.5, 1], objects),
            rng.random(objects) < 0.05,
        )
        near = np.vstack([boxes, boxes, [[30, 30, 80, 80]]])
        near = near[rng.random(len(near)) < 0.7]
        detections = Detections(
            near + rng.integers(-3, 4, near.shape),
            rng.integers(1, 40, len(near)) / 40,
            rng.choice(kinds[:2], len(near)).tolist(),
        )
        images.append((detections, labels))
    return images


def shared_area(a, b):
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)


def area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def iou(a, b):
    return shared_area(a, b) / (area(a) + area(b) - shared_area(a, b))
