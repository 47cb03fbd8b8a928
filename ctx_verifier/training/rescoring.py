"""Choosing how far the context moves the published score, from what that costs on unseen drives."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product, starmap
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.calibration import logit
from ctx_verifier.context.view import NO_PAST
from ctx_verifier.decision.rescoring import MIN_HEIGHT, UNCHANGED, Limits, Rescoring, Response
from ctx_verifier.evaluation.metrics import false_boxes_at_equal_recall
from ctx_verifier.training.budget import Coverage
from ctx_verifier.training.examples import Example
from ctx_verifier.training.folds import Folds
from ctx_verifier.training.held_out import Fitted
from ctx_verifier.training.pairs import Boxes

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


class _HeldOut(NamedTuple):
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


def fit_rescoring(
    fitted: Fitted,
    examples: Sequence[Example],
    boxes: Boxes,
    coverage: Coverage,
    folds: Folds,
    class_count: int,
    rules: str,
) -> tuple[Rescoring, Floats]:
    """For each mode and class, the boldest response that keeps the objects at every threshold.

    Also returns the log odds that the examples' boxes are then published at, out of fold.
    """
    views, tracked = [example.view for example in examples], fitted.method.uses_history
    min_height = MIN_HEIGHT if rules == "driving" else 0.0
    small = np.concatenate([view.boxes[:, 3] - view.boxes[:, 1] < min_height for view in views])
    shortfalls = np.concatenate([view.shortfalls for view in views])
    box_modes = np.array([view.mode for view in views])[boxes.frames]
    # A model of several sources is for yet another detector, on which nothing can be measured.
    responses, measurable = (
        Rescoring.generic(class_count, tracked).responses,
        not folds.sources.any(),
    )

    published = boxes.scores.copy()
    for way, support in enumerate(fitted.supports):
        modes = np.flatnonzero(np.equal(fitted.problem_of, way))
        with_past = tracked and not modes[0] & NO_PAST
        own_shortfalls = shortfalls * with_past if tracked else None
        limits = Limits.of(boxes.scores, own_shortfalls, fitted.problems[way].duplicates, small)
        equipped = (box_modes & NO_PAST == 0) | (not with_past)
        for label in range(class_count if measurable else 0):
            held_out = _held_out((boxes.classes == label) & equipped, boxes, coverage)
            responses[modes, :, label] = _choose(held_out, limits, support, tracked)
        own, response = np.isin(box_modes, modes), Response(*responses[modes[0]][:, boxes.classes])
        published[own] = limits.apply(support, response)[own]
    return Rescoring(responses, min_height, tracked), published


def _held_out(chosen: Bools, boxes: Boxes, coverage: Coverage) -> _HeldOut:
    rows, own = np.flatnonzero(chosen), chosen[coverage.box]
    by_object = np.argsort(coverage.target[own], kind="stable")
    covering = rows.searchsorted(coverage.box[own][by_object])
    starts = np.unique(coverage.target[own][by_object], return_index=True)[1]
    on_nothing = np.bincount(covering, minlength=len(rows)) == 0
    return _HeldOut(rows, boxes.true[rows], boxes.known[rows], on_nothing, covering, starts)


def _choose(held_out: _HeldOut, limits: Limits, support: Floats, tracked: bool) -> Response:
    """The first candidate that is both safe and better than the detector's score."""
    if len(held_out.starts) < _MIN_OBJECTS:
        return UNCHANGED
    limits, support = Limits(*(field[held_out.rows] for field in limits)), support[held_out.rows]
    objects, false_boxes = held_out.objects(limits.raw), held_out.false_boxes(limits.raw)
    least_objects = (1 - _MAX_LOSS) * objects * (objects >= _MIN_PASSING * len(held_out.starts))
    most_phantoms = _MAX_PHANTOM_RATIO * held_out.phantoms(limits.raw).sum()

    shares = [s for s in _LOWERED_SHARES if s <= _MOST_LOWERED_ON_TRACKS or not tracked]
    neutrals = np.quantile(support[held_out.covering], shares).tolist()
    for response in starmap(Response, product(_GAINS, neutrals, _RISE_SHARES)):
        published = limits.apply(support, response)
        if (
            np.all(held_out.objects(published) >= least_objects)
            and held_out.phantoms(published).sum() <= most_phantoms
            and held_out.false_boxes(published) < false_boxes
        ):
            return response
    return UNCHANGED
