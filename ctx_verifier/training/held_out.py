"""What a method concludes of boxes that it was not fitted on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context.view import MODES
from ctx_verifier.decision.method import Belief, Method
from ctx_verifier.decision.pruning import Problem, join, pose_problem
from ctx_verifier.training.examples import Example
from ctx_verifier.training.folds import Folds
from ctx_verifier.training.pairs import refusing_what_cannot_be_judged
from ctx_verifier.training.settings import Settings
from ctx_verifier.workers import Workers

Fit = Callable[[Sequence[Example], int, Settings], Method]


class Fitted(NamedTuple):
    """A method fitted on all the examples, and out-of-fold results for all their boxes.

    supports: the boxes' support, for each distinct way of judging them.
    problems: the pruning problems of all frames as one, for each of those ways.
    problem_of: which of those each mode meets.
    """

    method: Method
    supports: Sequence[Floats]
    problems: Sequence[Problem]
    problem_of: Sequence[int]


def cross_fit(
    fit: Fit,
    examples: Sequence[Example],
    folds: Folds,
    class_count: int,
    settings: Settings,
    workers: Workers,
) -> Fitted:
    """Fit a method once for each split, and once on everything."""
    parts = [[list(compress(examples, mask)) for mask in split] for split in folds.splits]
    calls = [(fit, train, test, class_count, settings) for train, test in [(examples, []), *parts]]
    (method, _), *results = workers.map("fitting", _fit_and_judge, calls)
    by_example: dict[int, tuple[Belief, Problem]] = {}
    for split, (_, judged) in zip(folds.splits, results, strict=True):
        by_example.update(zip(np.flatnonzero(split.test).tolist(), judged, strict=True))
    beliefs, problems = zip(*(by_example[index] for index in range(len(examples))), strict=True)
    return Fitted(
        method, [np.concatenate([each.support for each in beliefs])], [join(problems)], [0] * MODES
    )


@refusing_what_cannot_be_judged()
def _fit_and_judge(
    fit: Fit,
    train: Sequence[Example],
    test: Sequence[Example],
    class_count: int,
    settings: Settings,
) -> tuple[Method, list[tuple[Belief, Problem]]]:
    method, judged = fit(train, class_count, settings), []
    for view in (example.view for example in test):
        local = method.local(view)
        belief = method.combiner.combine(view, local, method.measure(view, local))
        judged.append((belief, pose_problem(view, local, belief.worth, method.coupling)))
    return method, judged
