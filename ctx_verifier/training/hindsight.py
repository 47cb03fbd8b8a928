"""Learning from a recording's hindsight.

A recording shows which boxes went on to form long, steady tracks, which a live frame cannot know.
Trees learn to foresee that from a box's place, shape, past and look. They change no pruning.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats, logit, sigmoid
from ctx_verifier.decision.combiner import SMOOTHED, Correction
from ctx_verifier.decision.forest import Forest, Objective, fit_forest
from ctx_verifier.decision.method import Method, mode_for, modes_of
from ctx_verifier.evidence.history import USUAL_STEADINESS, History, steadiness
from ctx_verifier.evidence.placement import Placement, horizon_of
from ctx_verifier.evidence.view import CAMERA, LOOKS, PAST, View, measure_all
from ctx_verifier.model import Model
from ctx_verifier.training.context import MAX_FOREST_BOXES
from ctx_verifier.workers import Workers

MIN_FRAMES = 30
_ENOUGH_FRAMES = 300  # With fewer, the trees get that much less say.
_TREES, _RATE = 100, 0.12
# Of the new trees' correction, which is applied. With looks, no track limits its effect.
_TREE_SHARE, _TREE_SHARE_WITH_LOOKS = 0.75, 0.25
_EMPHASIS = 0.75  # Hindsight is surer than history, so what it adds is raised by this share.


class _Hindsight(NamedTuple):
    """For n boxes that have a past: (n, k) features, and (n,) log odds live and in hindsight."""

    values: Floats
    live: Floats
    teacher: Floats


def learn(model: Model, drives: Sequence[Sequence[View]], workers: Workers) -> Model:
    """The model with placement as evidence, and with more trees in the modes that have a past."""
    base, video = model.method, [drive for drive in drives if any(view.past for view in drive)]
    placement = Placement(horizon_of([view for drive in video for view in drive]))
    fits, shares = {}, {}
    for looks, share in ((0, _TREE_SHARE), (LOOKS, _TREE_SHARE_WITH_LOOKS)):
        if looks and not any(view.looks for drive in video for view in drive):
            continue
        calls = [(drive, base, placement, bool(looks)) for drive in video]
        parts = list(chain.from_iterable(workers.map("looking back", _look_back, calls)))
        if len(parts) >= MIN_FRAMES:
            hindsight = _Hindsight(*map(np.concatenate, zip(*parts, strict=True)))
            for camera in (0, CAMERA):
                count = len(base.features) + len(placement.features) * bool(camera and model.camera)
                fits[PAST | looks | camera] = hindsight, count
                shares[PAST | looks | camera] = share * min(len(parts) / _ENOUGH_FRAMES, 1)
    forests = dict(zip(fits, workers.map("fitting", _fit_trees, fits.values()), strict=True))

    method = _extend(base, placement, forests, shares)
    inherited = [mode_for(inputs, base.modes) for inputs in method.modes]
    rescoring = replace(model.rescoring, responses=model.rescoring.responses[inherited])
    return replace(
        model, method=method, budget=model.budget.for_modes(inherited), rescoring=rescoring
    )


def _look_back(
    drive: Sequence[View], method: Method, placement: Placement, looks: bool
) -> list[_Hindsight]:
    """Judge each frame with the frames after it as its history, and as it would be live."""
    assert isinstance(method.combiner, Correction)
    backwards, parts = History(), []
    futures = [
        backwards.update(replace(view, stamp=-(view.stamp or 0))) for view in reversed(drive)
    ]
    for seen, future in zip(drive, reversed(futures), strict=True):
        if seen.past is None or (looks and seen.looks is None):
            continue
        view = replace(seen, past=future, looks=seen.looks if looks else None)
        backward = logit(method.assess(view).belief.probabilities)
        view.past = seen.past
        live = method.assess(view)
        forward = logit(live.belief.probabilities)
        # The odds if history said nothing. A still's would not do: its mode has other trees.
        weights = method.combiner.blends[live.mode][SMOOTHED, view.classes]
        alone = forward - weights * (steadiness(view) - USUAL_STEADINESS)
        both_ways = (backward + forward) / 2
        places = measure_all([placement], view, live.local, view.inputs)
        values = np.concatenate([live.evidence, places], axis=1)
        parts.append(_Hindsight(values, forward, both_ways + _EMPHASIS * (both_ways - alone)))
    return parts


def _fit_trees(hindsight: _Hindsight, columns: int) -> Forest:
    """Trees that move the live log odds towards hindsight's, from the first `columns` features."""
    rows = np.random.default_rng(0).permutation(len(hindsight.live))[:MAX_FOREST_BOXES]
    labels, weights = sigmoid(hindsight.teacher[rows]), np.ones(len(rows))
    objective = Objective(hindsight.live[rows], labels, weights, np.arange(columns), _TREES, _RATE)
    return fit_forest(hindsight.values[rows], [objective], seed=0)


def _extend(
    base: Method, placement: Placement, new_trees: dict[int, Forest], shares: dict[int, float]
) -> Method:
    """The base method with placement as evidence, and with one more output in some modes."""
    combiner, evidence = base.combiner, (*base.evidence, placement)
    assert isinstance(combiner, Correction)
    modes, forests, blends = modes_of(evidence), [], []
    for inputs in modes:
        inherited = mode_for(inputs, base.modes)
        forest, blend = combiner.forests[inherited], combiner.blends[inherited]
        if inputs in new_trees:
            forest = forest.beside(new_trees[inputs])
            blend = np.pad(blend, ((0, 1), (0, 0)), constant_values=shares[inputs])
        forests.append(forest)
        blends.append(blend)
    extended = combiner.with_features(placement.features)
    extended = replace(extended, forests=tuple(forests), blends=tuple(blends))
    return replace(base, evidence=evidence, combiner=extended, modes=modes)
