"""Areas and overlaps of boxes given as (n, 4) corners."""

import numpy as np

from ctx_verifier.arrays import Floats


def areas(boxes: Floats) -> Floats:
    """(n,) areas."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def intersections(rows: Floats, columns: Floats) -> Floats:
    """(n, m) areas that each box of `rows` shares with each box of `columns`."""
    # Coordinate-major copies keep NumPy's inner loops long and contiguous.
    first, second = rows.T.copy()[:, :, None], columns.T.copy()[:, None, :]
    extent: Floats = np.minimum(first[2:], second[2:])
    extent -= np.maximum(first[:2], second[:2])
    np.maximum(extent, 0, out=extent)
    shared: Floats = extent[0] * extent[1]
    return shared


def ious(rows: Floats, columns: Floats) -> Floats:
    """(n, m) intersection over union; 0 between two boxes without area."""
    shared = intersections(rows, columns)
    shared /= np.maximum(areas(rows)[:, None] + areas(columns) - shared, 1e-12)
    return shared
