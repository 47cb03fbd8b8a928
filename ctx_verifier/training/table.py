"""The default method's training table: every box's evidence, and what it is to learn of the box."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress, groupby
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.decision.pruning import Coupling, Problem, join
from ctx_verifier.evaluation.matching import objects
from ctx_verifier.evidence.appearance import Appearance
from ctx_verifier.evidence.calibration import TREND_SHARE, Calibration, fit_calibration
from ctx_verifier.evidence.examples import Boxes, Example
from ctx_verifier.evidence.history import TrackEvidence
from ctx_verifier.evidence.layout import Layout
from ctx_verifier.evidence.overlap import Overlap
from ctx_verifier.evidence.placement import Placement, horizon_of
from ctx_verifier.evidence.view import DUPLICATE_IOU, Evidence, Feature, has_inputs, measure_all
from ctx_verifier.evidence.vote import InvariantVote, fit_invariant_vote
from ctx_verifier.geometry import areas, intersections, ious
from ctx_verifier.training.data import TrainingSet
from ctx_verifier.training.settings import Settings
from ctx_verifier.workers import Workers

_FIT_FRAMES = 4000  # Calibration and the vote are fitted on about this many; more gain nothing.
# The weights of boxes that are neither plainly true nor plainly phantoms. Each speaks for its box,
# so raising one makes the model gentler with boxes of that kind.
_IGNORED_OBJECT_WEIGHT = 0.1  # On an object that the scoring rules do not count.
_FRAGMENT_WEIGHT = 0.3  # On part of an object that has no other box.
_UNLABELLED_WEIGHT = 0.03  # On what was not labelled, such as something small.
# A fragment has over this share of itself inside an object, and shows over this share of that.
_FRAGMENT_INSIDE, _FRAGMENT_SIZE = 0.5, 0.1


class Targets(NamedTuple):
    """What the forest's two outputs learn of n boxes: (n,) labels of 0 or 1, and their weights."""

    keep: Floats
    keep_weight: Floats
    true: Floats
    true_weight: Floats

    def select(self, rows: Ints) -> Targets:
        """Those of some boxes."""
        return Targets(*(field[rows] for field in self))


class Table(NamedTuple):
    """One row for each of a training set's n boxes.

    calibration, evidence: fitted on all the examples, for the model.
    split_calibrations: fitted on each split's training examples.
    local, values: (n,) and (n, k), out of fold, as a fit flatters the drives that it saw.
    inputs: (n,) the optional inputs that each box's frame has.
    groups: (n,) a number for each pair of a source and a class.
    pairwise: the MRF of all the frames, without the boxes' own costs.
    without: the groups of features that no tree may read.
    """

    calibration: Calibration
    evidence: tuple[Evidence, ...]
    split_calibrations: Sequence[Calibration]
    local: Floats
    values: Floats
    inputs: Ints
    groups: Ints
    targets: Targets
    pairwise: Problem
    without: Sequence[str]

    @property
    def features(self) -> list[Feature]:
        """The columns of `values`."""
        return list(chain.from_iterable(kind.features for kind in self.evidence))

    def has(self, inputs: int) -> Bools:
        """(n,) the boxes whose frames have all these inputs."""
        has_all: Bools = has_inputs(self.inputs, inputs)
        return has_all

    def usable(self, inputs: int) -> Bools:
        """(k,) the features that can be measured from these inputs, and are not left out."""
        return np.array(
            [
                has_inputs(inputs, kind.needs) and feature.group not in self.without
                for kind in self.evidence
                for feature in kind.features
            ]
        )

    def medians(self, chosen: Bools) -> Floats:
        """(k,) each feature's median over those of some boxes for which it was measured."""
        columns = iter(self.values.T)
        return np.array(
            [
                np.median(next(columns)[rows if rows.any() else chosen])
                for kind in self.evidence
                for rows in [chosen & self.has(kind.needs)]
                for _ in kind.features
            ]
        )

    def smoothing(self, inputs: int) -> Floats:
        """(k,) the weights of the smoothed score, given these inputs."""
        weights = np.array([feature.smoothing for feature in self.features], dtype=np.float32)
        return weights * self.usable(inputs)


