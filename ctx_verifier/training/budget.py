"""Measuring what each depth of cut costs on drives that the method has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.decision.budget import KEEP_ALL, MAX_RECALL_LOSS, Budget
from ctx_verifier.decision.pruning import Problem, prune
from ctx_verifier.training.examples import Example
from ctx_verifier.training.folds import Folds
from ctx_verifier.training.held_out import Fitted
from ctx_verifier.training.pairs import Boxes

# The cuts tried are those that would prune these shares of the boxes that cover an object.
_SHARES = np.geomspace(2e-4, 2 * MAX_RECALL_LOSS, 48)
_STANDARD_ERRORS = 1.0
_FEW_OBJECTS = 50
_SCORE_SLACK = 0.1
# Blocks of one recording share their setting, so they understate the loss elsewhere by this much.
_UNSEEN_DRIVE = 3.0


class Coverage(NamedTuple):
    """Which boxes cover which objects. An object counts once for each class that covers it.

    box, target: one entry for each box on an object.
    classes, frames: those of each target.
    """

    box: Ints
    target: Ints
    classes: Ints
    frames: Ints

    @classmethod
    def of(cls, examples: Sequence[Example], class_count: int) -> Coverage:
        """Number the examples' boxes and objects straight through."""
        sizes = np.array([example.covers.shape for example in examples])
        starts = sizes.cumsum(axis=0) - sizes
        box, label = np.concatenate(
            [np.argwhere(each.covers) + start for each, start in zip(examples, starts, strict=True)]
        ).T
        classes = np.concatenate([example.view.classes for example in examples])
        keys, target = np.unique(label * class_count + classes[box], return_inverse=True)
        frames = np.repeat(np.arange(len(sizes)), sizes[:, 1])[keys // class_count]
        return cls(box, target, keys % class_count, frames)

    def lost(self, pruned: Bools) -> Bools:
        """The targets that are left with no box."""
        return ~np.bincount(self.target[~pruned[self.box]], minlength=len(self.classes)).astype(
            bool
        )


def fit_budget(
    fitted: Fitted,
    coverage: Coverage,
    boxes: Boxes,
    class_count: int,
    folds: Folds,
    default: float,
) -> Budget:
    """The loss curves of each mode and class. With several sources, the worst one counts."""
    classes = boxes.classes
    curves = [_curves(each, coverage, classes, class_count, folds) for each in fitted.problems]
    depths, losses = np.array(curves)[list(fitted.problem_of)].swapaxes(0, 1)
    # A class that had no false box has nothing to spend its budget on.
    depths[:, np.bincount(classes[boxes.known & ~boxes.true], minlength=class_count) == 0] = (
        KEEP_ALL
    )
    losses *= _UNSEEN_DRIVE if folds.by_time else 1
    lowest = np.full(class_count, np.inf)
    np.minimum.at(lowest, classes, boxes.scores - _SCORE_SLACK)
    return Budget(depths, losses, default, lowest)


def _curves(
    problem: Problem, coverage: Coverage, classes: Ints, class_count: int, folds: Folds
) -> tuple[Floats, Floats]:
    depths = np.full((class_count, len(_SHARES)), KEEP_ALL)
    for label in np.unique(coverage.classes):
        covering = coverage.box[classes[coverage.box] == label]
        depths[label] = np.quantile(problem.energy.linear[covering], _SHARES)

    shape = (class_count, folds.sources.max() + 1, folds.groups.max() + 1)
    places = (coverage.classes, folds.sources[coverage.frames], folds.groups[coverage.frames])
    cells = np.ravel_multi_index(places, shape)

    def count(chosen: Ints) -> Ints:
        return np.bincount(chosen, minlength=int(np.prod(shape))).reshape(shape)

    covered = count(cells)
    losses = [
        _upper_loss(count(cells[coverage.lost(prune(problem, cuts[classes]))]), covered)
        for cuts in depths.T
    ]
    return depths, np.maximum.accumulate(np.transpose(losses), axis=1)


def _upper_loss(lost: Ints, covered: Ints) -> Floats:
    """(classes,) a loss that unseen drives should stay under, from (classes, sources, drives).

    Losses come in runs within a drive, so the error is that between drives. Weights of
    sqrt(objects) keep one long drive from speaking for all; a drive of a few objects, where one
    loss is a large share, weighs less still.
    """
    weights, rates = covered / np.sqrt(covered + _FEW_OBJECTS), lost / np.maximum(covered, 1)
    total, drives = np.maximum(weights.sum(axis=2), 1e-9), np.count_nonzero(covered, axis=2)
    objects = np.maximum(covered.sum(axis=2), 1)
    mean = (weights * rates).sum(axis=2) / total
    spread = ((weights * (rates - mean[..., None])) ** 2).sum(axis=2)
    error = np.sqrt(spread * drives / np.maximum(drives - 1, 1)) / total
    upper = np.maximum(mean, lost.sum(axis=2) / objects) + _STANDARD_ERRORS * error
    # A few objects cannot show that a loss is small.
    bound: Floats = upper.max(axis=1) + 1 / np.maximum(covered.sum(axis=(1, 2)), 1)
    return bound
