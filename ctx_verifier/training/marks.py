"""Learning from a person's marks: which boxes are this camera's ghosts, and how deep to cut.

A hundred marks cannot measure a loss of 1% by counting. But a box's keep log odds already say how
likely an object is to need it, so the loss of a cut can be estimated over the whole recording. The
marks then correct that estimate, allowing that some of them are wrong.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, logit, sigmoid
from ctx_verifier.decision.budget import KEEP_ALL
from ctx_verifier.decision.combiner import Correction
from ctx_verifier.decision.method import Assessment
from ctx_verifier.decision.pruning import SURE, join, prune
from ctx_verifier.decision.rescoring import Rescoring
from ctx_verifier.evidence.marked import PLACE_IOUS, Marked, directions
from ctx_verifier.evidence.view import LOOKS, View
from ctx_verifier.geometry import ious
from ctx_verifier.model import Model

MIN_MARKS = 5  # On doubtful tracks of a class that are no duplicates, before its cut may move.
MAX_REMEMBERED = 400  # Marked tracks that a model compares each box with.
_BOXES_OF_TRACK = 8  # That stand for it; more are near copies.
_CURVE_FRAMES = 2500  # On which the loss of each cut is estimated.
_FOLDS = 3

# The log odds that an object needs a box are slope * keep log odds + level, without looks and with
# them. These were fitted on the bundled model's training data, and hold for low keep log odds.
_NEEDED = {False: (1.65, -1.15), True: (0.85, -1.39)}
_HOLDS_BELOW = 0.5
# How far that level strays on a new camera, for a class of the model's own and for a new one.
_LEVEL_SPREAD, _NEW_CLASS_SPREAD = 0.4, 1.0
_LEVELS = np.linspace(-4, 6, 201)
_WRONG_SHARES = np.array([0.02, 0.12])  # A careful person's marks, and a hasty one's.
_CONFIDENCE = 0.8  # With which the level is taken to be no higher. More cuts less deep.
_DEEPEST = 0.5  # Keep log odds.
# Imagined boxes just under each cut. A short recording lacks the hard cases that others will have.
_UNSEEN_BOXES = 40

# Standard deviations of a marked track's weights, in log odds. More lets one mark say more.
_PLACE_SPREAD, _LOOK_SPREAD = 0.7, 0.8
# A ghost is fixed to the camera if boxes have this IoU with its own in this share of the frames,
# for this many seconds. Less would take in a sign that was seen while waiting at a red light.
_FIXED_IOU, _FIXED_SHARE, _FIXED_SECONDS = 0.7, 0.5, 10.0
_FIXED_BOXES, _FIXED_FRAMES = 10, 1000  # The boxes that its track needs, and the frames to search.
_FIXED_GHOST_ODDS = -3.5  # Its one mark takes its keep log odds down to this, below any usual cut.
_COPY_SHARE = 0.5  # A box that lies this much inside a stronger one is a duplicate or a part.


class MarkedTrack(NamedTuple):
    """boxes: each one's view, and its row there."""

    boxes: list[tuple[View, int]]
    real: bool

    @property
    def label(self) -> int:
        """Its class."""
        view, row = self.boxes[0]
        return int(view.classes[row])

    @property
    def place(self) -> Floats:
        """(4,) its median box."""
        return np.asarray(np.median([view.boxes[row] for view, row in self.boxes], axis=0))

    def sample(self) -> list[tuple[View, int]]:
        """A few of its boxes, from all along it."""
        return self.boxes[:: len(self.boxes) // _BOXES_OF_TRACK + 1]


def learn(
    model: Model, views: Sequence[View], tracks: Sequence[MarkedTrack], first_new: int
) -> Model:
    """The model with what the marks teach. Its classes from `first_new` on are new to it."""
    # A duplicate's mark tells what is under it, and not whether the box is needed.
    alone = [track for track in tracks if not _is_copy(track)]
    if not alone:
        return model
    model = _with_looks_of_new_kinds(model, alone)
    learned = _remembering(model, alone[:MAX_REMEMBERED], views)
    sample, new_with_cut = views[:: len(views) // _CURVE_FRAMES + 1], set()
    depths, losses = learned.budget.depths.copy(), learned.budget.losses.copy()
    for looks in {False, any(view.looks for view in sample)}:
        modes = [bool(inputs & LOOKS) == looks for inputs in learned.method.modes]
        cuts, keep = (
            _Cuts(learned, sample, looks),
            np.array([_keep(model, t, looks) for t in alone]),
        )
        labels, real = np.array([(track.label, track.real) for track in alone]).T
        for label in np.unique(labels).tolist():
            telling = (labels == label) & (keep < _HOLDS_BELOW)
            if np.count_nonzero(telling) < MIN_MARKS:
                continue
            spread = _LEVEL_SPREAD if label < first_new else _NEW_CLASS_SPREAD
            levels = _levels(keep[telling], real[telling] > 0, looks, spread)
            for mode in np.flatnonzero(modes):
                before = depths[mode, label], losses[mode, label]
                depths[mode, label], losses[mode, label] = cuts.curve(label, levels, *before)
            if looks and label >= first_new:
                new_with_cut.add(label)
    budget = replace(learned.budget, depths=depths, losses=losses)
    return replace(learned, budget=budget, rescoring=_rescoring(model, sorted(new_with_cut)))


def is_fixed_ghost(track: MarkedTrack, model: Model, views: Sequence[View]) -> bool:
    """Whether a ghost stays in one place of the image, in which no sure object is ever seen."""
    sample, place = views[:: len(views) // _FIXED_FRAMES + 1], track.place[None]
    if track.real or len(track.boxes) < _FIXED_BOXES:
        return False
    stamps = []
    for view in sample:
        overlap = ious(view.boxes, place)[:, 0] * (view.classes == track.label)
        if (model.method.calibration.probabilities(view)[overlap > PLACE_IOUS[0]] >= SURE).any():
            return False
        if overlap.max() >= _FIXED_IOU:
            stamps.append(view.stamp or 0)
    return len(stamps) >= _FIXED_SHARE * len(sample) and bool(np.ptp(stamps) >= _FIXED_SECONDS)


def held_out_figures(
    base: Model, model: Model, views: Sequence[View], tracks: Sequence[MarkedTrack], first_new: int
) -> list[dict[str, Any]]:
    """By class and mark: the tracks, and how many `base` removes, and `model` given the others."""
    removed = np.zeros((2, len(tracks)), np.bool_)
    for fold in range(min(_FOLDS, len(tracks))):
        others = [track for index, track in enumerate(tracks) if index % _FOLDS != fold]
        for own, judge in zip(removed, (base, learn(model, views, others, first_new)), strict=True):
            own[fold::_FOLDS] = [_is_removed(judge, track) for track in tracks[fold::_FOLDS]]
    labels, real = np.array([(track.label, track.real) for track in tracks]).T
    return [
        {"class": model.classes[label]}
        | {
            kind: [int(own.sum()), *removed[:, own].sum(axis=1).tolist()]
            for kind, value in (("ghosts", 0), ("real", 1))
            for own in [(labels == label) & (real == value)]
        }
        for label in np.unique(labels)
    ]


def _assess(model: Model, view: View, looks: bool = True) -> Assessment:
    view = replace(view, looks=view.looks if looks else None)  # A copy, for what a view caches.
    return model.method.assess(view, spared=model.budget.spared(view))


def _is_removed(model: Model, track: MarkedTrack) -> bool:
    cuts, pruned = model.budget.cuts(model.budget.default), []
    for view, row in track.sample():
        assessment = _assess(model, view)
        pruned.append(prune(assessment.problem, cuts[assessment.mode][view.classes])[row])
    return bool(np.mean(pruned) >= 0.5)


def _is_copy(track: MarkedTrack) -> bool:
    covered = []
    for view, row in track.sample():
        box, other, _, (_, inside, _), same_class = replace(view).contacts
        stronger = (box == row) & same_class & (view.scores[other] > view.scores[row])
        covered.append(inside[stronger].max(initial=0) > _COPY_SHARE)
    return bool(np.mean(covered) >= 0.5)


def _with_looks_of_new_kinds(model: Model, tracks: Sequence[MarkedTrack]) -> Model:
    """Teach the marked classes that the network was never taught."""
    appearance = model.appearance
    seen = [
        (view.looks.embeddings[row], track.label, track.real)
        for track in tracks
        for view, row in track.sample()
        if appearance and view.looks and view.looked[row] and not appearance.known[track.label]
    ]
    if appearance is None or not seen:
        return model
    taught = appearance.fitted(*map(np.array, zip(*seen, strict=True))).answering_for_itself()
    evidence = tuple(taught if kind is appearance else kind for kind in model.method.evidence)
    return replace(model, method=replace(model.method, evidence=evidence))


def _remembering(model: Model, tracks: Sequence[MarkedTrack], views: Sequence[View]) -> Model:
    """The model with evidence of the marked tracks, weighted by a ridge regression on the marks."""
    from scipy.optimize import minimize

    marked, spreads = (
        _unweighted(model, tracks),
        np.repeat([_PLACE_SPREAD, _LOOK_SPREAD], len(tracks)),
    )
    offsets, features, ceilings = [], [], np.full(len(tracks), np.inf)
    for index, track in enumerate(tracks):
        boxes = track.sample()
        beliefs = [(_assess(model, view).belief, row) for view, row in boxes]
        offsets.append(np.mean([logit(belief.probabilities)[row] for belief, row in beliefs]))
        features.append(np.mean([marked.resemblances(view)[row] for view, row in boxes], axis=0))
        if is_fixed_ghost(track, model, views):
            ceilings[index] = _FIXED_GHOST_ODDS - max(
                each.keep_log_odds[row] for each, row in beliefs
            )
    # Each class also has a level of its own, so that no track has to account for that.
    levels = np.eye(len(model.classes))[[track.label for track in tracks]]
    design = np.hstack([np.array(features) * spreads, levels])
    sides, wrong = np.where([track.real for track in tracks], 1.0, -1.0), _WRONG_SHARES[0]

    def cost(weights: Floats) -> tuple[float, Floats]:
        agrees = sigmoid(sides * (np.clip(offsets, -4, 4) + design @ weights))
        likelihood = wrong + (1 - 2 * wrong) * agrees
        pull = sides * (1 - 2 * wrong) * agrees * (1 - agrees) / likelihood
        return weights @ weights / 2 - np.log(likelihood).sum(), weights - pull @ design

    fitted = minimize(cost, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x
    place, look = (fitted[: len(spreads)] * spreads).reshape(2, -1)
    # Among images of many sizes, a place in pixels means nothing.
    place = np.minimum(place, ceilings) * (model.camera is not None or not marked.sized)
    marked = replace(marked, weights=np.array([place, look]))
    assert isinstance(model.method.combiner, Correction)
    combiner = model.method.combiner.with_features(marked.features, direct=1.0)
    evidence = (*model.method.evidence, marked)
    return replace(model, method=replace(model.method, evidence=evidence, combiner=combiner))


def _unweighted(model: Model, tracks: Sequence[MarkedTrack]) -> Marked:
    width = model.appearance.network.width if model.appearance else 0
    looks = np.zeros((len(tracks), width), np.float32)
    for index, track in enumerate(tracks):
        if seen := [v.looks.embeddings[row] for v, row in track.boxes if v.looks and v.looked[row]]:
            looks[index] = np.mean(seen, axis=0)
    looked = np.asarray(looks.any(axis=1))
    # Shrunk, so that a lone look keeps a direction.
    centre = looks.sum(axis=0) / np.float32(looked.sum() + 1)
    return Marked(
        classes=np.array([track.label for track in tracks]),
        boxes=np.array([track.place for track in tracks]),
        looks=directions(looks, centre) * looked[:, None],
        centre=centre,
        weights=np.zeros((2, len(tracks))),
        sized=tracks[0].boxes[0][0].camera is not None,
    )


def _keep(model: Model, track: MarkedTrack, looks: bool) -> float:
    odds = [_assess(model, view, looks).belief.keep_log_odds[row] for view, row in track.sample()]
    return float(np.mean(odds))


def _levels(keep: Floats, real: Bools, looks: bool, spread: float) -> tuple[float, float]:
    """What to add to the log odds that a box is needed: the likeliest, and an upper bound."""
    slope, level = _NEEDED[looks]
    agrees = sigmoid((slope * keep + level + _LEVELS[:, None]) * np.where(real, 1, -1))
    wrong = _WRONG_SHARES[:, None, None]
    belief = np.log(wrong + (1 - 2 * wrong) * agrees).sum(axis=2) - 0.5 * (_LEVELS / spread) ** 2
    cumulative = np.exp(belief - belief.max()).sum(axis=0).cumsum()
    median, upper = _LEVELS[cumulative.searchsorted(cumulative[-1] * np.array([0.5, _CONFIDENCE]))]
    return median, upper


class _Cuts:
    """Which of a recording's boxes each depth of cut prunes, with looks or without."""

    def __init__(self, model: Model, views: Sequence[View], looks: bool) -> None:
        views = [view for view in views if view.looks or not looks]
        assessments = [_assess(model, view, looks) for view in views]
        keep = np.concatenate([each.belief.keep_log_odds for each in assessments])
        slope, level = _NEEDED[looks]
        self._needed = slope * keep + level
        self._classes: Ints = np.concatenate([view.classes for view in views])
        self._depths = np.linspace(min(keep.min(), 0), _DEEPEST, 120)
        self._needed_at_cuts = slope * self._depths + level
        problem = join([each.problem for each in assessments])
        self._pruned: Bools = np.array([prune(problem, keep * 0 + cut) for cut in self._depths])

    def curve(
        self, label: int, levels: tuple[float, float], depths: Floats, losses: Floats
    ) -> tuple[Floats, Floats]:
        """A class's new depths and their losses, in place of the given ones.

        The old cut for a loss stays within reach, unless it most likely loses more than that here.
        """
        own = self._classes == label
        if not own.any():
            return depths, losses

        def loss(level: float, unseen: int) -> Floats:
            needed, at_cut = (
                sigmoid(self._needed[own] + level),
                sigmoid(self._needed_at_cuts + level),
            )
            lost = self._pruned[:, own] @ needed + unseen * at_cut
            return np.asarray(np.maximum.accumulate(lost / needed.sum()))

        likely, upper = loss(levels[0], 0), loss(levels[1], _UNSEEN_BOXES)
        # Just under round numbers, as a cut is used if its loss is below the budget.
        budgets = np.append([0.001, 0.002, 0.003], np.linspace(0.005, 0.2, 40)) * (1 - 1e-9)
        budgets = np.pad(budgets, (0, len(depths) - len(budgets)), mode="edge")

        def deepest(cuts: Floats, costs: Floats) -> Floats:
            return np.asarray(np.where(costs <= budgets[:, None], cuts, KEEP_ALL).max(axis=1))

        kept = np.minimum(deepest(depths, losses), deepest(self._depths, likely))
        return np.maximum(deepest(self._depths, upper), kept), budgets


def _rescoring(model: Model, labels: Sequence[int]) -> Rescoring:
    """Let looks move the scores of some new classes, as cautiously as those of any old one."""
    responses = model.rescoring.responses.copy()
    responses[:, :, labels] = responses.max(axis=2, keepdims=True)
    return replace(model.rescoring, responses=responses)
