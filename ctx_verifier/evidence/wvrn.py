"""The weighted-vote relational neighbour classifier of Oramas et al.

`votes[j, i]` is p(o_i | r_ij), what box j says of box i, and `local[j]` its weight w_j. With
`near` (n, n), only the marked pairs vote. A box with no voter keeps its local probability.
"""

from __future__ import annotations

import numpy as np

from ctx_verifier.arrays import Bools, Floats

_LIGHTEST = 1e-12


def aggressive(votes: Floats, local: Floats, near: Bools | None = None) -> Floats:
    """(n,) Eq. 1: every neighbour votes."""
    weights = np.maximum(local, _LIGHTEST).astype(votes.dtype)
    voters = _voters(len(local), near).astype(votes.dtype)
    totals = weights @ voters
    voters *= votes
    scores: Floats = np.divide(weights @ voters, totals, out=local.copy(), where=totals > 0)
    return scores


def cautious(votes: Floats, local: Floats, near: Bools | None = None) -> Floats:
    """(n,) Eq. 4: boxes become known one at a time, best first, and only known boxes vote.

    The first is the box of highest local probability, and the second rescores it.
    """
    if len(local) < 2:
        return local
    return _cautious_global(votes, local) if near is None else _cautious_near(votes, local, near)


def _voters(count: int, near: Bools | None) -> Bools:
    voters = np.ones((count, count), dtype=np.bool_) if near is None else near.copy()
    voters.flat[:: count + 1] = False
    return voters


def _cautious_global(votes: Floats, local: Floats) -> Floats:
    """All unknown boxes have the same voters here, so the best sum is the best mean."""
    count = len(local)
    weights = np.maximum(local, _LIGHTEST)
    weighted = votes * weights.astype(votes.dtype)[:, None]
    weighted.flat[:: count + 1] = -np.inf  # Adding a box's votes takes it out of the running.
    best = int(local.argmax())
    sums = weighted[best].copy()
    order, promoted = [best], []
    for _ in range(count - 1):
        best = int(sums.argmax())
        order.append(best)
        promoted.append(sums.item(best))
        sums += weighted[best]
    indices = np.array(order)
    scores = np.empty(count)
    scores[indices[1:]] = np.minimum(promoted / weights[indices[:-1]].cumsum(), 1)
    scores[order[0]] = votes[order[1], order[0]]
    return scores


def _cautious_near(votes: Floats, local: Floats, near: Bools) -> Floats:
    """The same procedure in each group of boxes that chains of near pairs connect."""
    weights = np.maximum(local, _LIGHTEST)[:, None] * _voters(len(local), near)
    sums, totals = np.zeros((2, len(local)))
    unknown = np.ones(len(local), dtype=np.bool_)
    scores, first = local.astype(np.float64), None
    for _ in range(len(local)):
        reached = unknown & (totals > 0)
        if reached.any():
            best = int(np.where(reached, sums / np.maximum(totals, _LIGHTEST), -1).argmax())
            scores[best] = sums[best] / totals[best]
            if first is not None:
                scores[first], first = votes[best, first], None
        else:
            first = best = int(np.where(unknown, local, -1).argmax())
        unknown[best] = False
        sums += weights[best] * votes[best]
        totals += weights[best]
    return scores
