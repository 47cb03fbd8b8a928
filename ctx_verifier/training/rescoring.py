"""Choosing how far the context moves the published score, from what that costs on unseen drives."""

from __future__ import annotations

from itertools import product, starmap
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, logit
from ctx_verifier.decision.method import mode_for
from ctx_verifier.decision.rescoring import MIN_HEIGHT, UNCHANGED, Limits, Rescoring, Response
from ctx_verifier.evaluation.metrics import false_boxes_at_equal_recall
from ctx_verifier.evidence.view import PAST
from ctx_verifier.training.data import Fitted, TrainingSet

_GAINS = (1.2, 0.6, 0.3)
_RISE_SHARES = (1.0, 0.35)
# The neutral support is set so that the context speaks against this share of the boxes on objects.
# More passes fewer phantoms, but along tracks it soon delays new objects.
_LOWERED_SHARES = (0.5, 0.4, 0.3, 0.23, 0.17, 0.12, 0.08, 0.04)
_MOST_LOWERED_ON_TRACKS = 0.17
_THRESHOLDS = logit(np.arange(0.05, 0.96, 0.05))
# The share of objects that rescoring may lose at a threshold. The rest of the 1% is left for
# pruning, and for the difference between drives.
_MAX_LOSS = 0.007
_MIN_PASSING = 0.1  # A threshold that passes a smaller share of the objects is too noisy to count.
_MAX_PHANTOM_RATIO = 1.03  # Boxes on nothing, published to raw. Many are unlabelled objects.
_MIN_OBJECTS = 100  # A class with fewer cannot show that rescoring is safe, and keeps its scores.


def fit_rescoring(fitted: Fitted, data: TrainingSet) -> tuple[Rescoring, Floats]:
    """For each mode and class, the boldest response that keeps the objects at every threshold.

    Also returns the log odds that the training boxes are then published at, out of fold.
    """
    boxes, modes, tracked = data.boxes, fitted.method.modes, fitted.method.uses_history
    views = [example.view for example in data.examples]
    min_height = MIN_HEIGHT if data.rules == "driving" else 0.0
    small = np.concatenate([view.boxes[:, 3] - view.boxes[:, 1] < min_height for view in views])
    shortfalls = np.concatenate([view.shortfalls for view in views])
    inputs = np.array([view.inputs for view in views])[boxes.frames]
    own_mode = np.array([mode_for(view.inputs, modes) for view in views])[boxes.frames]

    # A model of several sources keeps these: it is for a detector that cannot be measured here.
    responses = Rescoring.generic(modes, len(data.classes)).responses
    published = boxes.scores.copy()
    for mode, (support, problem) in enumerate(fitted.held_out):
        known_shortfalls = shortfalls if modes[mode] & PAST else np.zeros_like(shortfalls)
        limits = Limits.of(
            boxes.scores, known_shortfalls if tracked else None, problem.duplicates, small
        )
        if not data.folds.several_sources:
            has_inputs = modes[mode] & ~inputs == 0
            for label in range(len(data.classes)):
                own = _ClassBoxes.of((boxes.classes == label) & has_inputs, data)
                responses[mode, :, label] = _choose(own, limits, support, tracked)
        response = Response(*responses[mode][:, boxes.classes])
        published = np.where(own_mode == mode, limits.apply(support, response), published)
    return Rescoring(responses, min_height, tracked), published


def _choose(boxes: _ClassBoxes, limits: Limits, support: Floats, tracked: bool) -> Response:
    """The first candidate that is both safe and better than the detector's score."""
    if len(boxes.starts) < _MIN_OBJECTS:
        return UNCHANGED
    limits, support = Limits(*(field[boxes.rows] for field in limits)), support[boxes.rows]
    objects, false_boxes = boxes.objects(limits.raw), boxes.false_boxes(limits.raw)
    least_objects = (1 - _MAX_LOSS) * objects * (objects >= _MIN_PASSING * len(boxes.starts))
    most_phantoms = _MAX_PHANTOM_RATIO * boxes.phantoms(limits.raw).sum()

    shares = [s for s in _LOWERED_SHARES if s <= _MOST_LOWERED_ON_TRACKS or not tracked]
    neutrals = np.quantile(support[boxes.covering], shares).tolist()
    for response in starmap(Response, product(_GAINS, neutrals, _RISE_SHARES)):
        published = limits.apply(support, response)
        if (
            np.all(boxes.objects(published) >= least_objects)
            and boxes.phantoms(published).sum() <= most_phantoms
            and boxes.false_boxes(published) < false_boxes
        ):
            return response
    return UNCHANGED


class _ClassBoxes(NamedTuple):
    """The n out-of-fold boxes of one class, and the objects that they cover.

    rows: (n,) which of all the boxes they are.
    covering: indices into those n, object by object; `starts` is where each object's begin.
    """

    rows: Ints
    true: Bools
    known: Bools
    on_nothing: Bools
    covering: Ints
    starts: Ints

    @classmethod
    def of(cls, chosen: Bools, data: TrainingSet) -> _ClassBoxes:
        """The training boxes that a mask picks."""
        boxes, coverage = data.boxes, data.coverage
        rows, own = np.flatnonzero(chosen), chosen[coverage.box]
        by_object = np.argsort(coverage.target[own])
        covering = rows.searchsorted(coverage.box[own][by_object])
        starts = np.unique(coverage.target[own][by_object], return_index=True)[1]
        on_nothing = np.bincount(covering, minlength=len(rows)) == 0
        return cls(rows, boxes.true[rows], boxes.known[rows], on_nothing, covering, starts)

    def objects(self, scores: Floats) -> Ints:
        """The number of objects covered at each of _THRESHOLDS."""
        return _passing(np.maximum.reduceat(scores[self.covering], self.starts))

    def phantoms(self, scores: Floats) -> Ints:
        """The number of boxes on nothing at each of _THRESHOLDS."""
        return _passing(scores[self.on_nothing])

    def false_boxes(self, scores: Floats) -> float:
        """False boxes at equal recall."""
        return false_boxes_at_equal_recall(scores[self.known], self.true[self.known])


def _passing(scores: Floats) -> Ints:
    return len(scores) - np.sort(scores).searchsorted(_THRESHOLDS)
