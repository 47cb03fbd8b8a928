"""X-means on clusters whose number is known."""

import numpy as np
import pytest

from ctx_verifier.training.xmeans import xmeans


def blobs(count):
    rng = np.random.default_rng(count)
    centres = np.column_stack([1.3 ** np.arange(count) * 100, rng.uniform(0, 50, count)])
    return centres, centres.repeat(200, axis=0) + rng.normal(size=(200 * count, 2))


@pytest.mark.parametrize("count", [4, 7, 12])
def test_it_finds_separate_clusters(count):
    centres, points = blobs(count)
    found = xmeans(points, 4, 64)
    assert found[found[:, 0].argsort()] == pytest.approx(centres, abs=0.3)


def test_it_stays_in_range():
    assert len(xmeans(blobs(1)[1], 4, 64)) == 4
    assert len(xmeans(blobs(12)[1], 4, 6)) == 6


def test_identical_points_make_one_cluster():
    assert xmeans(np.ones((500, 3)), 4, 64).tolist() == [[1, 1, 1]]
