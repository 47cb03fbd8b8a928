"""The vote p(o_i | r_ij) of Oramas et al., Eq. 2, for one class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.context.calibration import sigmoid
from ctx_verifier.context.densities import Tables
from ctx_verifier.parts import Part

_CHUNK = 8192  # pairs at a time, which bounds the memory that a crowded frame takes


def nearest(points: Floats, centres: Floats) -> Ints:
    """(m,) the closest of (k, d) centres to each of (m, d) points."""
    closest: Ints = (points @ (-2 * centres.T) + (centres**2).sum(axis=1)).argmin(axis=1)
    return closest


@dataclass(frozen=True, eq=False)
class Relationships(Part, kind="relationships"):
    """A table for each relationship. Class-based homophily is the case of just one.

    centres: (k, d) the relationships q_1 ... q_k.
    reach: the median distance in pixels between the centres of the training pairs.
    """

    centres: Floats
    tables: Tables
    reach: float

    def votes(self, relations: Floats) -> Floats:
        """(m,) the vote for each of (m, d) relations, by the closest relationship's densities."""
        chunks = (relations[start : start + _CHUNK] for start in range(0, len(relations), _CHUNK))
        odds = [self.tables.log_odds(chunk, nearest(chunk, self.centres)) for chunk in chunks]
        return sigmoid(np.concatenate(odds))
