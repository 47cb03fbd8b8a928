"""The sizes and overlaps that several kinds of evidence share, worked out once a frame."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.calibration import sigmoid
from ctx_verifier.geometry import intersections


class Shapes(NamedTuple):
    """Per-box values in single precision: corners (4, n), and the rest (n,).

    strength: the score, with its tails drawn in so that it can be averaged.
    weight: the score read as a probability, for weighing a box as a witness.
    """

    corners: Floats
    width: Floats
    height: Floats
    centre: Floats
    log_height: Floats
    aspect: Floats
    strength: Floats
    weight: Floats
    ones: Floats

    @classmethod
    def of(cls, boxes: Floats, scores: Floats) -> Shapes:
        """From (n, 4) corners and (n,) scores on the unbounded scale."""
        corners = boxes.T.astype(np.float32, order="C")
        # Never zero, also where single precision cannot tell a far box's edges apart.
        sides = np.maximum(corners[2:] - corners[:2], 1e-3)
        logs, logits = np.log(sides), scores.astype(np.float32)
        return cls(
            corners,
            sides[0],
            sides[1],
            corners[0] + 0.5 * sides[0],
            logs[1],
            logs[0] - logs[1],
            np.arcsinh(logits),
            sigmoid(logits),
            np.ones(len(scores), np.float32),
        )


class Contacts(NamedTuple):
    """The e ordered pairs (box, other) that touch, by box. Each box is paired with itself too.

    starts: (n,) where each box's pairs begin.
    shares: (3, e) the IoU, the share of the box in the other, and of the other in the box;
        all zero for a box with itself.
    """

    box: Ints
    other: Ints
    starts: Ints
    shares: Floats
    same_class: Bools

    @classmethod
    def of(cls, shapes: Shapes, classes: Ints) -> Contacts:
        """Most pairs of a frame do not touch, so what follows works on few of them."""
        count, corners = len(classes), shapes.corners.T
        shared = intersections(corners, corners).ravel()
        shared[:: count + 1] = -1
        pairs = (shared != 0).nonzero()[0]
        box, other = np.divmod(pairs, count)
        area = shapes.width * shapes.height
        own, others, common = area[box], area[other], np.maximum(shared[pairs], 0)
        shares = common / np.array([own + others - common, own, others])
        starts = box.searchsorted(np.arange(count))
        return cls(box, other, starts, shares, classes[box] == classes[other])
