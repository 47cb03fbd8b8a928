"""A model for any camera and detector, widened to classes that it was not trained on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ctx_verifier.decision.budget import KEEP_ALL
from ctx_verifier.decision.combiner import Correction
from ctx_verifier.evidence.appearance import Appearance
from ctx_verifier.evidence.view import LOOKS, Evidence
from ctx_verifier.evidence.vote import InvariantVote
from ctx_verifier.model import Model


def with_classes(model: Model, names: Sequence[str]) -> Model:
    """The model with more classes. They are treated as its own are on average, but not pruned.

    Nor do looks move their scores, since nothing shows yet that this is safe.
    """
    method, budget, count = model.method, model.budget, len(names)
    assert isinstance(method.combiner, Correction)

    def widened(array: Any, axis: int, value: float | None = None) -> Any:
        mean = array.mean(axis, keepdims=True)
        added = mean if value is None else np.full_like(mean, value)
        return np.concatenate([array, added.repeat(count, axis)], axis)

    responses = widened(model.rescoring.responses, 2)
    responses[[bool(inputs & LOOKS) for inputs in method.modes], :, len(model.classes) :] = 0
    return replace(
        model,
        classes=(*model.classes, *names),
        method=replace(
            method,
            calibration=replace(
                method.calibration, log_odds=widened(method.calibration.log_odds, 0)
            ),
            evidence=tuple(_evidence_for(kind, names) for kind in method.evidence),
            combiner=replace(
                method.combiner, blends=tuple(widened(blend, 1) for blend in method.combiner.blends)
            ),
        ),
        budget=replace(
            budget,
            depths=widened(budget.depths, 1, KEEP_ALL),
            losses=widened(budget.losses, 1, 0),
            lowest=widened(budget.lowest, 0, budget.lowest.min()),
            highest=None if budget.highest is None else widened(budget.highest, 0, np.inf),
        ),
        rescoring=replace(model.rescoring, responses=responses),
    )


def _evidence_for(kind: Evidence, names: Sequence[str]) -> Evidence:
    if isinstance(kind, Appearance):
        added = Appearance.of(kind.network, names).readout
        return replace(kind, readout=np.concatenate([kind.readout, added], axis=1))
    if isinstance(kind, InvariantVote):
        # The first two tables are for any pair of different classes, and for any of one class.
        table_of = np.eye(len(kind.table_of) + len(names), dtype=kind.table_of.dtype)
        table_of[: len(kind.table_of), : len(kind.table_of)] = kind.table_of
        return replace(kind, table_of=table_of)
    return kind
