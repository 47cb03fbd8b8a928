"""The recall budget: an upper bound on what each depth of cut will cost on unseen drives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.decision.budget import KEEP_ALL, MAX_RECALL_LOSS, Budget
from ctx_verifier.decision.pruning import Problem, prune
from ctx_verifier.training.examples import Example
from ctx_verifier.training.folds import Folds
from ctx_verifier.training.held_out import Fitted
from ctx_verifier.training.pairs import Boxes

# The cuts tried are those that would prune these shares of the boxes that cover an object.
_SHARES = np.geomspace(2e-4, 2 * MAX_RECALL_LOSS, 48)
_CONFIDENCE = 0.95
# One imagined drive differs from the mean loss by this much. A few drives that all lose nothing
# have no spread, and would else look like proof.
_UNSEEN_SPREAD = 0.01
_UNSEEN_TRACK_LOSS = 0.25  # One imagined track loses this share of its frames.
_FEW_OBJECTS = 50  # A drive with fewer has little weight, as one loss is a large share of it.
_FRAMES_PER_TRACK = 25  # Assumed for video whose labels have no track ids.
_SCORE_SLACK = 0.1  # Log odds below the lowest training score that still count as measured.
# The bound is multiplied by this where validation cannot sample what the model will meet: other
# drives, for blocks of one recording, and another kind of detector, for a model of several sources.
_EXTRAPOLATION_FACTOR = 3.0


class Coverage(NamedTuple):
    """Which boxes cover which objects. An object counts once for each class that covers it.

    box, target: one entry for each box on an object.
    classes, frames: those of each target.
    track_shares: the share of its track that each target is, so that they sum to the tracks.
    """

    box: Ints
    target: Ints
    classes: Ints
    frames: Ints
    track_shares: Floats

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
        objects, labels = np.divmod(keys, class_count)
        frames = np.repeat(np.arange(len(sizes)), sizes[:, 1])[objects]

        ids = np.concatenate([example.labels.tracks for example in examples])[objects]
        drives = np.array([example.drive for example in examples])[frames]
        _, track, lengths = np.unique(
            [drives, ids, labels], axis=1, return_inverse=True, return_counts=True
        )
        assumed = np.array([1 if e.view.stamp is None else _FRAMES_PER_TRACK for e in examples])
        length = np.where(ids >= 0, lengths[track.ravel()], assumed[frames])
        return cls(box, target, labels, frames, 1 / length)

    def lost(self, pruned: Bools) -> Bools:
        """The targets that are left with no box."""
        kept_boxes = np.bincount(self.target[~pruned[self.box]], minlength=len(self.classes))
        lost: Bools = kept_boxes == 0
        return lost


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
    losses *= _EXTRAPOLATION_FACTOR if folds.by_time or folds.sources.any() else 1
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
    tracks = np.bincount(coverage.classes, coverage.track_shares, class_count)
    losses = [
        _upper_loss(count(cells[coverage.lost(prune(problem, cuts[classes]))]), covered).max(axis=1)
        + _UNSEEN_TRACK_LOSS / np.maximum(tracks, 1)
        for cuts in depths.T
    ]
    return depths, np.maximum.accumulate(np.transpose(losses), axis=1)


def _upper_loss(lost: Ints, covered: Ints) -> Floats:
    """(classes, sources) Student's upper bound on the loss, from (classes, sources, drives) counts.

    Losses come in runs within a drive, so the drives are the samples. Weights of sqrt(objects) keep
    one long drive from speaking for all, and the degrees of freedom follow from those weights: one
    crowded drive among six empty ones counts as little more than one.
    """
    weights = covered / np.sqrt(covered + _FEW_OBJECTS)
    weights /= np.maximum(weights.sum(axis=2, keepdims=True), 1e-9)
    drives = 1 / np.maximum((weights**2).sum(axis=2), 1e-9)
    freedom = np.maximum(drives - 1, 0.1)

    rates = lost / np.maximum(covered, 1)
    mean = (weights * rates).sum(axis=2)
    pooled = lost.sum(axis=2) / np.maximum(covered.sum(axis=2), 1)
    spread = ((weights * (rates - mean[..., None])) ** 2).sum(axis=2)
    error = np.sqrt((spread * drives + _UNSEEN_SPREAD**2 / drives) / freedom)
    upper = np.maximum(mean, pooled) + stdtrit(freedom, _CONFIDENCE) * error
    return np.where(covered.any(axis=2), np.minimum(upper, 1), 0)
