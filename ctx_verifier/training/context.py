"""Fitting the default method."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.calibration import sigmoid
from ctx_verifier.context.features import MISFIT, Feature
from ctx_verifier.context.view import MODES, NO_CAMERA, NO_PAST
from ctx_verifier.decision.correction import Correction, blended
from ctx_verifier.decision.duplicate_coupling import DuplicateCoupling
from ctx_verifier.decision.forest import Forest
from ctx_verifier.decision.method import Method
from ctx_verifier.decision.pruning import SURE, Problem
from ctx_verifier.evaluation.matching import BOX_RULES
from ctx_verifier.training.blend import choose_blend
from ctx_verifier.training.boosting import Goal, fit_forest
from ctx_verifier.training.calibration import fit_calibration
from ctx_verifier.training.evidence_table import Table, tabulate
from ctx_verifier.training.examples import Example
from ctx_verifier.training.folds import Folds
from ctx_verifier.training.held_out import Fitted
from ctx_verifier.training.pairs import Boxes
from ctx_verifier.training.settings import Settings
from ctx_verifier.training.steadiness import steadiness_weights
from ctx_verifier.workers import Workers

BETA = 0.25
_NEEDS = {"history": NO_PAST, "placement": NO_CAMERA}
# (trees, learning rate) for being true and for being needed. Fallback modes get half the trees.
_TRUTH, _NEED = (140, 0.11), (60, 0.14)
_MAX_BOXES = 60_000  # For one forest; more are near copies of these.
_NO_FLOOR, _FLOOR = -100.0, -0.75  # See Correction.floor.


def cross_fit(
    examples: Sequence[Example],
    folds: Folds,
    class_count: int,
    settings: Settings,
    workers: Workers,
) -> Fitted:
    """Fit a forest for each mode and split; choose the blend from the splits' unseen boxes."""
    without = _left_out(examples, folds, settings)
    coupling = None if "mrf" in without else DuplicateCoupling(BETA)
    rules = BOX_RULES[settings.protocol]
    table = tabulate(examples, folds, class_count, without, coupling, rules, settings.seed, workers)
    boxes = Boxes.of(examples)
    sources = folds.sources[boxes.frames]
    lacking = sum(flag for kind, flag in _NEEDS.items() if kind in without)
    modes, forest_of = np.unique(np.arange(MODES) | lacking, return_inverse=True)

    everything = np.ones(len(sources), dtype=np.bool_)
    splits = [(train[boxes.frames], test[boxes.frames]) for train, test in folds.splits]
    splits.append((everything, ~everything))
    starts = [each.logits(boxes.scores, boxes.classes) for each in table.calibrations]
    local = np.select([test for _, test in splits], starts)
    floor = _FLOOR if sources.any() else _NO_FLOOR
    if sources.any():
        table = table._replace(targets=_balanced(table.targets, sources))
        # One curve for all folds: between their curves, pooling would reorder a source's boxes.
        local = starts[-1]
        starts = [_own_odds(boxes, sources, class_count)] * len(splits)

    light = table._replace(evidence=(), calibrations=())
    calls = [
        (light, start, train, test, mode, mode != lacking, without, settings.seed)
        for mode in modes.tolist()
        for (train, test), start in zip(splits, starts, strict=True)
    ]
    forests, results = zip(*workers.map("fitting", _fit_and_judge, calls), strict=True)
    corrections = np.zeros((len(modes), 2, len(sources)))
    for call, result in enumerate(results):
        corrections[call // len(splits)][:, splits[call % len(splits)][1]] = result
    names, _, reasons = zip(*table.features, strict=True)
    steadiness = steadiness_weights(names) * _usable(table.features, without, lacking)
    blends, scores = [], np.zeros(len(sources))
    for index, mode in enumerate(modes.tolist()):
        steadied = table.values @ (steadiness * _usable(table.features, without, mode))
        terms = np.array([local, steadied, corrections[index, 1]])
        blends.append(choose_blend(terms, boxes, _has(table, mode), sources, class_count))
        own = forest_of[table.modes] == index
        scores[own] = blended(blends[index], terms[:, own], boxes.classes[own])
    combiner = Correction(
        forests[len(splits) - 1 :: len(splits)],
        tuple(forest_of.tolist()),
        tuple(blends[index] for index in forest_of),
        floor,
        steadiness,
        names,
        reasons,
        np.median(table.values[boxes.true], axis=0),
    )

    # A frame that lacks more than a mode does, such as a drive's first, is judged in its own mode.
    rows = np.arange(len(sources))
    needs = [corrections[forest_of[table.modes | mode], 0, rows] for mode in modes]
    return Fitted(
        Method(table.calibrations[-1], table.evidence, combiner, coupling),
        scores,
        [_problem(table.pairwise, local, np.maximum(local, floor) + need) for need in needs],
        combiner.forest_of,
    )


def _usable(features: Sequence[Feature], without: Sequence[str], mode: int) -> Bools:
    """The features that are not left out, and that a frame in this mode has."""
    kinds = [feature.kind for feature in features]
    return np.array([kind not in without and not mode & _NEEDS.get(kind, 0) for kind in kinds])


def _has(table: Table, mode: int) -> Bools:
    """The boxes whose frames have all that a mode reads."""
    equipped: Bools = table.modes & ~mode == 0
    return equipped


def _left_out(examples: Sequence[Example], folds: Folds, settings: Settings) -> list[str]:
    """What the user leaves out, and what the data cannot teach."""
    without = list(settings.without)
    if not settings.history or all(example.view.stamp is None for example in examples):
        without.append("history")
    if folds.sources.any() or any(example.view.camera is None for example in examples):
        without.append("placement")
    return without


def _balanced(targets: Floats, sources: Ints) -> Floats:
    """Weigh down the sources with many boxes, so that none outweighs the median one."""
    sizes = np.bincount(sources)
    balanced = targets.copy()
    balanced[1::2] *= np.minimum(np.median(sizes) / sizes, 1)[sources]
    return balanced


def _own_odds(boxes: Boxes, sources: Ints, class_count: int) -> Floats:
    """Each source under its own calibration, so that trees learn context and not who detected."""
    odds = np.zeros(len(sources))
    for source in np.unique(sources[boxes.known]):
        own = sources == source
        known = own & boxes.known
        fitted = fit_calibration(
            boxes.scores[known], boxes.classes[known], boxes.true[known], class_count
        )
        odds[own] = fitted.logits(boxes.scores[own], boxes.classes[own])
    return odds


def _fit_and_judge(
    table: Table,
    odds: Floats,
    train: Bools,
    test: Bools,
    mode: int,
    fallback: bool,
    without: Sequence[str],
    seed: int,
) -> tuple[Forest, Floats]:
    equipped = train & _has(table, mode)
    rows = np.flatnonzero(equipped if equipped.any() else train)
    rows = np.random.default_rng(seed).permutation(rows)[:_MAX_BOXES]
    usable = _usable(table.features, without, mode)
    for_need = usable & [not _counts_company(feature) for feature in table.features]
    true, truth_weight, needed, need_weight = table.targets[:, rows]
    fewer, faster = (2, 1.5) if fallback else (1, 1)
    goals = [
        Goal(labels, weights, np.flatnonzero(columns), trees // fewer, rate * faster)
        for labels, weights, columns, (trees, rate) in (
            (needed, need_weight, for_need, _NEED),
            (true, truth_weight, usable, _TRUTH),
        )
    ]
    forest = fit_forest(table.values[rows], odds[rows], goals, seed)
    chunks = np.array_split(table.values[test], np.count_nonzero(test) // 1000 + 1)
    return forest, np.concatenate([forest.predict(chunk) for chunk in chunks], axis=1)


def _counts_company(feature: Feature) -> bool:
    """Most labelled pedestrians walk in crowds, but being alone is no reason to prune one."""
    return feature.reason == MISFIT and feature.kind != "relational"


def _problem(pairwise: Problem, odds: Floats, worth: Floats) -> Problem:
    energy = pairwise.energy._replace(linear=pairwise.energy.linear + worth)
    return pairwise._replace(energy=energy, sure=sigmoid(odds) >= SURE)
