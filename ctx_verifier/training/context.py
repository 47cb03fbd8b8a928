"""Fitting the default method.

1. measure: the evidence of every box, as one table (table.py)
2. fit a forest for each mode, once without each fold and once on everything
3. choose each mode's blend from the folds' unseen boxes (blend.py)
4. judge those boxes with that blend, for the recall budget and the rescoring
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, sigmoid
from ctx_verifier.decision.budget import unseen
from ctx_verifier.decision.combiner import CONSTANT, SMOOTHED, TREES, Correction, Terms
from ctx_verifier.decision.forest import Forest, Objective, fit_forest
from ctx_verifier.decision.method import Method, mode_for, modes_of
from ctx_verifier.decision.pruning import DuplicateCoupling
from ctx_verifier.evidence.calibration import fit_calibration
from ctx_verifier.evidence.history import USUAL_STEADINESS
from ctx_verifier.evidence.view import LOOKS, PAST
from ctx_verifier.training.blend import TREE_SHARES, TREE_SHARES_WITH_LOOKS, choose_blend, fit_lines
from ctx_verifier.training.data import Fitted, HeldOut, TrainingSet
from ctx_verifier.training.settings import Settings
from ctx_verifier.training.table import Table, measure
from ctx_verifier.workers import Workers

BETA = 0.25  # The MRF's cost for keeping, or pruning, both of two duplicates.
MAX_FOREST_BOXES = 60_000  # One forest learns from a sample of this size; more are near copies.
# Correction.floor for an unknown detector. Lowering it lets a low score alone prune a box.
_UNKNOWN_DETECTOR_FLOOR = -0.75
_NO_FLOOR = -100.0
_PREDICTION_CHUNK = 1000  # Boxes at a time, which bounds memory.


class _Boosting(NamedTuple):
    """The size of one output's ensemble. More trees cost latency in every frame."""

    trees: int
    rate: float

    def reduced(self) -> _Boosting:
        """For a mode that lacks an input: half the trees, learning faster."""
        return _Boosting(self.trees // 2, self.rate * 1.5)


_KEEP_BOOSTING = _Boosting(trees=60, rate=0.14)
_KEEP_BOOSTING_WITH_LOOKS = _Boosting(trees=120, rate=0.25)  # Looks can tell far more.
_TRUTH_BOOSTING = _Boosting(trees=140, rate=0.11)


class _Fit(NamedTuple):
    """One forest of each mode: (n,) masks of the boxes that it learns from and that it judges.

    start: (n,) the calibrated log odds that its first output corrects.
    """

    train: Bools
    test: Bools
    start: Floats


def cross_fit(data: TrainingSet, settings: Settings, workers: Workers) -> Fitted:
    """The method fitted on all the data, and what it makes of boxes that it has not seen."""
    coupling = None if "mrf" in settings.without else DuplicateCoupling(BETA)
    table = measure(data, settings, coupling, workers)
    modes, fits = modes_of(table.evidence), _plan_fits(data, table)
    taught = [_taught_inputs(inputs, data) for inputs in modes]
    forests, outputs = _fit_forests(table, taught, fits, settings.seed, workers)

    boxes, local = data.boxes, _held_out_local(data, table)

    def terms_of(inputs: int, own: Floats) -> Terms:
        smoothed = table.values @ table.smoothing(inputs)
        return Terms(boxes.classes, boxes.scores, local, smoothed, own)

    terms, blends = list(map(terms_of, modes, outputs)), []
    for inputs, learned, own in zip(modes, taught, outputs, strict=True):
        looks = bool(inputs & LOOKS)
        tried = learned if looks else inputs  # Video with looks is too scarce to choose a blend on.
        # Where history speaks, what trees have learned of stills only blurs it.
        shares: Sequence[float] = TREE_SHARES if inputs == learned else TREE_SHARES[:1]
        shares = TREE_SHARES_WITH_LOOKS if looks else shares
        blend = choose_blend(terms_of(tried, own), table.has(tried), data, shares)
        if inputs != tried:  # History adds this much to the smoothed score of a usual box.
            blend[CONSTANT] -= USUAL_STEADINESS * blend[SMOOTHED]
        blends.append(blend)
    for mode, blend in enumerate(blends):
        if not blend[TREES:].any():  # Trees that no class uses would only cost time in every frame.
            forests[mode], blends[mode] = forests[mode].first_output(), blend[:TREES]
    combiner = Correction(
        forests=tuple(forests),
        blends=tuple(blends),
        floor=_UNKNOWN_DETECTOR_FLOOR if data.folds.several_sources else _NO_FLOOR,
        feature_ids=tuple(feature.id for feature in table.features),
        smoothing=table.smoothing(modes[0]),
        typical=table.medians(boxes.true),
    )
    method = Method(table.calibration, table.evidence, combiner, coupling, modes)
    return Fitted(method, _judge_held_out(combiner, modes, terms, table, data))


def _taught_inputs(inputs: int, data: TrainingSet) -> int:
    """The inputs that a mode's trees may read.

    A model of several sources has stills from many detectors and cameras, and video from few.
    Trees that read history would learn from those few alone, so there it only smooths the score.
    """
    return inputs & ~PAST if data.folds.several_sources else inputs


def _plan_fits(data: TrainingSet, table: Table) -> list[_Fit]:
    """One fit for each split, and last the one that the model keeps."""
    boxes = data.boxes
    masks = [(split.train[boxes.frames], split.test[boxes.frames]) for split in data.folds.splits]
    everything = np.ones(len(boxes.scores), dtype=np.bool_)
    masks.append((everything, ~everything))
    if data.folds.several_sources:
        starts = [_log_odds_by_source(data)] * len(masks)
    else:
        calibrations = (*table.split_calibrations, table.calibration)
        starts = [each.logits(boxes.scores, boxes.classes) for each in calibrations]
    return [_Fit(train, test, start) for (train, test), start in zip(masks, starts, strict=True)]


def _log_odds_by_source(data: TrainingSet) -> Floats:
    """Each source under its own calibration, so that trees learn context and not who detected."""
    boxes = data.boxes
    sources, odds = data.folds.sources[boxes.frames], np.zeros(len(boxes.scores))
    for source in np.unique(sources[boxes.known]):
        own = sources == source
        known = own & boxes.known
        calibration = fit_calibration(
            boxes.scores[known], boxes.classes[known], boxes.true[known], len(data.classes)
        )
        odds[own] = calibration.logits(boxes.scores[own], boxes.classes[own])
    return odds


def _held_out_local(data: TrainingSet, table: Table) -> Floats:
    """(n,) local probabilities. For several sources it is one line, the same in every fold."""
    if data.folds.several_sources:
        return sigmoid(table.calibration.logits(data.boxes.scores, data.boxes.classes))
    return table.local


def _fit_forests(
    table: Table, modes: Sequence[int], fits: Sequence[_Fit], seed: int, workers: Workers
) -> tuple[list[Forest], list[Floats]]:
    """Each mode's final forest, and (2, n) every box's outputs from a fit without it."""
    # Frames without images are the usual case as much as those with them, so both get every tree.
    richest = (modes[0], max(inputs for inputs in modes if not inputs & LOOKS))
    needed = [
        (inputs, fit)
        for inputs in dict.fromkeys(modes)
        for fit in fits
        if fit is fits[-1] or (fit.test & table.has(inputs & LOOKS)).any()
    ]
    calls = [(table, fit, inputs, inputs in richest, seed) for inputs, fit in needed]
    forests, outputs = {}, {inputs: np.zeros((2, len(table.values))) for inputs in modes}
    results = workers.map("fitting", _fit_and_predict, calls)
    for (inputs, fit), (forest, predicted) in zip(needed, results, strict=True):
        forests[inputs], outputs[inputs][:, fit.test] = forest, predicted
    return [forests[inputs] for inputs in modes], [outputs[inputs] for inputs in modes]


def _fit_and_predict(
    table: Table, fit: _Fit, inputs: int, richest: bool, seed: int
) -> tuple[Forest, Floats]:
    """A forest that reads only what `inputs` allow, and its (2, t) outputs for the test boxes.

    Keeping a box is learned from the calibrated log odds on, and its truth from the smoothed score.
    """
    with_inputs = fit.train & table.has(inputs)
    rows = np.flatnonzero(with_inputs if with_inputs.any() else fit.train)
    rows = np.random.default_rng(seed).permutation(rows)[:MAX_FOREST_BOXES]
    values, targets, groups = table.values[rows], table.targets.select(rows), table.groups[rows]
    smoothed = values @ table.smoothing(inputs)
    lines = fit_lines(
        smoothed, targets.true > 0, groups, groups.max() + 1, targets.true_weight, ridge=1
    )

    usable = table.usable(inputs)
    may_prune = usable & [feature.prunes for feature in table.features]
    keep, truth = _KEEP_BOOSTING_WITH_LOOKS if inputs & LOOKS else _KEEP_BOOSTING, _TRUTH_BOOSTING
    if not richest:
        keep, truth = keep.reduced(), truth.reduced()
    objectives = [
        Objective(
            fit.start[rows], targets.keep, targets.keep_weight, np.flatnonzero(may_prune), *keep
        ),
        Objective(
            lines.at(smoothed, groups),
            targets.true,
            targets.true_weight,
            np.flatnonzero(usable),
            *truth,
        ),
    ]
    forest = fit_forest(values, objectives, seed)
    tested = table.values[fit.test]
    chunks = np.array_split(tested, len(tested) // _PREDICTION_CHUNK + 1)
    return forest, np.concatenate([forest.predict(chunk) for chunk in chunks], axis=1)


def _judge_held_out(
    combiner: Correction,
    modes: Sequence[int],
    terms: Sequence[Terms],
    table: Table,
    data: TrainingSet,
) -> list[HeldOut]:
    """The steps of `Method.assess` that follow the forest, for all the boxes at once."""
    beliefs = [
        own.belief(blend, combiner.floor) for own, blend in zip(terms, combiner.blends, strict=True)
    ]
    held_out = []
    for inputs in modes:
        # A frame that lacks one of these inputs, such as a drive's first, gets a poorer mode.
        available, index = np.unique(table.inputs & inputs, return_inverse=True)
        mode = np.array([mode_for(each, modes) for each in available])[index]
        support = np.choose(mode, [belief.support for belief in beliefs])
        keep_log_odds = np.choose(mode, [belief.keep_log_odds for belief in beliefs])
        spared = _unseen(data) & table.has(LOOKS) if inputs & LOOKS else False
        problem = table.pairwise.with_unary(terms[0].local, keep_log_odds, spared)
        held_out.append(HeldOut(support, problem))
    return held_out


def _unseen(data: TrainingSet) -> Bools:
    return np.concatenate([unseen(example.view) for example in data.examples])
