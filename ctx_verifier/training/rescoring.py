"""Choosing how far the context moves the published score, from what that costs on unseen drives."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, logit
from ctx_verifier.decision.method import mode_for
from ctx_verifier.decision.rescoring import (
    CLEAR_EVIDENCE,
    UNCHANGED,
    UNLIMITED,
    Rescoring,
    Response,
    Seen,
    respond,
    respond_either_way,
)
from ctx_verifier.evaluation.downstream import THRESHOLDS
from ctx_verifier.evaluation.metrics import false_boxes_at_equal_recall
from ctx_verifier.evidence.view import LOOKS, MIN_HEIGHT, PAST, has_inputs
from ctx_verifier.frames import PEOPLE
from ctx_verifier.training.data import Fitted, TrainingSet

# The candidates, boldest first. See Response for what each field does.
_GAINS = (1.2, 0.6, 0.3)
_RISE_SHARES = (1.0, 0.35)
_DROP_PER_GAP = 3.0
_TOLERANCES = (0.65, 0.9, UNLIMITED)
# The neutral support is set so that the context speaks against this share of the boxes on objects.
# More passes fewer phantoms, but along tracks it soon delays new objects.
_LOWERED_SHARES = (0.5, 0.4, 0.3, 0.23, 0.17, 0.12, 0.08, 0.04)
_MOST_LOWERED_ON_TRACKS = 0.17

# What a candidate must show.
_THRESHOLDS = logit(np.arange(0.05, 0.96, 0.05))
_MAX_LOSS = 0.007  # Of the objects at any threshold. The rest of the 1% is left for pruning.
_MIN_PASSING = 0.1  # A threshold that passes a smaller share of the objects is too noisy to count.
# Of the labelled tracks, those that pass a threshold at most one frame after their raw score does.
_MIN_ON_TIME = 0.96
_MAX_PHANTOM_RATIO = 1.03  # Boxes on nothing, published to raw. Many are unlabelled objects.
_MAX_FALSE_RATIO = 0.97  # False boxes at equal recall, published to raw. A smaller gain is a fluke.
_MIN_OBJECTS = 100  # A class with fewer cannot show that rescoring is safe, and keeps its scores.


class _Inputs(NamedTuple):
    """What one mode's rescoring takes of each box."""

    seen: Seen
    support: Floats
    with_looks: bool

    def select(self, rows: Ints) -> _Inputs:
        """Those of some boxes."""
        seen = Seen._make(field[rows] for field in self.seen)
        return _Inputs(seen, self.support[rows], self.with_looks)

    def published(self, response: Response) -> Floats:
        """Their log odds under a response."""
        seen = self.seen
        if self.with_looks:
            return respond_either_way(response, seen, self.support)
        return respond(response, seen.raw, self.support, seen.gaps_to_best, seen.small)


def fit_rescoring(fitted: Fitted, data: TrainingSet) -> tuple[Rescoring, Floats]:
    """For each mode and class, the boldest response that keeps the objects at every threshold.

    Also returns the log odds that the training boxes are then published at, out of fold.
    """
    boxes, modes, tracked = data.boxes, fitted.method.modes, fitted.method.uses_history
    views = [example.view for example in data.examples]
    min_height = MIN_HEIGHT if data.rules == "driving" else 0.0
    seen = Seen(
        *map(np.concatenate, zip(*(Seen.of(replace(v), min_height) for v in views), strict=True))
    )
    without_past = np.full(len(seen.raw), 0.0 if tracked else UNLIMITED)
    available = np.array([view.inputs for view in views])[boxes.frames]
    own_mode = np.array([mode_for(view.inputs, modes) for view in views])[boxes.frames]

    # A model of several sources keeps these: it is for a detector that cannot be measured here.
    responses = Rescoring.generic(modes, len(data.classes)).responses
    # However odd a person looks, a high score stays high.
    tolerances = [UNLIMITED if name in PEOPLE else CLEAR_EVIDENCE for name in data.classes]
    published = boxes.scores.copy()
    for mode, (needs, held_out) in enumerate(zip(modes, fitted.held_out, strict=True)):
        own = (
            seen
            if needs & PAST
            else seen._replace(steadiness=0 * seen.raw, gaps_to_best=without_past)
        )
        inputs = _Inputs(own, held_out.support, bool(needs & LOOKS))
        if needs & LOOKS:
            responses[mode, Response._fields.index("tolerance")] = tolerances
        if not data.folds.several_sources:
            for label in range(len(data.classes)):
                chosen = _ClassBoxes.of(
                    (boxes.classes == label) & has_inputs(available, needs), data
                )
                responses[mode, :, label] = _choose(
                    chosen, inputs, tracked, data.folds.by_time, tolerances[label]
                )
        response = Response(*responses[mode][:, boxes.classes])
        published = np.where(own_mode == mode, inputs.published(response), published)
    return Rescoring(responses, min_height, tracked), published


