"""Kernel density posteriors baked into tables, so that Bayes' rule is a look-up."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.evidence.kde import BACKGROUND, bandwidths_of, posterior_log_odds

_STEP = 2.0**-10  # Of the log odds, which so reach 32 in 16 bits.
_MARGIN = 5.0  # Bandwidths that a grid reaches beyond its samples, where only the prior is left.
_FINEST = 8.0  # Knots in a bandwidth, at most.
_QUANTILES = np.linspace(0, 1, 65)  # Of the samples, between which knots are evenly spaced.


class _Axis(NamedTuple):
    """One axis with all the tables' knots laid end to end, so that one search serves them all.

    low, high, shift: for each table, its range, and what moves that onto `knots`.
    indices: each knot's index within its own table.
    """

    low: Floats
    high: Floats
    shift: Floats
    knots: Floats
    indices: Ints


class _Layout(NamedTuple):
    """Into `values`: each table's start, its step on each axis, and those to a cell's corners."""

    starts: Ints
    strides: Ints
    corners: Ints


@dataclass(frozen=True, eq=False)
class Tables:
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
    def _axes(self) -> list[_Axis]:
        axes = []
        for knots, sizes in zip(self.knots, self.shapes.T, strict=True):
            firsts = sizes.cumsum() - sizes
            low, high = knots[firsts], knots[firsts + sizes - 1]
            shift = (high - low + 1).cumsum() - high
            indices = np.arange(len(knots)) - firsts.repeat(sizes)
            axes.append(_Axis(low, high, shift, knots + shift.repeat(sizes), indices))
        return axes

    @cached_property
    def _layout(self) -> _Layout:
        cells = self.shapes.prod(axis=1)
        strides = cells[:, None] // self.shapes.cumprod(axis=1)
        corners = np.array(list(itertools.product((0, 1), repeat=len(self.knots))))
        return _Layout(cells.cumsum() - cells, strides, corners @ strides.T)

    def log_odds(self, points: Floats, table: Ints) -> Floats:
        """(m,) the value at each of (m, d) points in its table (m,); beyond a grid, its edge."""
        starts, strides, corners = self._layout
        cell, fractions = starts[table], []
        for axis, (low, high, shift, knots, indices) in enumerate(self._axes):
            inside = np.minimum(np.maximum(points[:, axis], low[table]), high[table])
            place = np.interp(inside + shift[table], knots, indices)
            below = np.minimum(place.astype(np.intp), self.shapes[table, axis] - 2)
            cell = cell + below * strides[table, axis]
            fractions.append(place - below)
        values: Floats = self.values[cell + corners[:, table]] * _STEP
        for fraction in fractions:
            lower, upper = values.reshape(2, -1, len(points))
            values = lower + (upper - lower) * fraction
        return values.ravel()


def bake(
    samples: Floats,
    true: Bools,
    prior: float,
    cells: float,
    *,
    angle: int | None = None,
    background: float = BACKGROUND,
) -> tuple[list[Floats], Floats]:
    """Knots for each axis, and the posterior log odds on their grid of about `cells` at most.

    Knots are closest where samples are densest, so long tails cost few cells.
    """
    bandwidths = bandwidths_of(samples, true)
    rulers = [
        _ruler(column, widths, axis == angle)
        for axis, (column, widths) in enumerate(zip(samples.T, bandwidths.T, strict=True))
    ]
    lengths = np.array([marks[-1] for _, marks in rulers])
    fineness = min(_FINEST, float(cells / lengths.prod()) ** (1 / len(lengths)))
    axes = [
        np.interp(np.linspace(0, marks[-1], max(int(marks[-1] * fineness), 3)), marks, places)
        for places, marks in rulers
    ]
    return axes, _sharpen(
        posterior_log_odds(axes, samples, true, prior, angle=angle, background=background)
    )


def _sharpen(values: Floats) -> Floats:
    """Straight lines between knots cut every curve's corner: move the knots to even that out."""
    for axis in range(values.ndim):
        along = np.moveaxis(values, axis, 0)
        along[1:-1] -= np.diff(along, 2, axis=0) / 12
    return values


def _ruler(values: Floats, bandwidths: Floats, is_angle: bool) -> tuple[Floats, Floats]:
    """Places on an axis, and a measure along it: bandwidths, discounted where samples are few."""
    margin = _MARGIN * bandwidths.max()
    ends = (-np.pi, np.pi) if is_angle else (values.min() - margin, values.max() + margin)
    places = np.unique(np.concatenate([ends, np.quantile(values, _QUANTILES)]))
    gaps = np.diff(places) / bandwidths.min()
    return places, np.concatenate([[0], np.minimum(gaps, np.sqrt(gaps)).cumsum()])
