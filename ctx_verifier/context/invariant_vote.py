"""The cautious vote of the default method: RF2 with no camera, from one coarse table.

With the origin at the frame's mean box centre and offsets in units of the box's own size, RF2
becomes a difference of per-box attributes, and does not change when the image is shifted or scaled.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.context.view import Evidence, View
from ctx_verifier.context.wvrn import cautious

AXES = ("x offset (box sizes)", "y offset (box sizes)", "log scale ratio", "log aspect ratio")
# The difference on each axis that lies halfway from the table's centre to its edge.
UNITS = np.array([3.0, 0.7, 0.8, 0.5])
_MIX = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 2, -2]]) / 2 / UNITS[:, None]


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


@dataclass(frozen=True, eq=False)
class InvariantVote(Evidence, kind="invariant_vote"):
    """One feature between 0 and 1: the cautious score (Eq. 4).

    tables: (k, x, y, scale, aspect) votes in 255ths, over squashed differences; odd sizes.
    table_of: (classes, classes) the table for a voter's class and the judged box's class.
    """

    tables: Ints
    table_of: Ints

    @cached_property
    def _lookup(self) -> tuple[Floats, Floats, Floats, Ints]:
        shape = np.array(self.tables.shape[1:])
        cells = int(shape.prod())
        strides = (cells // shape.cumprod()).astype(np.float32)
        reach = (shape / 2 - 1e-3).astype(np.float32)[:, None]
        centres = self.table_of.astype(np.intp) * cells + cells // 2
        return self.tables.ravel() / np.float32(255), reach, strides, centres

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
