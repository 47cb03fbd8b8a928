"""The default method's evidence for every training box, as one table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.context import history, layout, overlap, placement
from ctx_verifier.context.calibration import Calibration, sigmoid
from ctx_verifier.context.features import MISFIT, Feature
from ctx_verifier.context.invariant_vote import InvariantVote
from ctx_verifier.context.view import Evidence, View
from ctx_verifier.decision.method import Coupling
from ctx_verifier.decision.pruning import Problem, join, pose_problem
from ctx_verifier.training.calibration import TILT, fit_calibration
from ctx_verifier.training.examples import Example
from ctx_verifier.training.folds import Folds
from ctx_verifier.training.invariant_vote import fit_invariant_vote
from ctx_verifier.training.pairs import Boxes
from ctx_verifier.training.targets import targets
from ctx_verifier.workers import Workers

VOTE = Feature("cautious relational score", "relational", MISFIT)
_FIT_FRAMES = 4000  # Calibration and the vote gain nothing from more.


class Table(NamedTuple):
    """One row for each box of the examples.

    evidence, features: the fitted evidence, and the columns of `values` that it gives.
    values: (n, k). The votes are out of fold, as they flatter the drives that they were fitted on.
    modes: (n,) what each box's frame lacks.
    targets: (4, n) see `targets`.
    calibrations: one for each split, and last the one from all the examples.
    pairwise: the pruning problem of all frames, with no worth and no sure boxes yet.
    """

    evidence: tuple[Evidence, ...]
    features: tuple[Feature, ...]
    values: Floats
    modes: Ints
    targets: Floats
    calibrations: Sequence[Calibration]
    pairwise: Problem


def tabulate(
    examples: Sequence[Example],
    folds: Folds,
    class_count: int,
    without: Sequence[str],
    coupling: Coupling | None,
    seed: int,
    workers: Workers,
) -> Table:
    """Measure each drive with the same code that verifies it."""
    kinds: list[tuple[Evidence, tuple[Feature, ...]]] = [
        (layout.Layout(), layout.FEATURES),
        (overlap.Overlap(), overlap.FEATURES),
    ]
    if "placement" not in without:
        horizon = placement.horizon_of([example.view for example in examples])
        kinds.append((placement.Placement(horizon), placement.FEATURES))
    if "history" not in without:
        kinds.append((history.TrackEvidence(), history.FEATURES))
    evidence = tuple(kind for kind, _ in kinds)
    drives = [list(drive) for _, drive in groupby(examples, lambda example: example.drive)]
    calls = [(drive, evidence, coupling) for drive in drives]
    measured, modes, taught, problems = zip(*workers.map("measuring", _measure, calls), strict=True)

    parts = [[list(compress(examples, mask)) for mask in split] for split in folds.splits]
    # Detectors differ, so the bends of their pooled curve say nothing of the next one.
    tilt = 1.0 if folds.sources.any() else TILT
    fits = [
        (
            train[:: len(train) // _FIT_FRAMES + 1],
            [each.view for each in test],
            class_count,
            tilt,
            seed,
        )
        for train, test in [*parts, (list(examples), [])]
    ]
    calibrations, votes, scores = zip(*workers.map("voting", _vote, fits), strict=True)
    sizes = [len(example.view) for example in examples]
    voted = np.zeros((sum(sizes), 1), dtype=np.float32)
    for split, own in zip(folds.splits, scores, strict=False):
        voted[np.repeat(split.test, sizes)] = np.concatenate(own)
    return Table(
        (*evidence, votes[-1]),
        (*(feature for _, features in kinds for feature in features), VOTE),
        np.concatenate([np.concatenate(measured), voted], axis=1),
        np.concatenate(modes),
        np.concatenate(taught, axis=1),
        calibrations,
        join(problems),
    )


def _measure(
    drive: Sequence[Example], evidence: Sequence[Evidence], coupling: Coupling | None
) -> tuple[Floats, Ints, Floats, Problem]:
    values, modes, problems = [], [], []
    for example in drive:
        view, nothing = replace(example.view), np.zeros(len(example.view))
        values.append(np.concatenate([kind.measure(view, nothing) for kind in evidence], axis=1))
        modes.append(np.full(len(view), view.mode))
        problems.append(pose_problem(view, nothing, nothing, coupling))
    taught = np.concatenate([targets(example) for example in drive], axis=1)
    return np.concatenate(values), np.concatenate(modes), taught, join(problems)


def _vote(
    train: Sequence[Example], test: Sequence[View], class_count: int, tilt: float, seed: int
) -> tuple[Calibration, InvariantVote, list[Floats]]:
    calibration = fit_calibration(*Boxes.of(train).labelled(), class_count, tilt)
    vote = fit_invariant_vote(train, class_count, seed)
    scores = [
        vote.measure(view, sigmoid(calibration.logits(view.scores, view.classes))) for view in test
    ]
    return calibration, vote, scores
