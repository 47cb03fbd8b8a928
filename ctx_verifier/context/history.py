"""History: what the detector's own boxes in earlier frames say of each box.

Each box continues the earlier box that it overlaps most, and inherits running averages from it.
Those fade with the time between stamps, not with the count of frames.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context.features import LOW_SCORE, ODD_SHAPE, OVERLAPS, UNSEEN, UNSTEADY, Feature
from ctx_verifier.context.view import Evidence, View
from ctx_verifier.geometry import ious

FEATURES = (
    Feature("IoU with its predicted box", "history", UNSEEN),
    Feature("age", "history", UNSEEN),
    Feature("peak score", "history", LOW_SCORE),
    Feature("sideways speed", "history", UNSTEADY),
    Feature("IoU with other earlier boxes", "history", OVERLAPS),
    Feature("score with its averages", "history", LOW_SCORE),
    Feature("score with its steadiness", "history", LOW_SCORE),
    *(
        Feature(f"{name} ({span})", "history", reason)
        for name, reason in (
            ("presence", UNSEEN),
            ("mean score", LOW_SCORE),
            ("mean IoU", UNSTEADY),
            ("mean aspect ratio", ODD_SHAPE),
            ("summed score", LOW_SCORE),
            ("score above its mean", LOW_SCORE),
        )
        for span in ("short", "long")
    ),
)
TIME_JUMP = 1.0  # Seconds, either way, after which earlier frames say nothing.
MEMORY = 0.65  # Seconds for which a box that is not continued is remembered, at most.
MAX_TRACKS = 1500
_FADING = -1 / np.array([[0.25], [1.5]], dtype=np.float32)  # Seconds of the short and long spans.
_LONGEST_STEP = 0.2  # A longer wait means skipped frames, and is not time in view.
_MIN_IOU = 0.2
# Boxes are widened by a quarter of their height on each side, so that thin ones still match.
_WIDEN = np.array([[-0.25], [0], [0.25], [0]], dtype=np.float32)

# The rows of the track table.
_BOX, _VELOCITY, _SUMS = slice(0, 4), slice(4, 8), slice(8, 16)
_CLASS, _UNSEEN_FOR, _AGE, _PEAK = range(16, 20)


class History:
    """The recent boxes of one camera. Memory is bounded by MAX_TRACKS."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget every earlier frame."""
        self._stamp = -np.inf
        self._tracks: Floats = np.zeros((20, 0), dtype=np.float32)

    def update(self, view: View) -> Floats | None:
        """Take in a frame. Returns its (n, 19) FEATURES, or None when it has no usable past."""
        if view.stamp is None:
            return None
        # Rounded, so that stamps from files and from messages give the same answer.
        step = round(view.stamp - self._stamp, 4)
        if -TIME_JUMP < step <= 0:
            return None
        self._stamp = view.stamp
        boxes = view.shapes.corners + _WIDEN * view.shapes.height
        if not 0 < step <= TIME_JUMP:
            self._tracks = _first_tracks(view, boxes)
            return None
        features, self._tracks = _advance(self._tracks, step, view, boxes)
        return features


@lru_cache(maxsize=256)
def _weights_of_a_frame(step: float) -> Floats:
    weights: Floats = -np.expm1(min(step, _LONGEST_STEP) * _FADING)
    return weights


def _first_tracks(view: View, boxes: Floats) -> Floats:
    """What came before is unknown, so these boxes get the benefit of a steady past."""
    shapes, ones = view.shapes, view.shapes.ones
    sums = np.repeat([ones, shapes.strength, 0.8 * ones, shapes.aspect], 2, axis=0)
    rest = [view.classes, 0 * ones, ones, shapes.strength]
    return np.concatenate([boxes, 0 * boxes, sums, rest]).astype(np.float32)


def _advance(tracks: Floats, step: float, view: View, boxes: Floats) -> tuple[Floats, Floats]:
    """The features of a frame's boxes, and the tracks that follow from them."""
    shapes, rows, classes = view.shapes, np.arange(len(view)), view.classes.astype(np.float32)
    unseen_for = tracks[_UNSEEN_FOR]
    unseen_for += step
    overlap = ious(boxes.T, (tracks[_BOX] + tracks[_VELOCITY] * unseen_for).T)
    overlap *= classes[:, None] == tracks[_CLASS]
    claim = overlap * np.exp(-unseen_for)
    best = claim.argmax(axis=1)
    matched = claim[rows, best] > _MIN_IOU
    heir = matched & (claim.argmax(axis=0)[best] == rows)
    iou = overlap[rows, best] * matched

    # A second box on one track inherits little: it is a duplicate or a new object.
    past, share = tracks.take(best, axis=1), np.maximum(heir, matched * np.float32(0.3))
    gap, strength = past[_UNSEEN_FOR], shapes.strength
    moved = (boxes - past[_BOX]) / gap
    velocity = (moved + (past[_VELOCITY] - moved) * ((past[_AGE] > 0) * np.float32(0.4))) * heir
    now = np.array([shapes.ones, strength, iou, shapes.aspect])[:, None]
    sums = past[_SUMS].reshape(4, 2, -1) * (np.exp(gap * _FADING) * share)
    sums += now * _weights_of_a_frame(step)
    age = (past[_AGE] + gap) * share
    peak = np.where(matched, np.maximum(past[_PEAK] - 0.3 * gap, strength), strength)

    presence = sums[0]
    means = sums[1:] / presence
    short, long, steadiness = means[0, 0], means[0, 1], means[1, 0]
    speed = np.abs(velocity[0] + velocity[2]) / shapes.height
    others = np.add.reduce(overlap, axis=1) - iou
    single = [iou, age, peak, speed, others, strength + short + long, short + 3 * steadiness]
    averages = [presence, means.reshape(6, -1), presence + sums[1], strength - means[0]]
    features = np.concatenate([single, *averages])

    waiting = unseen_for < np.minimum(tracks[_AGE] + _LONGEST_STEP, MEMORY)
    waiting[best[matched]] = False
    rest = [classes, np.zeros(len(age), np.float32), age, peak]
    current = np.concatenate([boxes, velocity, sums.reshape(8, -1), rest])
    return features.T, np.concatenate([current, tracks.compress(waiting, axis=1)], axis=1)[
        :, :MAX_TRACKS
    ]


@dataclass(frozen=True, eq=False)
class Past(Evidence, kind="past"):
    """The features that History put in the view."""

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 19) the FEATURES; zeros, which no tree then reads, for a frame with no past."""
        return np.zeros((len(view), len(FEATURES)), np.float32) if view.past is None else view.past
