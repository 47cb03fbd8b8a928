"""X-means (Pelleg and Moore, 2000): k-means that splits a cluster while the BIC improves."""

from __future__ import annotations

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.context.relationships import nearest

_ROUNDS = 20
_SMALLEST = 40  # A cluster of fewer points is not split: each part must support two densities.


def xmeans(points: Floats, fewest: int, most: int) -> Floats:
    """(k, d) centres, with k from `fewest` to `most` if the points allow that many."""
    centres: Floats = points.mean(axis=0, keepdims=True)
    while len(centres) < most:
        cluster = nearest(points, centres)
        splits = [_split(points[cluster == index]) for index in range(len(centres))]
        gains = np.array([gain for gain, _ in splits])
        wanted = max(int((gains > 0).sum()), fewest - len(centres))
        chosen = np.argsort(-gains)[: min(wanted, most - len(centres))]
        chosen = chosen[np.isfinite(gains[chosen])]
        halves = [splits[index][1] for index in chosen]
        grown = _kmeans(points, np.concatenate([np.delete(centres, chosen, axis=0), *halves]))
        if len(grown) <= len(centres):
            break
        centres = grown
    return centres


def _kmeans(points: Floats, centres: Floats) -> Floats:
    """Lloyd's algorithm. A centre that loses all its points is dropped."""
    for _ in range(_ROUNDS):
        cluster = nearest(points, centres)
        sizes = np.bincount(cluster)
        sums = np.column_stack([np.bincount(cluster, column) for column in points.T])
        previous, centres = centres, sums[sizes > 0] / sizes[sizes > 0, None]
        if np.array_equal(previous, centres):
            break
    return centres


def _split(points: Floats) -> tuple[float, Floats]:
    """The gain in BIC from cutting a cluster across its longest axis, and the two new centres."""
    if len(points) < _SMALLEST:
        return -np.inf, points[:0]
    middle = points.mean(axis=0, keepdims=True)
    variances, directions = np.linalg.eigh(np.cov(points.T))
    step = np.sqrt(variances[-1]) * directions[:, -1]
    halves = _kmeans(points, middle + np.array([step, -step]))
    if len(halves) < 2:
        return -np.inf, halves
    return _bic(points, halves) - _bic(points, middle), halves


def _bic(points: Floats, centres: Floats) -> float:
    """Of spherical Gaussians with one variance, up to a constant."""
    (count, axes), cluster = points.shape, nearest(points, centres)
    sizes = np.bincount(cluster)[cluster]
    freedom = axes * (count - len(centres))
    variance = max(float(((points - centres[cluster]) ** 2).sum()) / freedom, 1e-12)
    likelihood = np.log(sizes / count).sum() - count * axes / 2 * np.log(variance) - freedom / 2
    return float(likelihood - len(centres) * (axes + 1) / 2 * np.log(count))
