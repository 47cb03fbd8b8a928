"""Choosing the grid on which a KDE posterior becomes a table."""

from __future__ import annotations

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.training.kde import DOUBT, bandwidths_of, posterior_log_odds

_MARGIN = 5.0  # bandwidths beyond the outermost samples, where only the prior is left
_FINEST = 8.0  # knots in a bandwidth
_QUANTILES = np.linspace(0, 1, 65)


def bake(
    samples: Floats,
    true: Bools,
    prior: float,
    cells: float,
    *,
    angle: int | None = None,
    doubt: float = DOUBT,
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
    return axes, _sharpen(posterior_log_odds(axes, samples, true, prior, angle=angle, doubt=doubt))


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