def _choose(
    boxes: _ClassBoxes, everything: _Inputs, tracked: bool, few_drives: bool, tolerance: float
) -> Response:
    """The best of each family's first candidate that is safe, and better than the raw score.

    tolerance: that of a response to looks.
    """
    if len(boxes.starts) < _MIN_OBJECTS:
        return UNCHANGED
    inputs = everything.select(boxes.rows)
    raw = inputs.seen.raw
    objects = boxes.objects(raw)
    least_objects = (1 - _MAX_LOSS) * objects * (objects >= _MIN_PASSING * len(boxes.starts))
    most_phantoms = _MAX_PHANTOM_RATIO * boxes.phantoms(raw).sum()
    most_false = _MAX_FALSE_RATIO * boxes.false_boxes(raw)

    def passes(response: Response) -> bool:
        published = inputs.published(response)
        return bool(
            np.all(boxes.objects(published) >= least_objects)
            and boxes.phantoms(published).sum() <= most_phantoms
            and boxes.false_boxes(published) < most_false
            and boxes.on_time(raw, published) >= _MIN_ON_TIME
        )

    families = [_candidates(inputs.support[boxes.covering], tracked, few_drives)]
    if inputs.with_looks:
        beyond_history = inputs.support - inputs.seen.steadiness
        families.append(_candidates_for_looks(beyond_history[boxes.covering], tolerance))
    passed = [first for each in families if (first := next(filter(passes, each), None))]
    return min(
        passed, key=lambda each: boxes.false_boxes(inputs.published(each)), default=UNCHANGED
    )


def _candidates(support_on_objects: Floats, tracked: bool, few_drives: bool) -> Iterator[Response]:
    shares = [share for share in _LOWERED_SHARES if share <= _MOST_LOWERED_ON_TRACKS or not tracked]
    neutrals = np.quantile(support_on_objects, shares).tolist()
    # One or two drives do not show what new objects look like elsewhere.
    tolerances = (UNLIMITED,) if few_drives or not tracked else _TOLERANCES
    for gain, neutral, rise_share, tolerance in product(_GAINS, neutrals, _RISE_SHARES, tolerances):
        yield Response(gain, neutral, rise_share, _DROP_PER_GAP, tolerance)


def _candidates_for_looks(support_on_objects: Floats, tolerance: float) -> Iterator[Response]:
    neutrals = np.quantile(support_on_objects, _LOWERED_SHARES).tolist()
    for gain, neutral, rise_share in product(_GAINS, neutrals, _RISE_SHARES):
        yield Response(gain, neutral, rise_share, 0.0, tolerance)


class _ClassBoxes(NamedTuple):
    """The n out-of-fold boxes of one class, and the m objects that they cover.

    rows: (n,) which of all the boxes they are.
    covering: indices into those n, object by object; `starts` (m,) is where each object's begin.
    tracks, frames: (m,) as in Coverage.
    """

    rows: Ints
    true: Bools
    known: Bools
    on_nothing: Bools
    covering: Ints
    starts: Ints
    tracks: Ints
    frames: Ints

    @classmethod
    def of(cls, chosen: Bools, data: TrainingSet) -> _ClassBoxes:
        """The training boxes that a mask picks."""
        boxes, coverage = data.boxes, data.coverage
        rows, own = np.flatnonzero(chosen), chosen[coverage.box]
        by_object = np.argsort(coverage.target[own], kind="stable")
        covering = rows.searchsorted(coverage.box[own][by_object])
        targets, starts = np.unique(coverage.target[own][by_object], return_index=True)
        return cls(
            rows=rows,
            true=boxes.true[rows],
            known=boxes.known[rows],
            on_nothing=np.bincount(covering, minlength=len(rows)) == 0,
            covering=covering,
            starts=starts,
            tracks=coverage.tracks[targets],
            frames=coverage.frames[targets],
        )

    def objects(self, scores: Floats) -> Ints:
        """The number of objects covered at each of _THRESHOLDS."""
        return _passing(self._best_on_each_object(scores))

    def phantoms(self, scores: Floats) -> Ints:
        """The number of boxes on nothing at each of _THRESHOLDS."""
        return _passing(scores[self.on_nothing])

    def false_boxes(self, scores: Floats) -> float:
        """False boxes at equal recall."""
        return false_boxes_at_equal_recall(scores[self.known], self.true[self.known])

    def on_time(self, raw: Floats, published: Floats) -> float:
        """The share of tracks that are at most a frame late, at the worst usual threshold."""
        shares = [1.0]
        for threshold in logit(np.array(THRESHOLDS)):
            due, first = (self._first_frames(scores, threshold) for scores in (raw, published))
            if np.isfinite(due).any():
                shares.append(float(np.mean((first <= due + 1)[np.isfinite(due)])))
        return min(shares)

    def _best_on_each_object(self, scores: Floats) -> Floats:
        best: Floats = np.maximum.reduceat(scores[self.covering], self.starts)
        return best

    def _first_frames(self, scores: Floats, threshold: float) -> Floats:
        """For each track, the first frame in which it passes the threshold, or infinity."""
        passes = (self._best_on_each_object(scores) >= threshold) & (self.tracks >= 0)
        tracks, earliest = np.unique(self.tracks[passes], return_index=True)
        first = np.full(self.tracks.max() + 1, np.inf)
        first[tracks] = self.frames[passes][earliest]
        return first


def _passing(scores: Floats) -> Ints:
    return len(scores) - np.sort(scores).searchsorted(_THRESHOLDS)
