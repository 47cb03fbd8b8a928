"""Fitting the default method."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.context.calibration import sigmoid
from ctx_verifier.context.view import MODES
from ctx_verifier.decision.correction import Correction, blended, terms_of
from ctx_verifier.decision.duplicate_coupling import DuplicateCoupling
from ctx_verifier.decision.method import Method
from ctx_verifier.decision.pruning import SURE, Problem
from ctx_verifier.training.blend import choose_blend
from ctx_verifier.training.calibration import fit_calibration
from ctx_verifier.training.evidence_table import tabulate
from ctx_verifier.training.examples import Example
from ctx_verifier.training.folds import Folds
from ctx_verifier.training.forests import Lesson, fit_and_judge
from ctx_verifier.training.held_out import Fitted
from ctx_verifier.training.pairs import Boxes
from ctx_verifier.training.settings import Settings
from ctx_verifier.workers import Workers

BETA = 0.25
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
    table = tabulate(examples, folds, class_count, without, coupling, settings.seed, workers)
    boxes = Boxes.of(examples)
    sources = folds.sources[boxes.frames]
    kinds, targets = sources * class_count + boxes.classes, _balanced(table.targets, sources)
    lesson = Lesson(table.values, table.features, targets, table.modes, kinds, without)
    modes, forest_of = np.unique(np.arange(MODES) | lesson.best_mode, return_inverse=True)

    everything = np.ones(len(sources), dtype=np.bool_)
    splits = [(train[boxes.frames], test[boxes.frames]) for train, test in folds.splits]
    splits.append((everything, ~everything))
    starts = [each.logits(boxes.scores, boxes.classes) for each in table.calibrations]
    local, floor = np.select([test for _, test in splits], starts), _NO_FLOOR
    if sources.any():
        local, floor = starts[-1], _FLOOR
        starts = [_own_odds(boxes, sources, class_count)] * len(splits)

    calls = [
        (lesson, start, train, test, mode, settings.seed)
        for mode in modes.tolist()
        for (train, test), start in zip(splits, starts, strict=True)
    ]
    forests, results = zip(*workers.map("fitting", fit_and_judge, calls), strict=True)
    corrections = np.zeros((len(modes), 2, len(sources)))
    for call, result in enumerate(results):
        corrections[call // len(splits)][:, splits[call % len(splits)][1]] = result

    blends, supports, drives = [], [], folds.groups[boxes.frames]
    for index, mode in enumerate(modes.tolist()):
        steadied = table.values @ lesson.steadiness(mode)
        terms = terms_of(boxes.scores, steadied, corrections[index])
        blends.append(
            choose_blend(terms, boxes, lesson.equipped(mode), sources, drives, class_count)
        )
        supports.append(blended(blends[index], terms, boxes.classes)[1])
    names, _, reasons = zip(*table.features, strict=True)
    combiner = Correction(
        forests[len(splits) - 1 :: len(splits)],
        tuple(forest_of.tolist()),
        tuple(blends[index] for index in forest_of),
        floor,
        lesson.steadiness(lesson.best_mode),
        names,
        reasons,
        np.median(table.values[boxes.true], axis=0),
    )

    # A frame that lacks more than a mode does, such as a drive's first, is judged in its own mode.
    rows = np.arange(len(sources))
    needs = [corrections[forest_of[table.modes | mode], 0, rows] for mode in modes]
    return Fitted(
        Method(table.calibrations[-1], table.evidence, combiner, coupling),
        [np.array(supports)[forest_of[table.modes | mode], rows] for mode in modes],
        [_problem(table.pairwise, local, np.maximum(local, floor) + need) for need in needs],
        combiner.forest_of,
    )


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


def _problem(pairwise: Problem, odds: Floats, worth: Floats) -> Problem:
    energy = pairwise.energy._replace(linear=pairwise.energy.linear + worth)
    return pairwise._replace(energy=energy, sure=sigmoid(odds) >= SURE)
