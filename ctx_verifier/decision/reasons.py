"""The main reason for each pruned box."""

from __future__ import annotations

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.features import DUPLICATE, LOW_SCORE, MISFIT
from ctx_verifier.decision.method import Belief, Combiner

_NOTABLE = 0.3  # Log odds. Less is noise, even for a box that only just fell below the cut.


def explain(
    combiner: Combiner,
    mode: int,
    evidence: Floats,
    belief: Belief,
    cuts: Floats,
    pruned: Bools,
    duplicates: tuple[Ints, Ints],
) -> list[str]:
    """One reason for each pruned box, in order.

    A copy of a kept box is a duplicate. Otherwise the reason is the evidence that weighs most
    against the box, if it would have been kept but for that, and else its low score.
    """
    copy, original = duplicates
    copies = set(copy[~pruned[original]].tolist())
    rows = np.flatnonzero(pruned)
    blame = combiner.blame(mode, evidence[rows])
    reasons = []
    for place, row in enumerate(rows.tolist()):
        if row in copies:
            reasons.append(DUPLICATE)
        elif blame:
            weight, reason = max((weights[place], reason) for reason, weights in blame.items())
            decisive = weight > max(cuts[row] - belief.worth[row], _NOTABLE)
            reasons.append(reason if decisive else LOW_SCORE)
        else:
            reasons.append(MISFIT if belief.worth[row] >= cuts[row] else LOW_SCORE)
    return reasons
