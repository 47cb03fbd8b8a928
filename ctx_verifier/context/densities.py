"""Kernel density posteriors baked into tables, so that Bayes' rule is a look-up."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.parts import Part

_STEP = 2.0**-10  # of the log odds, which so reach 32 in 16 bits


@dataclass(frozen=True, eq=False)
class Tables(Part, kind="tables"):
    """k tables of log odds over d axes, each on its own uneven grid, read by interpolation.

    values: every table's cells, one table after another, in steps of 1/1024.
    shapes: (k, d) the number of knots on each axis.
    knots: for each axis, every table's knots, one table after another.
    """

    values: Ints
    shapes: Ints
    knots: tuple[Floats, ...]

    @classmethod
    def of(cls, grids: Sequence[tuple[Sequence[Floats], Floats]]) -> Tables:
        """Join some (knots of each axis, log odds) into one."""
        axes, tables = zip(*grids, strict=True)
        steps = [
            np.rint(np.clip(table.ravel(), -31, 31) / _STEP).astype(np.int16) for table in tables
        ]
        return cls(
            np.concatenate(steps),
            np.array([table.shape for table in tables]),
            tuple(np.concatenate(knots) for knots in zip(*axes, strict=True)),
        )

    @cached_property
    def _rulers(self) -> list[tuple[Floats, Floats, Floats, Floats, Ints]]:
        """Each axis with the tables' knots laid end to end, so one search serves every table."""
        rulers = []
        for knots, sizes in zip(self.knots, self.shapes.T, strict=True):
            firsts = sizes.cumsum() - sizes
            low, high = knots[firsts], knots[firsts + sizes - 1]
            shift = (high - low + 1).cumsum() - high
            places = np.arange(len(knots)) - firsts.repeat(sizes)
            rulers.append((low, high, shift, knots + shift.repeat(sizes), places))
        return rulers

    @cached_property
    def _layout(self) -> tuple[Ints, Ints, Ints]:
        cells = self.shapes.prod(axis=1)
        strides = cells[:, None] // self.shapes.cumprod(axis=1)
        corners = np.array(list(itertools.product((0, 1), repeat=len(self.knots))))
        return cells.cumsum() - cells, strides, corners @ strides.T

    def log_odds(self, points: Floats, table: Ints) -> Floats:
        """(m,) the value at each of (m, d) points in its table (m,); beyond a grid, its edge."""
        starts, strides, corners = self._layout
        cell, fractions = starts[table], []
        for axis, (low, high, shift, ruler, places) in enumerate(self._rulers):
            inside = np.minimum(np.maximum(points[:, axis], low[table]), high[table])
            place = np.interp(inside + shift[table], ruler, places)
            below = np.minimum(place.astype(np.intp), self.shapes[table, axis] - 2)
            cell = cell + below * strides[table, axis]
            fractions.append(place - below)
        values: Floats = self.values[cell + corners[:, table]] * _STEP
        for fraction in fractions:
            lower, upper = values.reshape(2, -1, len(points))
            values = lower + (upper - lower) * fraction
        return values.ravel()
