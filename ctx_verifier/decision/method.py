"""A method: one choice of evidence, combiner and MRF coupling on the shared pipeline."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.context.calibration import Calibration, sigmoid
from ctx_verifier.context.history import TrackEvidence
from ctx_verifier.context.view import Evidence, View
from ctx_verifier.parts import Part

LOG_ODDS_PER_STRENGTH = 3.0  # Typical of calibrated detectors.


class Belief(NamedTuple):
    """What a combiner concludes of each box.

    probabilities: (n,) of being true.
    support: (n,) what the context adds to the detector's score, in strength; see Rescoring.
    worth: (n,) log odds in favour of keeping the box; the MRF's unary term.
    """

    probabilities: Floats
    support: Floats
    worth: Floats


class Energy(NamedTuple):
    """E(y) = sum_i linear[i] y_i + sum_e weights[e] y_first[e] y_second[e]; y = 1 is pruned.

    Any pairwise energy on binary labels has this form. A positive weight is not submodular.
    """

    linear: Floats
    first: Ints
    second: Ints
    weights: Floats


class Combiner(Part, ABC):
    """Turns evidence into a belief."""

    @abstractmethod
    def combine(self, view: View, local: Floats, evidence: Floats) -> Belief:
        """The belief from local probabilities (n,) and all the evidence side by side (n, k)."""

    def blame(self, mode: int, evidence: Floats) -> dict[str, Floats]:
        """For each reason, (n,) how much it lowers the boxes' worth. Empty if it cannot tell."""
        return {}


class Coupling(Part, ABC):
    """The pairwise terms of the MRF. The pruner adds the unary ones."""

    @abstractmethod
    def energy(self, view: View, local: Floats) -> Energy:
        """The pairwise energy among the view's boxes, already weighted by beta."""


@dataclass(frozen=True, eq=False)
class Method(Part, kind="method"):
    """The fitted parts of one method. Without a coupling, pruning is a cut on each box's worth."""

    calibration: Calibration
    evidence: tuple[Evidence, ...]
    combiner: Combiner
    coupling: Coupling | None = None

    def local(self, view: View) -> Floats:
        """(n,) calibrated probabilities from the detector's scores alone."""
        return sigmoid(self.calibration.logits(view.scores, view.classes))

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, k) all the evidence, side by side."""
        return np.concatenate([kind.measure(view, local).T for kind in self.evidence]).T

    @property
    def uses_history(self) -> bool:
        """Whether earlier frames matter to it."""
        return any(isinstance(kind, TrackEvidence) for kind in self.evidence)
