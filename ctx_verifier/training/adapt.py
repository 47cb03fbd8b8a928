"""Fitting the bundled model to one camera and detector, without labels.

Hindsight is the teacher: a recording shows which boxes went on to form long, steady tracks, which
a live frame cannot know. Trees learn to foresee that from a box's place, shape and past.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats, logit, sigmoid
from ctx_verifier.decision.combiner import Correction
from ctx_verifier.decision.forest import Forest, Objective, fit_forest
from ctx_verifier.decision.method import Method, mode_for, modes_of
from ctx_verifier.errors import InputError
from ctx_verifier.evidence.history import History
from ctx_verifier.evidence.placement import Placement, horizon_of
from ctx_verifier.evidence.view import CAMERA, LOOKS, PAST, View, measure_all
from ctx_verifier.model import Model
from ctx_verifier.recordings import Recording
from ctx_verifier.screening import Screen, scale_for_fitting
from ctx_verifier.training.context import MAX_FOREST_BOXES
from ctx_verifier.training.data import common_camera
from ctx_verifier.workers import Workers

MIN_FRAMES = 300
_TREES, _RATE = 100, 0.12
_TREE_SHARE = 0.75  # Of the new trees' correction, which is applied.
_EMPHASIS = 0.75  # Hindsight is surer than history, so what it adds is raised by this share.


class _Hindsight(NamedTuple):
    """For n boxes that have a past: (n, k) features, and (n,) log odds live and in hindsight."""

    values: Floats
    live: Floats
    teacher: Floats


def adapt(
    recordings: Sequence[Recording],
    *,
    base: Model | None = None,
    score_scale: str | None = None,
    jobs: int = -1,
    progress: bool = False,
) -> Model:
    """A model that ranks these recordings' detector better. It prunes as `base` does.

    base: a model for any camera and detector; the bundled one when None.
    """
    base = base or Model.bundled()
    if not isinstance(base.method.combiner, Correction) or base.method.modes[0] & ~LOOKS != PAST:
        raise InputError("only a `context` model with history and no placement can be adapted")
    frames = [frame for recording in recordings for frame in recording.frames]
    scale, camera = scale_for_fitting(frames, score_scale), common_camera(frames)
    drives = _views(recordings, Screen(base.classes, scale))
    placement = Placement(horizon_of([view for drive in drives for view in drive]))

    workers = Workers(jobs, progress)
    calls = [(drive, base.method, placement) for drive in drives]
    parts = list(chain.from_iterable(workers.map("looking back", _look_back, calls)))
    if sum(len(part.live) for part in parts) < MIN_FRAMES:
        raise InputError("adapting needs stamps that advance, less than a second apart")
    hindsight = _Hindsight(*map(np.concatenate, zip(*parts, strict=True)))

    # Modes without a past get no new trees: hindsight has little to teach of a single frame.
    without_placement = len(base.method.features)
    columns = {
        PAST | CAMERA: hindsight.values.shape[1] if camera else without_placement,
        PAST: without_placement,
    }
    forests = workers.map("fitting", _fit_trees, [(hindsight, count) for count in columns.values()])
    method = _extend(
        base.method, base.method.combiner, placement, dict(zip(columns, forests, strict=True))
    )

    inherited = [mode_for(inputs, base.method.modes) for inputs in method.modes]
    budget = base.budget.for_modes(inherited)
    rescoring = replace(base.rescoring, responses=base.rescoring.responses[inherited])
    info = base.info | {
        "adapted_to": [recording.name for recording in recordings],
        "validation": {"folds": "none: adapted without labels", "figures": []},
        "warnings": [],
    }
    return Model(base.classes, scale, camera, method, budget, rescoring, info)


def _views(recordings: Sequence[Recording], screen: Screen) -> list[list[View]]:
    """The frames of video that hold something to judge, drive by drive."""
    drives = [
        [view for frame in each.frames if frame.stamp is not None and (view := screen(frame).view)]
        for each in recordings
    ]
    if (count := sum(map(len, drives))) < MIN_FRAMES:
        raise InputError(
            f"adapting needs at least {MIN_FRAMES} frames of video with boxes of the classes "
            f"{', '.join(screen.classes)}, and there are {count}"
        )
    return list(filter(None, drives))


def _look_back(drive: Sequence[View], method: Method, placement: Placement) -> list[_Hindsight]:
    """Judge each frame alone, with the frames after it as its history, and as it would be live."""
    forwards, backwards, parts = History(), History(), []
    futures = [
        backwards.update(replace(view, stamp=-(view.stamp or 0))) for view in reversed(drive)
    ]
    for view, future in zip(drive, reversed(futures), strict=True):
        past = forwards.update(view)
        if past is None:
            continue
        alone = logit(method.assess(view).belief.probabilities)
        view.past = future
        backward = logit(method.assess(view).belief.probabilities)
        view.past = past
        live = method.assess(view)
        forward = logit(live.belief.probabilities)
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
    base: Method, combiner: Correction, placement: Placement, new_trees: dict[int, Forest]
) -> Method:
    """The base method with placement as evidence, and with one more output in some modes."""
    evidence = (*base.evidence, placement)
    modes, forests, blends = modes_of(evidence), [], []
    for inputs in modes:
        inherited = mode_for(inputs, base.modes)
        forest, blend = combiner.forests[inherited], combiner.blends[inherited]
        if inputs in new_trees:
            forest = forest.beside(new_trees[inputs])
            blend = np.pad(blend, ((0, 1), (0, 0)), constant_values=_TREE_SHARE)
        forests.append(forest)
        blends.append(blend)
    added = (0, len(placement.features))
    extended = Correction(
        forests=tuple(forests),
        blends=tuple(blends),
        floor=combiner.floor,
        feature_ids=combiner.feature_ids + tuple(feature.id for feature in placement.features),
        smoothing=np.pad(combiner.smoothing, added),
        typical=np.pad(combiner.typical, added),
    )
    return replace(base, evidence=evidence, combiner=extended, modes=modes)
