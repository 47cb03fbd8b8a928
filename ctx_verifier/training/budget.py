"""The recall budget: an upper bound on what each depth of cut will cost on unseen drives."""

from __future__ import annotations

import numpy as np
from scipy.special import stdtrit

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.decision.budget import KEEP_ALL, MAX_RECALL_LOSS, Budget
from ctx_verifier.decision.pruning import Problem, prune
from ctx_verifier.training.data import Fitted, TrainingSet

# The cuts tried are those that would prune these shares of the boxes that cover an object.
_SHARES = np.geomspace(2e-4, 2 * MAX_RECALL_LOSS, 48)
_CONFIDENCE = 0.95
# One imagined drive differs from the mean loss by this much. A few drives that all lose nothing
# have no spread, and would else look like proof.
_UNSEEN_SPREAD = 0.01
_UNSEEN_TRACK_LOSS = 0.25  # One imagined track loses this share of its frames, and at least one.
_FEW_OBJECTS = 50  # A drive with fewer has little weight, as one loss is a large share of it.
_SCORE_SLACK = 0.1  # Log odds below the lowest training score that still count as measured.
# The bound is multiplied by this where validation cannot sample what the model will meet: other
# drives, for blocks of one recording, and another kind of detector, for a model of several sources.
_EXTRAPOLATION_FACTOR = 3.0


def fit_budget(fitted: Fitted, data: TrainingSet, default: float) -> Budget:
    """The loss curves of each mode and class. With several sources, the worst one counts."""
    boxes, class_count = data.boxes, len(data.classes)
    depths = np.array([_depths(each.problem, data) for each in fitted.held_out])
    losses = np.array(
        [
            _losses(each.problem, own, data)
            for each, own in zip(fitted.held_out, depths, strict=True)
        ]
    )
    if data.folds.by_time or data.folds.several_sources:
        losses *= _EXTRAPOLATION_FACTOR
    # A class that had no false box has nothing to spend its budget on.
    false_boxes = np.bincount(boxes.classes[boxes.known & ~boxes.true], minlength=class_count)
    depths[:, false_boxes == 0] = KEEP_ALL
    lowest = np.full(class_count, np.inf)
    np.minimum.at(lowest, boxes.classes, boxes.scores - _SCORE_SLACK)
    return Budget(depths, losses, default, lowest)


def _depths(problem: Problem, data: TrainingSet) -> Floats:
    """(classes, steps) the cuts to try."""
    coverage, depths = data.coverage, np.full((len(data.classes), len(_SHARES)), KEEP_ALL)
    for label in np.unique(coverage.classes):
        covering = coverage.box[data.boxes.classes[coverage.box] == label]
        depths[label] = np.quantile(problem.energy.linear[covering], _SHARES)
    return depths


def _losses(problem: Problem, depths: Floats, data: TrainingSet) -> Floats:
    """(classes, steps) the bound on the loss at each depth, never falling as cuts deepen."""
    coverage, folds = data.coverage, data.folds
    shape = (len(data.classes), folds.sources.max() + 1, folds.groups.max() + 1)
    places = (coverage.classes, folds.sources[coverage.frames], folds.groups[coverage.frames])
    cells = np.ravel_multi_index(places, shape)

    def count(chosen: Ints) -> Ints:
        return np.bincount(chosen, minlength=int(np.prod(shape))).reshape(shape)

    covered, bounds = count(cells), []
    for cuts in depths.T:
        lost = coverage.lost(prune(problem, cuts[data.boxes.classes]))
        bounds.append(_upper_loss(count(cells[lost]), covered).max(axis=1))
    tracks = np.bincount(coverage.classes, coverage.track_shares, len(data.classes))
    objects = np.maximum(covered.sum(axis=(1, 2)), 1)
    unseen_track = np.maximum(_UNSEEN_TRACK_LOSS / np.maximum(tracks, 1), 1 / objects)
    losses: Floats = np.maximum.accumulate(bounds + unseen_track).T
    return losses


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
