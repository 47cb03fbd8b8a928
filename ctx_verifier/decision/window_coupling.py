"""The MRF's pairwise terms for `--method mrf`. The poster omits its own; these are ours."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context.hoiem import WindowContext
from ctx_verifier.context.view import View
from ctx_verifier.decision.method import Coupling, Energy


@dataclass(frozen=True, eq=False)
class WindowCoupling(Coupling, kind="window_coupling"):
    """Keeping two windows earns beta times their affinity: -beta a_ij (1 - y_i) (1 - y_j).

    An unlikely pair has a negative affinity, so the energy is not submodular. A pair weighs by its
    surer window's share of the frame, which keeps beta's meaning the same in a crowd.
    """

    context: WindowContext
    beta: float

    def energy(self, view: View, local: Floats) -> Energy:
        """An edge for every pair of windows."""
        weight = np.maximum(local[:, None], local) * (self.beta / (1 + local.sum()))
        reward = self.context.affinities(view).mean(axis=0) * weight
        first, second = np.nonzero(np.triu(reward))
        return Energy(reward.sum(axis=1), first, second, -reward[first, second])
