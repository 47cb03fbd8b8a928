"""The recall budget: an upper bound on what each depth of cut will cost on unseen drives."""

from __future__ import annotations

import numpy as np
from scipy.special import stdtrit

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.decision.budget import KEEP_ALL, MAX_RECALL_LOSS, Budget
from ctx_verifier.decision.pruning import Problem, prune
from ctx_verifier.evidence.view import LOOKS, has_inputs
from ctx_verifier.frames import PEOPLE
from ctx_verifier.training.data import Fitted, TrainingSet

# The cuts tried are those that would prune these shares of the boxes that cover an object.
_SHARES = np.geomspace(2e-4, 2 * MAX_RECALL_LOSS, 48)
_CONFIDENCE = 0.95
# One imagined drive differs from the mean loss by this much. A few drives that all lose nothing
# have no spread, and would else look like proof.
_UNSEEN_SPREAD = 0.01
_UNSEEN_TRACK_LOSS = 0.25  # One imagined track loses this share of its frames, and at least one.
_FEW_OBJECTS = 50  # A drive with fewer has little weight, as one loss is a large share of it.
_FEW_OBJECTS_IN_SOURCE = 300  # The same for a source: its losses are a share of at least so many.
_LIKELY_PERSON = 0.0  # Log odds: a score of a half.
_SCORE_SLACK = 0.1  # Log odds below the lowest training score that still count as measured.
# The bound is multiplied by this where validation cannot sample what the model will meet: other
# drives, for blocks of one recording, and another kind of detector, for a model of several sources.
_EXTRAPOLATION_FACTOR = 3.0
# With looks, or with this many, the sources do sample cameras and detectors.
_MANY_SOURCES = 6
# The margins then, on the bound of all of them together and, with looks, on the loss of the
# worst. Lowering either prunes more, at more risk.
_CAMERAS_FACTOR, _WORST_SOURCE_FACTOR = 1.75, 2.0


def fit_budget(fitted: Fitted, data: TrainingSet, default: float) -> Budget:
    """The loss curves of each mode and class. With several sources, the worst one counts."""
    boxes, class_count = data.boxes, len(data.classes)
    inputs = np.array([example.view.inputs for example in data.examples])[data.coverage.frames]
    curves = [
        # Only frames with looks can show what a cut on looks costs.
        _curve(held_out.problem, data, has_inputs(inputs, needs & LOOKS), bool(needs & LOOKS))
        for needs, held_out in zip(fitted.method.modes, fitted.held_out, strict=True)
    ]
    depths, losses = map(np.array, zip(*curves, strict=True))
    # A class that had no false box has nothing to spend its budget on.
    false_boxes = np.bincount(boxes.classes[boxes.known & ~boxes.true], minlength=class_count)
    depths[:, false_boxes == 0] = KEEP_ALL
    lowest = np.full(class_count, np.inf)
    np.minimum.at(lowest, boxes.classes, boxes.scores - _SCORE_SLACK)
    # People in the dark, on wheels or behind glass can look like nothing to the network.
    highest = np.where(np.isin(data.classes, PEOPLE), _LIKELY_PERSON, np.inf)
    return Budget(depths, losses, default, lowest, highest)


def _curve(
    problem: Problem, data: TrainingSet, counted: Bools, with_looks: bool
) -> tuple[Floats, Floats]:
    """(classes, steps) the cuts to try, and the bound on the loss of the `counted` targets at each.

    The bound never falls as cuts deepen.
    """
    coverage, folds, class_count = data.coverage, data.folds, len(data.classes)
    depths = np.full((class_count, len(_SHARES)), KEEP_ALL)
    for label in np.unique(coverage.classes[counted]):
        covering = coverage.box[(counted & (coverage.classes == label))[coverage.target]]
        depths[label] = np.quantile(problem.energy.linear[covering], _SHARES)

    shape = (class_count, folds.sources.max() + 1, folds.groups.max() + 1)
    places = (coverage.classes, folds.sources[coverage.frames], folds.groups[coverage.frames])
    cells = np.ravel_multi_index(places, shape)

    def count(chosen: Bools) -> Ints:
        return np.bincount(cells[chosen], minlength=int(np.prod(shape))).reshape(shape)

    covered = count(counted)
    tracks = np.bincount(coverage.classes, coverage.track_shares * counted, class_count)
    objects = np.maximum(covered.sum(axis=(1, 2)), 1)
    unseen_track = np.maximum(_UNSEEN_TRACK_LOSS / np.maximum(tracks, 1), 1 / objects)
    factor = _EXTRAPOLATION_FACTOR if folds.by_time or folds.several_sources else 1.0
    # From boxes alone, little is gained by pruning people, so they keep the stricter bound.
    many = (covered.any(axis=2).sum(axis=1) >= _MANY_SOURCES) & ~np.isin(data.classes, PEOPLE)
    sampled = many | (with_looks and folds.several_sources)
    bounds, margin = [], _WORST_SOURCE_FACTOR if with_looks else _EXTRAPOLATION_FACTOR
    for cuts in depths.T:
        lost = count(counted & coverage.lost(prune(problem, cuts[data.boxes.classes])))
        strict = factor * (_upper_loss(lost, covered).max(axis=1) + unseen_track)
        bounds.append(
            np.where(sampled, _loss_over_cameras(lost, covered, margin) + unseen_track, strict)
        )
    return depths, np.maximum.accumulate(bounds).T


def _loss_over_cameras(lost: Ints, covered: Ints, margin: float) -> Floats:
    """(classes,) the bound for sources that are each too small to bound on their own.

    The drives of all sources are one sample. The worst source's loss, times `margin`, must fit too.
    """
    together = _upper_loss(lost.sum(axis=1, keepdims=True), covered.sum(axis=1, keepdims=True))
    each = lost.sum(axis=2) / np.maximum(covered.sum(axis=2), _FEW_OBJECTS_IN_SOURCE)
    bound: Floats = np.maximum(_CAMERAS_FACTOR * together[:, 0], margin * each.max(axis=1))
    return bound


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
