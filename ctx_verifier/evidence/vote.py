"""The cautious vote of the default method: what the other boxes of a frame say of each box.

It uses the relation format RF2 of Oramas et al., without a camera. With the origin at the frame's
mean box centre and offsets in units of the box's own size, RF2 becomes a difference of per-box
attributes, and does not change when the image is shifted or scaled.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, sigmoid
from ctx_verifier.evidence.examples import Boxes, Example
from ctx_verifier.evidence.kde import posterior_log_odds
from ctx_verifier.evidence.view import Evidence, Feature, RelationMap, View
from ctx_verifier.evidence.wvrn import cautious
from ctx_verifier.reasons import MISFIT

AXES = ("x offset (box sizes)", "y offset (box sizes)", "log scale ratio", "log aspect ratio")
# The difference on each axis that lies halfway from the table's centre to its edge.
UNITS = np.array([3.0, 0.7, 0.8, 0.5])
# From (2 x / size, 2 y / size, log w, log h) to (x / size, y / size, (log w + log h) / 2,
# log w - log h), each divided by its unit.
_MIX = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 2, -2]]) / 2 / UNITS[:, None]
_SHAPE = (13, 13, 11, 7)  # Cells of a table along each axis.
_PAIRS = 100_000  # Drawn for true boxes, and as many for false ones.
_SAMPLES = 4000  # Of each kind, in one table.
_OWN_TABLES = 12  # This many pairs of classes get their own table, at most. The rest share two.
_ENOUGH = 200  # Pairs of each kind that two classes need for a table of their own.
_NARROWEST = 1.5 / np.array(_SHAPE)  # Bandwidths of three quarters of a cell, so none is missed.
_BACKGROUND = 10.0  # See kde.BACKGROUND. Neighbouring frames are near copies, so few prove little.


class _Lookup(NamedTuple):
    """The tables as one flat array of votes, and how to index it.

    reach, strides: for each axis, the cells from the centre to the edge, and a cell's step.
    centres: (classes, classes) the index of each pair's central cell.
    """

    votes: Floats
    reach: Floats
    strides: Floats
    centres: Ints


@dataclass(frozen=True, eq=False)
class InvariantVote(Evidence):
    """One feature between 0 and 1: the cautious score (Eq. 4).

    tables: (k, x, y, scale, aspect) votes in 255ths, over squashed differences; odd sizes.
    table_of: (classes, classes) the table for a voter's class and the judged box's class.
    """

    tables: Ints
    table_of: Ints

    features = (Feature("cautious_vote", "relational", MISFIT),)

    @cached_property
    def _lookup(self) -> _Lookup:
        shape = np.array(self.tables.shape[1:])
        cells = int(shape.prod())
        strides = (cells // shape.cumprod()).astype(np.float32)
        reach = (shape / 2 - 1e-3).astype(np.float32)[:, None]
        centres = self.table_of.astype(np.intp) * cells + cells // 2
        return _Lookup(self.tables.ravel() / np.float32(255), reach, strides, centres)

    def votes(self, view: View) -> Floats:
        """(n, n) what the box of each row says of the box of each column."""
        flat, reach, strides, centres = self._lookup
        own = attributes(view.boxes).astype(np.float32)
        steps = squash((own[:, None, :] - own[:, :, None]).reshape(4, -1))
        steps *= reach
        cells = strides.dot(np.rint(steps, out=steps)).astype(np.intp).reshape(len(view), -1)
        cells += centres.take(view.classes, axis=0).take(view.classes, axis=1)
        votes: Floats = flat.take(cells, mode="clip")
        return votes

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 1) the relational score. A lone box gets 0.5, the vote that says nothing."""
        if len(local) == 1:
            return np.full((1, 1), 0.5)
        return cautious(self.votes(view), local)[:, None]

    def relation_maps(self, classes: Sequence[str]) -> Iterator[RelationMap]:
        """Each table's votes by offset, between boxes of one size and shape."""
        x, y = (cell_centres(size) for size in self.tables.shape[1:3])
        x, y = unsquash(x, axis=0), unsquash(y, axis=1)
        scale, aspect = (size // 2 for size in self.tables.shape[3:])
        uses = np.bincount(self.table_of.ravel())
        for index in np.argsort(uses, kind="stable")[np.sort(uses) > 0]:
            voter, judged = np.argwhere(self.table_of == index)[0]
            title = f"Vote of a {classes[voter]} for a {classes[judged]}"
            title += " (shared by the rarer pairs)" if uses[index] > 1 else ""
            values = self.tables[index, :, :, scale, aspect].T / 255
            yield RelationMap(title, AXES[0], AXES[1], x, y, values)


def attributes(boxes: Floats) -> Floats:
    """(4, n) x / size, y / size, log size and log aspect ratio of one frame's boxes, in UNITS."""
    corners = boxes.T.copy()
    sides, centres = corners[2:] - corners[:2], corners[2:] + corners[:2]
    centres -= np.add.reduce(centres, axis=1, keepdims=True) / len(boxes)
    centres /= np.sqrt(sides[0] * sides[1])
    mixed: Floats = _MIX.dot(np.concatenate([centres, np.log(sides)]))
    return mixed


def squash(differences: Floats) -> Floats:
    """Map each difference into (-1, 1), so that cells are fine near zero and none is outside."""
    scale = np.abs(differences)
    scale += 1
    squashed: Floats = np.divide(differences, scale, out=scale)
    return squashed


def unsquash(squashed: Floats, axis: int) -> Floats:
    """The differences, in the units that AXES names, behind some squashed ones."""
    differences: Floats = UNITS[axis] * squashed / (1 - np.abs(squashed))
    return differences


def cell_centres(size: int) -> Floats:
    """(size,) the squashed differences that the cells of a table's axis stand for."""
    return np.linspace(1 / size - 1, 1 - 1 / size, size)


def fit_invariant_vote(
    examples: Sequence[Example], class_count: int, seed: int = 0
) -> InvariantVote:
    """Bake Eq. 2 for the commonest class pairs, and two pooled tables for all the others.

    Only voters that are not false are sampled: at run time a false one has little weight.
    """
    rng = np.random.default_rng(seed)
    boxes = Boxes.of(examples)
    own = np.concatenate([attributes(example.view.boxes) for example in examples], axis=1).T
    real = boxes.true | ~boxes.known
    i, j = np.concatenate([boxes.pairs(kind, real, _PAIRS, rng) for kind in (boxes.true, ~real)], 1)
    relations, true = squash(own[i] - own[j]), boxes.true[i]
    pair = boxes.classes[j] * class_count + boxes.classes[i]

    same = np.eye(class_count, dtype=np.bool_).ravel()
    table_of = same.astype(np.int32)
    tables = [_bake(relations, true, same[pair] == kind) for kind in (False, True)]
    pair_counts = np.minimum(
        *(np.bincount(pair[kind], minlength=len(same)) for kind in (true, ~true))
    )
    for common in np.argsort(-pair_counts, kind="stable")[:_OWN_TABLES]:
        if pair_counts[common] >= _ENOUGH:
            table_of[common] = len(tables)
            tables.append(_bake(relations, true, pair == common))
    return InvariantVote(np.array(tables), table_of.reshape(class_count, class_count))


def _bake(relations: Floats, true: Bools, chosen: Bools) -> Ints:
    """Votes under an even prior, so that those of different tables can be averaged."""
    rows = np.concatenate([np.flatnonzero(chosen & kind)[:_SAMPLES] for kind in (true, ~true)])
    axes = [cell_centres(size) for size in _SHAPE]
    odds = posterior_log_odds(
        axes,
        relations[rows],
        true[rows],
        0.5,
        narrowest=_NARROWEST,
        background=_BACKGROUND,
    )
    return np.rint(255 * sigmoid(odds)).astype(np.uint8)