class _Rows(NamedTuple):
    """The part of a table for some consecutive frames."""

    local: Floats
    values: Floats
    targets: Targets
    pairwise: Problem


def measure(
    data: TrainingSet, settings: Settings, coupling: Coupling | None, workers: Workers
) -> Table:
    """Fit what learns from labels for each split, and measure its test frames with that."""
    examples, folds = data.examples, data.folds
    # Detectors differ, so the bends of their pooled calibration say nothing of the next one.
    trend_share = 1.0 if folds.several_sources else TREND_SHARE
    subsets = [*(list(compress(examples, split.train)) for split in folds.splits), list(examples)]
    fits = [
        (subset[:: len(subset) // _FIT_FRAMES + 1], len(data.classes), trend_share, settings.seed)
        for subset in subsets
    ]
    calibrations, votes = zip(*workers.map("calibrating", _fit_local, fits), strict=True)
    looks = _fit_appearance(data, subsets, workers)
    learned = [(vote, *appearance) for vote, appearance in zip(votes, looks, strict=True)]

    fixed = _fixed_evidence(data, settings)
    split_of = np.argmax([split.test for split in folds.splits], axis=0).tolist()
    runs = groupby(zip(examples, split_of, strict=True), lambda pair: (pair[0].drive, pair[1]))
    calls = [
        ([example for example, _ in run], calibrations[split], (*fixed, *learned[split]), coupling)
        for (_, split), run in runs
    ]
    rows = _concatenate(workers.map("measuring", _measure_frames, calls))
    sources = folds.sources[data.boxes.frames]
    return Table(
        calibration=calibrations[-1],
        evidence=(*fixed, *learned[-1]),
        split_calibrations=calibrations[:-1],
        local=rows.local,
        values=rows.values,
        inputs=np.array([example.view.inputs for example in examples])[data.boxes.frames],
        groups=sources * len(data.classes) + data.boxes.classes,
        targets=_balanced(rows.targets, sources),
        pairwise=rows.pairwise,
        without=settings.without,
    )


def _fixed_evidence(data: TrainingSet, settings: Settings) -> list[Evidence]:
    """The kinds that need no labels, less those that are left out or that the data cannot teach."""
    views = [example.view for example in data.examples]
    evidence: list[Evidence] = [Layout(), Overlap()]
    # Places are shares of the image, so they also serve a set of photos of many sizes.
    sizes_known = not data.folds.several_sources and all(view.camera for view in views)
    if sizes_known and "placement" not in settings.without:
        evidence.append(Placement(horizon_of(views)))
    video = any(view.stamp is not None for view in views)
    if video and settings.history and "history" not in settings.without:
        evidence.append(TrackEvidence())
    return evidence


def _fit_local(
    examples: Sequence[Example], class_count: int, trend_share: float, seed: int
) -> tuple[Calibration, InvariantVote]:
    calibration = fit_calibration(*Boxes.of(examples).labelled(), class_count, trend_share)
    return calibration, fit_invariant_vote(examples, class_count, seed)


def _fit_appearance(
    data: TrainingSet, subsets: Sequence[Sequence[Example]], workers: Workers
) -> list[list[Appearance]]:
    """For each subset of the examples its appearance evidence, or none if nothing was looked at."""
    if data.appearance is None:
        return [[] for _ in subsets]
    looked = np.concatenate([example.view.looked for example in data.examples])
    # No budget can be measured for a class that no image shows.
    seen = np.bincount(data.boxes.classes[looked], minlength=len(data.classes)) > 0
    appearance = replace(data.appearance, readout=data.appearance.readout * seen[:, None])
    if data.folds.several_sources and appearance.known[seen].all():
        return [[appearance] for _ in subsets]  # Its answers hold for any detector as they are.
    calls = [(appearance, subset) for subset in subsets]
    return [[each] for each in workers.map("learning looks", _learn_looks, calls)]


def _learn_looks(appearance: Appearance, examples: Sequence[Example]) -> Appearance:
    """From true boxes and false ones. A duplicate is left out, as it looks just like a true box."""
    parts = []
    for example in examples:
        if looks := example.view.looks:
            view, true = example.view, example.true
            is_copy = (ious(view.boxes, view.boxes[true]) >= DUPLICATE_IOU) & (
                view.classes[:, None] == view.classes[true]
            )
            rows = looks.looked & (true | example.known & ~is_copy.any(axis=1))
            parts.append((looks.embeddings[rows], view.classes[rows], true[rows]))
    if not parts:
        return appearance
    return appearance.fitted(*map(np.concatenate, zip(*parts, strict=True)))


def _measure_frames(
    examples: Sequence[Example],
    calibration: Calibration,
    evidence: Sequence[Evidence],
    coupling: Coupling | None,
) -> _Rows:
    frames = []
    for example in examples:
        view = replace(example.view)  # A copy, so that what it caches is freed with it.
        local = calibration.probabilities(view)
        values = measure_all(evidence, view, local, view.inputs).astype(np.float32)
        frames.append(
            _Rows(local, values, targets(example), Problem.pairwise(view, local, coupling))
        )
    return _concatenate(frames)


def _concatenate(parts: Sequence[_Rows]) -> _Rows:
    return _Rows(
        local=np.concatenate([part.local for part in parts]),
        values=np.concatenate([part.values for part in parts]),
        targets=Targets(*np.concatenate([part.targets for part in parts], axis=1)),
        pairwise=join([part.pairwise for part in parts]),
    )


def targets(example: Example) -> Targets:
    """What to learn of a frame's boxes, under the safety rules.

    An object's only box is never a phantom: not when it is loose, of the wrong class, or on
    just the visible part of a half-hidden object. Nor is a box too small to have been labelled.
    """
    true, false = example.true, example.known & ~example.true
    fragment = _only_fragment(example)
    needed = true | _best_cover(example) | fragment
    phantom = false & ~needed
    keep_weight = np.select(
        [false & fragment, needed | phantom], [_FRAGMENT_WEIGHT, 1], _UNLABELLED_WEIGHT
    )
    true_weight = true + phantom + _IGNORED_OBJECT_WEIGHT * (needed & ~example.known)
    return Targets(
        keep=(~phantom).astype(np.float32),
        keep_weight=keep_weight.astype(np.float32),
        true=needed.astype(
            np.float32
        ),  # So that a real object that the rules ignore is no phantom.
        true_weight=true_weight.astype(np.float32),
    )


def _best_cover(example: Example) -> Bools:
    """The boxes that are the strongest of their class on some object."""
    view, covers = example.view, example.covers
    rank = np.argsort(np.argsort(-view.scores, kind="stable"))
    outranks = (view.classes[:, None] == view.classes) & (rank[:, None] > rank)
    best: Bools = (covers & (outranks.astype(np.float32) @ covers == 0)).any(axis=1)
    return best


def _only_fragment(example: Example) -> Bools:
    """The boxes that lie mostly inside an object that no box covers, and are a fair part of it."""
    boxes = example.view.boxes
    bare = example.labels.boxes[objects(example.labels) & ~example.covers.any(axis=0)]
    shared = intersections(boxes, bare)
    inside = (shared > _FRAGMENT_INSIDE * areas(boxes)[:, None]) & (
        shared > _FRAGMENT_SIZE * areas(bare)
    )
    return np.asarray(inside.any(axis=1))


def _balanced(targets: Targets, sources: Ints) -> Targets:
    """Weigh down the sources with many boxes, so that none outweighs the median one."""
    sizes = np.bincount(sources)
    scale = np.minimum(np.median(sizes) / sizes, 1)[sources]
    return targets._replace(
        keep_weight=(targets.keep_weight * scale).astype(np.float32),
        true_weight=(targets.true_weight * scale).astype(np.float32),
    )
