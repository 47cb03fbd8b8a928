"""A method: one choice of evidence, combiner and MRF coupling on the shared pipeline."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain, islice
from operator import or_
from typing import NamedTuple

import numpy as np

from ctx_verifier import reasons
from ctx_verifier.arrays import Bools, Floats, logit
from ctx_verifier.decision.pruning import Coupling, Problem
from ctx_verifier.evidence.calibration import Calibration
from ctx_verifier.evidence.view import (
    PAST,
    Evidence,
    Feature,
    RelationMap,
    View,
    has_inputs,
    measure_all,
)

_LOG_ODDS_PER_STRENGTH = 3.0  # Typical of a calibrated detector.
_MAX_RELATION_MAPS = 12
# Evidence that weighs less against a box is noise, and is never its reason.
_NOTABLE_LOG_ODDS = 0.3
_DAMNING_LOG_ODDS = 1.5  # Evidence that weighs more is the reason, even if it was not needed.


class Belief(NamedTuple):
    """What a combiner concludes of n boxes; each field is (n,).

    probabilities: of being true.
    support: what the context adds to the detector's score, in strength. Rescoring publishes it.
    keep_log_odds: in favour of keeping the box; the MRF's unary term.
    """

    probabilities: Floats
    support: Floats
    keep_log_odds: Floats

    @classmethod
    def of(cls, probabilities: Floats, local: Floats, keep_log_odds: Floats) -> Belief:
        """For a combiner whose support is just how far it departs from the local probability."""
        support = (logit(probabilities) - logit(local)) / _LOG_ODDS_PER_STRENGTH
        return cls(probabilities, support, keep_log_odds)


class Combiner(ABC):
    """Turns evidence into a belief."""

    @abstractmethod
    def combine(self, view: View, mode: int, local: Floats, evidence: Floats) -> Belief:
        """The belief from local probabilities (n,) and all the evidence side by side (n, k)."""

    def blame(self, mode: int, evidence: Floats, features: Sequence[Feature]) -> dict[str, Floats]:
        """For each reason, (n,) how much it lowers the keep log odds. Empty if it cannot tell."""
        return {}


class Assessment(NamedTuple):
    """All that a method works out for a frame's n boxes, short of the recall budget.

    mode: the index, in the method's `modes`, of the one that judged the frame.
    local: (n,) probabilities from the detector's scores alone.
    evidence: (n, k) the method's features.
    problem: the MRF, which `prune` solves given the cuts.
    """

    mode: int
    local: Floats
    evidence: Floats
    belief: Belief
    problem: Problem


@dataclass(frozen=True, eq=False)
class Method:
    """The fitted parts of one method. Without a coupling, each box is pruned on its own.

    modes: the sets of optional inputs that it is fitted for, richest first and ending with none.
        The combiner, the budget and the rescoring each have an entry for every mode.
    """

    calibration: Calibration
    evidence: tuple[Evidence, ...]
    combiner: Combiner
    coupling: Coupling | None = None
    modes: tuple[int, ...] = (0,)

    def assess(self, view: View, spared: Bools | bool = False) -> Assessment:
        """Judge a frame. `spared` marks boxes to protect from pruning, like the sure ones."""
        mode = mode_for(view.inputs, self.modes)
        local = self.calibration.probabilities(view)
        evidence = measure_all(self.evidence, view, local, self.modes[mode])
        belief = self.combiner.combine(view, mode, local, evidence)
        pairwise = Problem.pairwise(view, local, self.coupling)
        problem = pairwise.with_unary(local, belief.keep_log_odds, spared)
        return Assessment(mode, local, evidence, belief, problem)

    def explain(self, assessment: Assessment, cuts: Floats, rejected: Bools) -> list[str]:
        """The main reason for each rejected box, in order.

        A copy of a kept box is a duplicate. Otherwise the reason is the evidence that weighs most
        against the box, if that is much, or would have saved it, and else its low score.
        """
        copy, original = assessment.problem.duplicates
        copies = set(copy[~rejected[original]].tolist())
        rows = np.flatnonzero(rejected)
        deficits = (cuts - assessment.belief.keep_log_odds)[rows]
        blame = self.combiner.blame(assessment.mode, assessment.evidence[rows], self.features)
        found = []
        for index, (row, deficit) in enumerate(zip(rows.tolist(), deficits, strict=True)):
            if row in copies:
                found.append(reasons.DUPLICATE)
            elif blame:
                weight, reason = max((weights[index], name) for name, weights in blame.items())
                found.append(
                    reason
                    if weight > np.clip(deficit, _NOTABLE_LOG_ODDS, _DAMNING_LOG_ODDS)
                    else reasons.LOW_SCORE
                )
            else:
                found.append(reasons.LOW_SCORE if deficit > 0 else reasons.MISFIT)
        return found

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """The columns of all its evidence."""
        return tuple(chain.from_iterable(kind.features for kind in self.evidence))

    @property
    def uses_history(self) -> bool:
        """Whether earlier frames matter to it."""
        return any(kind.needs & PAST for kind in self.evidence)

    def relation_maps(self, classes: Sequence[str]) -> list[RelationMap]:
        """A page of pictures of what its evidence has learned of pairs of boxes."""
        maps = chain.from_iterable(kind.relation_maps(classes) for kind in self.evidence)
        return list(islice(maps, _MAX_RELATION_MAPS))


def modes_of(evidence: Sequence[Evidence]) -> tuple[int, ...]:
    """The modes to fit: every set of the optional inputs that the evidence needs, richest first."""
    everything = reduce(or_, (kind.needs for kind in evidence), 0)
    return tuple(inputs for inputs in range(everything, -1, -1) if has_inputs(everything, inputs))


def mode_for(inputs: int, modes: Sequence[int]) -> int:
    """The index of the first mode that needs no input beyond the given ones."""
    return next(index for index, needs in enumerate(modes) if has_inputs(inputs, needs))
