"""The default method's combiner."""

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context.view import Evidence, View
from ctx_verifier.decision.method import Belief, Combiner


@dataclass(frozen=True, eq=False)
class Score(Evidence, kind="score"):
    def measure(self, view: View, local: Floats) -> Floats:
        return local[:, None]


@dataclass(frozen=True, eq=False)
class Network(Combiner, kind="network"):
    def combine(self, view: View, local: Floats, evidence: Floats) -> Belief:
        return Belief(local, np.log((local + 1e-9) / (1 + 1e-9 - local)))
