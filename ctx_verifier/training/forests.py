"""One forest of the default method: what it may read, and what it starts from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.features import MISFIT, Feature
from ctx_verifier.context.view import NO_CAMERA, NO_PAST
from ctx_verifier.decision.forest import Forest
from ctx_verifier.training.boosting import Goal, fit_forest
from ctx_verifier.training.lines import fit_lines, on_lines
from ctx_verifier.training.steadiness import steadiness_weights

NEEDS = {"history": NO_PAST, "placement": NO_CAMERA}
MAX_BOXES = 60_000  # For one forest; more are near copies of these.
# (trees, learning rate) for being needed and for being true. Fallback modes get half the trees.
_NEED, _TRUTH = (60, 0.14), (140, 0.11)


class Lesson(NamedTuple):
    """The training boxes as the forests see them.

    values, features, targets, modes: as in the evidence table.
    kinds: (n,) a number for each pair of a source and a class.
    without: the kinds of evidence that are left out.
    """

    values: Floats
    features: Sequence[Feature]
    targets: Floats
    modes: Ints
    kinds: Ints
    without: Sequence[str]

    @property
    def best_mode(self) -> int:
        """The mode with all the evidence that is not left out."""
        return sum(flag for kind, flag in NEEDS.items() if kind in self.without)

    def usable(self, mode: int) -> Bools:
        """(k,) the features that are not left out, and that a frame in this mode has."""
        kinds = [feature.kind for feature in self.features]
        return np.array([k not in self.without and not mode & NEEDS.get(k, 0) for k in kinds])

    def steadiness(self, mode: int) -> Floats:
        """(k,) the weights of the steadied score in a mode."""
        return steadiness_weights([feature.name for feature in self.features]) * self.usable(mode)

    def equipped(self, mode: int) -> Bools:
        """(n,) the boxes whose frames have all that a mode reads."""
        has_all: Bools = self.modes & ~mode == 0
        return has_all


def fit_and_judge(
    lesson: Lesson, odds: Floats, train: Bools, test: Bools, mode: int, seed: int
) -> tuple[Forest, Floats]:
    """A forest from the `train` boxes, and its (2, t) outputs for the `test` ones.

    Being needed is learned from the calibrated log odds on, and being true from the steadied score.
    """
    equipped = train & lesson.equipped(mode)
    rows = np.flatnonzero(equipped if equipped.any() else train)
    rows = np.random.default_rng(seed).permutation(rows)[:MAX_BOXES]
    values, kinds = lesson.values[rows], lesson.kinds[rows]
    true, truth_weight, needed, need_weight = lesson.targets[:, rows]
    steadied = values @ lesson.steadiness(mode)
    lines = fit_lines(steadied, true > 0, kinds, kinds.max() + 1, truth_weight, ridge=1)

    usable = lesson.usable(mode)
    for_need = usable & [not _counts_company(feature) for feature in lesson.features]
    fewer, faster = (1, 1) if mode == lesson.best_mode else (2, 1.5)
    goals = [
        Goal(start, labels, weights, np.flatnonzero(columns), trees // fewer, rate * faster)
        for start, labels, weights, columns, (trees, rate) in (
            (odds[rows], needed, need_weight, for_need, _NEED),
            (on_lines(lines, steadied, kinds), true, truth_weight, usable, _TRUTH),
        )
    ]
    forest = fit_forest(values, goals, seed)
    chunks = np.array_split(lesson.values[test], np.count_nonzero(test) // 1000 + 1)
    return forest, np.concatenate([forest.predict(chunk) for chunk in chunks], axis=1)


def _counts_company(feature: Feature) -> bool:
    """Most labelled pedestrians walk in crowds, but being alone is no reason to prune one."""
    return feature.reason == MISFIT and feature.kind != "relational"
