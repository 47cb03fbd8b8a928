"""History: what the detector's own boxes in earlier frames say of each box.

Each box continues the earlier box that it overlaps most; a chain of such boxes is a track. A track
keeps running averages over a short and a long span, which fade with the time between stamps, not
with the count of frames. Its *presence* is the share of a span in which it had a box.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.evidence.view import PAST, Evidence, Feature, Past, Shapes, View
from ctx_verifier.geometry import ious
from ctx_verifier.reasons import LOW_SCORE, ODD_SHAPE, OVERLAPS, UNSEEN, UNSTEADY

FEATURES = (
    Feature("iou_with_prediction", "history", UNSEEN),
    Feature("age", "history", UNSEEN),
    Feature("peak_score", "history", LOW_SCORE),
    Feature("sideways_speed", "history", UNSTEADY),
    Feature("iou_with_other_tracks", "history", OVERLAPS),
    Feature("score_plus_means", "history", LOW_SCORE),
    Feature("mean_score_plus_mean_iou", "history", LOW_SCORE),
    Feature("presence_short", "history", UNSEEN),
    Feature("presence_long", "history", UNSEEN, smoothing=0.3),
    Feature("mean_score_short", "history", LOW_SCORE),
    Feature("mean_score_long", "history", LOW_SCORE),
    Feature("mean_iou_short", "history", UNSTEADY, smoothing=0.4),
    Feature("mean_iou_long", "history", UNSTEADY),
    Feature("mean_aspect_ratio_short", "history", ODD_SHAPE),
    Feature("mean_aspect_ratio_long", "history", ODD_SHAPE),
    Feature("summed_score_short", "history", LOW_SCORE),
    Feature("summed_score_long", "history", LOW_SCORE),
    Feature("score_above_mean_short", "history", LOW_SCORE, smoothing=-0.25),
    Feature("score_above_mean_long", "history", LOW_SCORE, smoothing=-0.25),
)
_SMOOTHING = np.array([feature.smoothing for feature in FEATURES], np.float32)
USUAL_STEADINESS = 0.43  # Most boxes on objects have more, and most flickering ones less.
TIME_JUMP = 1.0  # Seconds, either way, after which earlier frames say nothing.
MEMORY = 0.65  # Seconds without a box after which a track is dropped. More bridges occlusions.
MAX_TRACKS = 1500  # Bounds time and memory. The tracks that wait for a box go first.

_SPAN_SECONDS = np.array([[0.25], [1.5]], dtype=np.float32)  # Of the short and the long averages.
_LONGEST_STEP = 0.2  # Seconds. A longer wait means skipped frames, and is not time in view.
_MIN_LINK_IOU = 0.2  # Raising it breaks the tracks of fast objects; lowering it joins neighbours.
# Boxes are widened by a quarter of their height on each side, so that thin ones still overlap.
_WIDEN = np.array([[-0.25], [0], [0.25], [0]], dtype=np.float32)
# The share of a track's past that goes to a second box on it. More would flatter duplicates.
_SECOND_BOX_INHERITANCE = np.float32(0.3)
_VELOCITY_INERTIA = np.float32(0.4)  # The old velocity's share. More is smoother, but turns late.
# The mean IoU, and the seconds of age, that the boxes of a first frame are credited with.
_ASSUMED_IOU, _ASSUMED_AGE = 0.8, 1.0
_IOU_EMPHASIS = 3  # The weight of the mean IoU beside the mean score, where a feature adds them.
_PEAK_DECAY = 0.3  # Strength a second by which the peak score, a feature, is forgotten.
_BEST_DECAY = 0.1  # The same for the best score. More leaves rescoring less room; see Rescoring.


class _Tracks(NamedTuple):
    """The state of t tracks. Scores are strengths, and boxes are widened.

    box, velocity: (4, t) the last corners, and their change in a second.
    sums: (8, t) decaying sums of 1, the score, the IoU and the aspect ratio, each short then long.
    The rest are (t,): `unseen_for` and `age` in seconds, and two decaying maxima of the score.
    The `peak` is a feature, and goes to any box on the track. The `best` limits rescoring, and goes
    only to the box that continues the track.
    """

    box: Floats
    velocity: Floats
    sums: Floats
    label: Floats
    unseen_for: Floats
    age: Floats
    peak: Floats
    best: Floats

    @classmethod
    def from_table(cls, table: Floats) -> _Tracks:
        """Views of a table's rows. In one table, picking tracks takes a single NumPy call."""
        box, velocity, sums, rest = table[:4], table[4:8], table[8:16], table[16:]
        return cls(box, velocity, sums, *rest)

    def table(self) -> Floats:
        """(21, t) all the fields, one under another."""
        rest = [self.label, self.unseen_for, self.age, self.peak, self.best]
        return np.concatenate([self.box, self.velocity, self.sums, rest], dtype=np.float32)


