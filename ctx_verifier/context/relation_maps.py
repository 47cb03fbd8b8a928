"""Two-dimensional cuts through a model's learned relations, for drawing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context import invariant_vote, relations
from ctx_verifier.context.calibration import sigmoid
from ctx_verifier.context.cautious import RelationalScore
from ctx_verifier.context.hoiem import WindowContext
from ctx_verifier.context.view import Evidence

MOST = 12
_STEPS = np.linspace(-1, 1, 41)


class RelationMap(NamedTuple):
    """Probabilities (len(y), len(x)) at the cell centres x and y, which may be unevenly spaced."""

    title: str
    x_label: str
    y_label: str
    x: Floats
    y: Floats
    values: Floats


def relation_maps(evidence: Iterable[Evidence], classes: Sequence[str]) -> list[RelationMap]:
    """Up to MOST maps of the pairwise evidence. Axes not drawn are held where two boxes agree."""
    maps: list[RelationMap] = []
    for kind in evidence:
        if isinstance(kind, invariant_vote.InvariantVote):
            maps += _invariant(kind, classes)
        elif isinstance(kind, RelationalScore):
            maps += islice(_published(kind, classes), MOST)
        elif isinstance(kind, WindowContext):
            maps += islice(_cauchy(kind, classes), MOST)
    return maps[:MOST]


def _invariant(vote: invariant_vote.InvariantVote, classes: Sequence[str]) -> Iterator[RelationMap]:
    x, y = (invariant_vote.cell_centres(size) for size in vote.tables.shape[1:3])
    x, y = invariant_vote.unsquash(x, axis=0), invariant_vote.unsquash(y, axis=1)
    scale, aspect = (size // 2 for size in vote.tables.shape[3:])
    uses = np.bincount(vote.table_of.ravel())
    for index in np.argsort(uses, kind="stable")[np.sort(uses) > 0]:
        voter, judged = np.argwhere(vote.table_of == index)[0]
        title = f"Vote of a {classes[voter]} for a {classes[judged]}"
        title += " (shared by the rarer pairs)" if uses[index] > 1 else ""
        values = vote.tables[index, :, :, scale, aspect].T / 255
        yield RelationMap(title, invariant_vote.AXES[0], invariant_vote.AXES[1], x, y, values)


def _published(score: RelationalScore, classes: Sequence[str]) -> Iterator[RelationMap]:
    labels = relations.AXES[score.relations]
    for name, relationships in zip(classes, score.by_class, strict=True):
        if relationships is not None:
            x, y = 2 * relationships.reach * _STEPS, relationships.reach / 2 * _STEPS
            points = np.full((len(y) * len(x), len(labels)), float(score.relations == "RF2"))
            points[:, 0], points[:, 1] = np.tile(x, len(y)), y.repeat(len(x))
            values = relationships.votes(points).reshape(len(y), len(x))
            title = f"{score.relations} vote of a {name} for another"
            yield RelationMap(title, labels[0], labels[1], x, y, values)


def _cauchy(context: WindowContext, classes: Sequence[str]) -> Iterator[RelationMap]:
    count, steps = len(classes), 2 * _STEPS
    for pair in np.argsort(-context.position.priors, kind="stable"):
        first, second = divmod(int(pair), count)
        if first <= second:
            groups = np.full(len(steps), pair)
            position = sigmoid(context.position.log_odds(steps, groups))
            scale = sigmoid(context.scale.log_odds(steps, groups))
            title = f"Mean of p_pos and p_scale, {classes[first]} with {classes[second]}"
            values = (position[:, None] + scale) / 2
            yield RelationMap(title, "difference in Lz", "difference in Ly", steps, steps, values)
