"""Checking a model as it is loaded, so that a bad file cannot fail in the middle of a drive."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ctx_verifier.context import history
from ctx_verifier.context.scene import scene_size
from ctx_verifier.context.view import MODES, CannotJudgeError, Past, View
from ctx_verifier.decision.budget import Budget, check_budget
from ctx_verifier.decision.method import Method
from ctx_verifier.decision.pruning import pose_problem
from ctx_verifier.decision.rescoring import Rescoring, Response
from ctx_verifier.frames import KITTI_CAMERA

_INFO = {"method", "sequences", "fingerprints", "settings", "validation", "warnings"}
_CLASSES_AT_ONCE = 32


def require(condition: object, otherwise: str) -> None:
    """Raise ValueError unless the condition holds."""
    if not condition:
        raise ValueError(otherwise)


def check_info(info: dict[str, Any]) -> None:
    """Raise an error unless the record of training has every entry."""
    require(
        set(info) >= _INFO
        and "protocol" in info["settings"]
        and set(info["validation"]) >= {"folds", "figures"},
        "its record of training is incomplete",
    )


def check_parts(
    classes: Sequence[str], method: Method, budget: Budget, rescoring: Rescoring
) -> None:
    """Raise an error unless the parts fit together and can judge each class in each mode."""
    count = len(classes)
    require(count and all(isinstance(name, str) for name in classes), "its classes are not names")
    require(
        len(method.calibration.log_odds) == len(budget.lowest) == count
        and rescoring.responses.shape == (MODES, len(Response._fields), count)
        and np.isfinite(rescoring.responses).all()
        and budget.depths.shape == budget.losses.shape
        and budget.cuts(check_budget(budget.default)).shape == (MODES, count),
        "its arrays do not fit its classes",
    )
    for first in range(0, count, _CLASSES_AT_ONCE):
        view = _trial_view(range(count)[first : first + _CLASSES_AT_ONCE], method)
        for camera, past in product((view.camera, None), (view.past, None)):
            with suppress(CannotJudgeError), np.errstate(all="ignore"):
                _judge(method, replace(view, camera=camera, past=past))


def _trial_view(labels: range, method: Method) -> View:
    """Two overlapping boxes of each class, with all that any evidence needs."""
    count = 2 * len(labels)
    steps = np.arange(count, dtype=np.float64)
    boxes = steps[:, None] + [100, 150, 200, 220]
    scene = np.zeros(scene_size(method.evidence))
    past = Past(np.zeros((count, len(history.FEATURES))), steps)
    return View(boxes, np.repeat(labels, 2), steps / count, steps, KITTI_CAMERA, 0.0, scene, past)


def _judge(method: Method, view: View) -> None:
    local = method.local(view)
    evidence = method.measure(view, local)
    scores, _, worth = method.combiner.combine(view, local, evidence)
    method.combiner.blame(view.mode, evidence[:1])
    costs = pose_problem(view, local, worth, method.coupling).energy.linear
    require(np.isfinite(scores + costs).all(), "it gives scores that are not finite")