class _Links(NamedTuple):
    """How a frame's n boxes relate to the tracks; each field is (n,).

    track: the track that a box overlaps most. It means nothing unless the box is `linked`.
    continues: the box is linked, and is also that track's best box.
    iou, other_iou: with the track's predicted box, and summed over all the other tracks.
    """

    track: Ints
    linked: Bools
    continues: Bools
    iou: Floats
    other_iou: Floats


class TrackNumbers:
    """Gives out each number once. The histories of one verifier share it."""

    def __init__(self) -> None:
        self._next = 0

    def take(self, count: int) -> Ints:
        """Some numbers that no track has had."""
        self._next += count
        return np.arange(self._next - count, self._next)


class History:
    """The recent boxes of one camera, as tracks. No two tracks ever get the same number."""

    def __init__(self, numbers: TrackNumbers | None = None) -> None:
        self._unused = numbers or TrackNumbers()
        self._stamp = -np.inf
        self._table: Floats = np.zeros((0, 0), dtype=np.float32)
        self._numbers: Ints = np.zeros(0, dtype=np.int64)

    def update(self, view: View) -> Past | None:
        """Take in a frame, and set its `tracks`. Returns what they say; None without a past."""
        if view.stamp is None:
            return None
        # Rounded, so that stamps from files and from messages give the same answer.
        # A NumPy stamp would give double-precision weights, which the cache would then share.
        step = round(float(view.stamp - self._stamp), 4)
        if -TIME_JUMP < step <= 0:
            return None
        self._stamp = view.stamp
        boxes = view.shapes.corners + _WIDEN * view.shapes.height
        unused = self._unused.take(len(view))
        if not 0 < step <= TIME_JUMP:
            view.tracks = self._numbers = unused
            self._table = _start_tracks(view, boxes).table()
            return None

        tracks = _Tracks.from_table(self._table)
        tracks.unseen_for[:] += step
        links = _link(boxes, view.classes, tracks)
        previous = _Tracks.from_table(self._table.take(links.track, axis=1))
        current = _extend_tracks(previous, links, view, boxes, step)

        waiting = tracks.unseen_for < np.minimum(tracks.age + _LONGEST_STEP, MEMORY)
        waiting[links.track[links.linked]] = False
        both = [current.table(), self._table.compress(waiting, axis=1)]
        self._table = np.concatenate(both, axis=1)[:, :MAX_TRACKS]
        view.tracks = np.where(links.continues, self._numbers[links.track], unused)
        self._numbers = np.concatenate([view.tracks, self._numbers[waiting]])[:MAX_TRACKS]
        return Past(_features(current, links, view.shapes), current.best - view.shapes.strength)


def _start_tracks(view: View, boxes: Floats) -> _Tracks:
    """Tracks for a first frame. What came before is unknown, so they get a steady past."""
    strength, ones = view.shapes.strength, view.shapes.ones
    return _Tracks(
        box=boxes,
        velocity=np.zeros_like(boxes),
        sums=np.repeat([ones, strength, _ASSUMED_IOU * ones, view.shapes.aspect], 2, axis=0),
        label=view.classes * ones,
        unseen_for=np.zeros_like(ones),
        age=_ASSUMED_AGE * ones,
        peak=strength,
        best=strength,
    )


