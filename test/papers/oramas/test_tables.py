"""Table look-ups against SciPy's interpolator."""

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from ctx_verifier.papers.oramas.tables import Tables


@pytest.mark.parametrize("dimensions", [1, 2, 4])
def test_each_point_is_interpolated_in_its_own_table(dimensions):
    rng = np.random.default_rng(dimensions)
    grids = []
    for _ in range(3):
        axes = [np.sort(rng.normal(size=size)) for size in rng.integers(2, 7, dimensions)]
        grids.append((axes, rng.normal(size=[len(knots) for knots in axes])))
    points, table = rng.normal(size=(300, dimensions)), rng.integers(3, size=300)
    found = Tables.of(grids).log_odds(points, table)
    for index, (axes, values) in enumerate(grids):
        inside = np.clip(points[table == index], [a[0] for a in axes], [a[-1] for a in axes])
        expected = RegularGridInterpolator(axes, values)(inside)
        assert found[table == index] == pytest.approx(expected, abs=1e-3)
