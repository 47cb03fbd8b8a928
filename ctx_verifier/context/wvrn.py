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
    """(n,) Eq. 4: boxes become known one at a time, best first, and only known boxes vote."""
    if len(local) < 2:
        return local
    order, scores = _promote(votes, local) if near is None else _promote_near(votes, local, near)
    first, second = order[:2]
    scores[first] = votes[second, first] if near is None or near[second, first] else local[first]
    return scores


def _voters(count: int, near: Bools | None) -> Bools:
    voters = np.ones((count, count), dtype=np.bool_) if near is None else near.copy()
    voters.flat[:: count + 1] = False
    return voters


def _promote(votes: Floats, local: Floats) -> tuple[list[int], Floats]:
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
    return order, scores


def _promote_near(votes: Floats, local: Floats, near: Bools) -> tuple[list[int], Floats]:
    weights = np.maximum(local, _LIGHTEST)[:, None] * _voters(len(local), near)
    sums, totals = np.zeros((2, len(local)))
    unknown = np.ones(len(local), dtype=np.bool_)
    scores, order = local.astype(np.float64), []
    for _ in range(len(local)):
        best = int(np.where(unknown, scores, -1).argmax())
        order.append(best)
        unknown[best] = False
        sums += weights[best] * votes[best]
        totals += weights[best]
        np.divide(sums, totals, out=scores, where=unknown & (totals > 0))
    return order, scores