def _link(boxes: Floats, classes: Ints, tracks: _Tracks) -> _Links:
    """Link each box to the track of its class that it overlaps most, recent tracks first."""
    predicted = tracks.box + tracks.velocity * tracks.unseen_for
    overlap = ious(boxes.T, predicted.T)
    overlap *= classes.astype(np.float32)[:, None] == tracks.label
    affinity = overlap * np.exp(-tracks.unseen_for)
    rows, track = np.arange(len(classes)), affinity.argmax(axis=1)
    linked = affinity[rows, track] > _MIN_LINK_IOU
    continues = linked & (affinity.argmax(axis=0)[track] == rows)
    iou = overlap[rows, track] * linked
    return _Links(track, linked, continues, iou, np.add.reduce(overlap, axis=1) - iou)


def _extend_tracks(
    previous: _Tracks, links: _Links, view: View, boxes: Floats, step: float
) -> _Tracks:
    """One track for each box, given the `previous` track that each overlaps most."""
    shapes, gap = view.shapes, previous.unseen_for
    inherited = np.maximum(links.continues, links.linked * _SECOND_BOX_INHERITANCE)

    measured = (boxes - previous.box) / gap
    inertia = (previous.age > 0) * _VELOCITY_INERTIA
    velocity = (measured + (previous.velocity - measured) * inertia) * links.continues

    observed = np.array([shapes.ones, shapes.strength, links.iou, shapes.aspect])
    sums = previous.sums.reshape(4, 2, -1) * (np.exp(-gap / _SPAN_SECONDS) * inherited)
    sums += observed[:, None] * _frame_weights(step)

    peak = np.where(links.linked, previous.peak - _PEAK_DECAY * gap, -np.inf)
    best = np.where(links.continues, previous.best - _BEST_DECAY * gap, -np.inf)
    return _Tracks(
        box=boxes,
        velocity=velocity,
        sums=sums.reshape(8, -1),
        label=view.classes.astype(np.float32),
        unseen_for=np.zeros(len(view), np.float32),
        age=(previous.age + gap) * inherited,
        peak=np.maximum(peak, shapes.strength),
        best=np.maximum(best, shapes.strength),
    )


@lru_cache(maxsize=256)
def _frame_weights(step: float) -> Floats:
    """(2, 1) a frame's weight in the short and long sums, which so reach 1 at any frame rate."""
    weights: Floats = -np.expm1(-min(step, _LONGEST_STEP) / _SPAN_SECONDS)
    return weights


def _features(tracks: _Tracks, links: _Links, shapes: Shapes) -> Floats:
    """(n, 19) the FEATURES."""
    sums = tracks.sums.reshape(4, 2, -1)
    presence, summed_score = sums[0], sums[1]
    mean_score, mean_iou, mean_aspect = sums[1:] / presence
    short, long = mean_score
    sideways_speed = np.abs(tracks.velocity[0] + tracks.velocity[2]) / shapes.height
    single = [
        links.iou,
        tracks.age,
        tracks.peak,
        sideways_speed,
        links.other_iou,
        shapes.strength + short + long,
        short + _IOU_EMPHASIS * mean_iou[0],
    ]
    by_span = [
        presence,
        mean_score,
        mean_iou,
        mean_aspect,
        presence + summed_score,  # Each frame counts for 1 plus its score.
        shapes.strength - mean_score,
    ]
    features: Floats = np.concatenate([single, *by_span]).T
    return features


def steadiness(view: View) -> Floats:
    """(n,) what history adds to the smoothed score, in strength."""
    if view.past is None:
        return np.zeros(len(view), np.float32)
    added: Floats = view.past.features.dot(_SMOOTHING)
    return added


@dataclass(frozen=True, eq=False)
class TrackEvidence(Evidence):
    """The features that History put in the view."""

    features = FEATURES
    needs = PAST

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 19) the FEATURES."""
        assert view.past is not None
        return view.past.features
