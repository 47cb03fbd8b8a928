"""Fitting the bundled model to one camera and detector, without labels.

Hindsight is the teacher: a recording shows which boxes went on to form long, steady tracks, which
a live frame cannot know. Trees learn to foresee that from a box's place, shape and past.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.context import placement
from ctx_verifier.context.calibration import logit, sigmoid
from ctx_verifier.context.history import History
from ctx_verifier.context.view import MODES, NO_CAMERA, NO_PAST, View
from ctx_verifier.decision.correction import Correction
from ctx_verifier.decision.forest import Forest
from ctx_verifier.decision.method import Method
from ctx_verifier.errors import InputError
from ctx_verifier.model import Model
from ctx_verifier.recordings import Recording
from ctx_verifier.screening import Screen
from ctx_verifier.training.boosting import Goal, fit_forest
from ctx_verifier.training.held_out import Workers
from ctx_verifier.training.train import common_camera, score_scale_of

MIN_FRAMES = 300
_TREES, _RATE = 100, 0.12
_MAX_BOXES = 60_000
_EMPHASIS = 0.5  # Hindsight is surer than history, so its say is raised by this share.


def adapt(
    recordings: Sequence[Recording],
    *,
    score_scale: str | None = None,
    jobs: int = -1,
    progress: bool = False,
) -> Model:
    """A model that ranks these recordings' detector better. It prunes as the bundled one does."""
    base = Model.bundled()
    combiner = base.method.combiner
    assert isinstance(combiner, Correction)
    frames = [frame for recording in recordings for frame in recording.frames]
    scale, camera = score_scale_of(frames, score_scale), common_camera(frames)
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
    values, odds, teacher, modes = map(
        np.concatenate, zip(*workers.map("looking back", _look_back, calls), strict=True)
    )
    classes = np.concatenate([view.classes for view in views])

    names, _, reasons = zip(*placement.FEATURES, strict=True)
    extended = replace(
        combiner,
        steadiness=np.pad(combiner.steadiness, (0, len(names))),
        names=combiner.names + names,
        reasons=combiner.reasons + reasons,
        typical=np.median(values[teacher >= np.median(teacher)], axis=0),
    )
    # Frames with no past keep the bundled trees: hindsight has little to teach of them.
    adapted = [0, NO_CAMERA] if camera else [NO_CAMERA]
    rows = np.flatnonzero(modes & NO_PAST == 0)
    if len(rows) < len(modes) / 2:
        raise InputError("adapting needs stamps that advance, less than a second apart")
    rows = np.random.default_rng(0).permutation(rows)[:_MAX_BOXES]
    lesson = (values[rows], odds[rows], classes[rows], teacher[rows])
    fitted = workers.map("fitting", _distil, [(extended, mode, *lesson) for mode in adapted])
    forest_of, blend = list(combiner.forest_of), combiner.blend.copy()
    for mode in range(0, MODES, NO_CAMERA):
        forest_of[mode] = len(combiner.forests) + (adapted.index(mode) if camera else 0)
        blend[mode, 1] = 1
    extended = replace(
        extended, forests=(*combiner.forests, *fitted), forest_of=tuple(forest_of), blend=blend
    )
    method = replace(base.method, evidence=(*base.method.evidence, place), combiner=extended)
    info = base.info | {
        "adapted_to": [recording.name for recording in recordings],
        "validation": {"folds": "none: adapted without labels", "figures": []},
        "warnings": [],
    }
    return Model(base.classes, scale, camera, method, base.budget, info)


def _look_back(
    drive: Sequence[View], method: Method, place: placement.Placement
) -> tuple[Floats, Floats, Floats, Ints]:
    """The boxes' evidence, calibrated log odds, log odds in hindsight, and modes."""
    past, future, columns = History(), History(), []
    backwards = [future.update(replace(v, stamp=-(v.stamp or 0))) for v in reversed(drive)]
    for view, later in zip(drive, reversed(backwards), strict=True):
        local, judged = method.local(view), []
        for view.past in (None, later, past.update(view)):
            evidence = method.measure(view, local)
            judged.append(logit(method.combiner.combine(view, local, evidence).scores))
        still, both_ways = judged[0], (judged[1] + judged[2]) / 2
        values = np.concatenate([evidence, place.measure(view, local)], axis=1)
        teacher = both_ways + _EMPHASIS * (both_ways - still)
        columns.append((values, logit(local), teacher, np.full(len(view), view.mode)))
    values, odds, teacher, modes = map(np.concatenate, zip(*columns, strict=True))
    return values, odds, teacher, modes


def _distil(
    combiner: Correction, mode: int, values: Floats, odds: Floats, classes: Ints, teacher: Floats
) -> Forest:
    """New trees for being true, beside the bundled ones for being needed."""
    own, _, steadied, level = combiner.blend[mode][:, classes]
    start = own * odds + steadied * (values @ combiner.steadiness) + level
    usable = np.arange(values.shape[1] - (len(placement.FEATURES) if mode & NO_CAMERA else 0))
    goal = Goal(sigmoid(teacher), np.ones(len(odds)), usable, _TREES, _RATE)
    new, old = fit_forest(values, start, [goal], 0), combiner.forests[combiner.forest_of[mode]]
    need = old.outputs == 1
    return Forest(
        np.concatenate([new.columns, old.columns[:, need]], axis=1),
        np.concatenate([new.thresholds, old.thresholds[:, need]], axis=1),
        np.concatenate([new.leaves, old.leaves[need]]),
        np.concatenate([new.outputs, old.outputs[need]]),
    )
