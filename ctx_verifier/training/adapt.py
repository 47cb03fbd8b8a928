"""Fitting the bundled model to one camera and detector, without labels.

Hindsight is the teacher: a recording shows which boxes went on to form long, steady tracks, which
a live frame cannot know. Trees learn to foresee that from a box's place, shape and past.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context import placement
from ctx_verifier.context.calibration import logit, sigmoid
from ctx_verifier.context.history import History
from ctx_verifier.context.view import MODES, NO_CAMERA, View
from ctx_verifier.decision.correction import Correction
from ctx_verifier.decision.method import Method
from ctx_verifier.errors import InputError
from ctx_verifier.model import Model
from ctx_verifier.recordings import Recording
from ctx_verifier.screening import Screen, scale_for_fitting
from ctx_verifier.training.boosting import Goal, fit_forest
from ctx_verifier.training.forests import MAX_BOXES
from ctx_verifier.training.train import common_camera
from ctx_verifier.workers import Workers

MIN_FRAMES = 300
_TREES, _RATE = 100, 0.12
_TRUST = 0.75  # The share of the new trees' correction that is applied.
_EMPHASIS = 0.75  # Hindsight is surer than history, so its say is raised by this share.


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
    combiner, kinds = base.method.combiner, [kind.kind for kind in base.method.evidence]
    if not isinstance(combiner, Correction) or "placement" in kinds or "past" not in kinds:
        raise InputError("only a `context` model with history and no placement can be adapted")
    frames = [frame for recording in recordings for frame in recording.frames]
    scale, camera = scale_for_fitting(frames, score_scale), common_camera(frames)
    screen = Screen(base.classes, scale)
    drives = [
        [view for frame in each.frames if frame.stamp is not None and (view := screen(frame)[0])]
        for each in recordings
    ]
    views = [view for drive in drives for view in drive]
    if len(views) < MIN_FRAMES:
        raise InputError(
            f"adapting needs at least {MIN_FRAMES} frames of video with boxes of the classes "
            f"{', '.join(base.classes)}, and there are {len(views)}"
        )
    place = placement.Placement(placement.horizon_of(views))
    workers = Workers(jobs, progress)
    calls = [(drive, base.method, place) for drive in drives if drive]
    lessons = workers.map("looking back", _look_back, calls)
    values, start, teacher = map(np.concatenate, zip(*lessons, strict=True))
    if len(start) < MIN_FRAMES:
        raise InputError("adapting needs stamps that advance, less than a second apart")
    rows = np.random.default_rng(0).permutation(len(start))[:MAX_BOXES]

    # Frames with no past keep the bundled trees: hindsight has little to teach of them.
    widths = {0: values.shape[1] if camera else len(combiner.names), NO_CAMERA: len(combiner.names)}
    goals = [
        Goal(
            start[rows], sigmoid(teacher[rows]), np.ones(len(rows)), np.arange(width), _TREES, _RATE
        )
        for width in widths.values()
    ]
    fitted = workers.map("fitting", fit_forest, [(values[rows], [g], 0) for g in goals])
    forests, blends = [combiner.forests[i] for i in combiner.forest_of], list(combiner.blends)
    for mode, forest in zip(widths, fitted, strict=True):
        forests[mode] = forests[mode].beside(forest)
        blends[mode] = np.pad(blends[mode], ((0, 1), (0, 0)), constant_values=_TRUST)
    names, _, reasons = zip(*placement.FEATURES, strict=True)
    extended = Correction(
        tuple(forests),
        tuple(range(MODES)),
        tuple(blends),
        combiner.floor,
        np.pad(combiner.steadiness, (0, len(names))),
        combiner.names + names,
        combiner.reasons + reasons,
        np.pad(combiner.typical, (0, len(names))),
    )
    method = replace(base.method, evidence=(*base.method.evidence, place), combiner=extended)
    info = base.info | {
        "adapted_to": [recording.name for recording in recordings],
        "validation": {"folds": "none: adapted without labels", "figures": []},
        "warnings": [],
    }
    return Model(base.classes, scale, camera, method, base.budget, base.rescoring, info)


def _look_back(
    drive: Sequence[View], method: Method, place: placement.Placement
) -> tuple[Floats, Floats, Floats]:
    """For the boxes that have a past: their evidence, and their log odds live and in hindsight."""
    past, future, columns = History(), History(), []
    backwards = [future.update(replace(v, stamp=-(v.stamp or 0))) for v in reversed(drive)]
    for view, later in zip(drive, reversed(backwards), strict=True):
        local, judged = method.local(view), []
        for known in (None, later, past.update(view)):
            view.past = known
            evidence = method.measure(view, local)
            judged.append(logit(method.combiner.combine(view, local, evidence).probabilities))
        still, ahead, live = judged
        both_ways = (ahead + live) / 2
        values = np.concatenate([evidence, place.measure(view, local)], axis=1)
        rows = slice(0 if view.past is None else None)
        columns.append(
            (values[rows], live[rows], (both_ways + _EMPHASIS * (both_ways - still))[rows])
        )
    values, start, teacher = map(np.concatenate, zip(*columns, strict=True))
    return values, start, teacher
