"""Relations between two boxes (section 5), and the relationships that X-means finds among them."""

from __future__ import annotations

import warnings

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.evidence.kde import wrap
from ctx_verifier.evidence.view import CannotJudgeError, View
from ctx_verifier.notices import MissingInput

AXES = {
    "RF1": ("x offset (px)", "y offset (px)", "pose difference (rad)"),
    "RF2": ("rx (px)", "ry (px)", "scale ratio", "aspect ratio ratio"),
    "RF3": ("x offset (px)", "y offset (px)"),
}
ANGLE_AXIS = {"RF1": 2}
_KMEANS_ROUNDS = 20
# A cluster of fewer points is not split: each part must support two densities.
_SMALLEST_CLUSTER = 40


def hypotheses(view: View, relations: str) -> Floats:
    """(n, d) each box's centre, then its pose (RF1) or its scale and aspect ratio (RF2).

    RF2 depends on where the origin is, and takes it at the image's centre.
    """
    centres = (view.boxes[:, :2] + view.boxes[:, 2:]) / 2
    if relations == "RF3":
        return centres
    if relations == "RF1":
        if view.poses is None or not np.isfinite(view.poses).all():
            raise CannotJudgeError(
                MissingInput(
                    "poses",
                    "RF1 relations need the pose of every box (KITTI's alpha, or the hypothesis's "
                    "orientation in ROS), and a box has none; RF2 and RF3 need no pose",
                )
            )
        return np.column_stack([centres, view.poses])
    if view.camera is None:
        raise CannotJudgeError(
            MissingInput("camera", "RF2 relations need the image size, the same as in training")
        )
    width, height = (view.boxes[:, 2:] - view.boxes[:, :2]).T
    centres -= (view.camera.width / 2, view.camera.height / 2)
    return np.column_stack([centres, np.sqrt(width * height), width / height])


def relate(judged: Floats, voters: Floats, relations: str) -> Floats:
    """(m, d) r_ij for m pairs of hypotheses o_i (judged) and o_j (voters)."""
    if relations == "RF2":
        ratios = judged[:, 2:] / voters[:, 2:]
        return np.column_stack([judged[:, :2] - voters[:, :2] * ratios[:, :1], ratios])
    differences = judged - voters
    differences[:, 2:] = wrap(differences[:, 2:])
    return differences


def distances(judged: Floats, voters: Floats) -> Floats:
    """(m,) pixels between the centres of m pairs of hypotheses."""
    apart: Floats = np.hypot(*(judged[:, :2] - voters[:, :2]).T)
    return apart


def nearest(points: Floats, centres: Floats) -> Ints:
    """(m,) the closest of (k, d) centres to each of (m, d) points."""
    closest: Ints = (points @ (-2 * centres.T) + (centres**2).sum(axis=1)).argmin(axis=1)
    return closest


def xmeans(points: Floats, fewest: int, most: int) -> Floats:
    """X-means (Pelleg and Moore, 2000): k-means that splits a cluster while the BIC improves.

    Returns (k, d) centres, with k from `fewest` to `most` if the points allow that many.
    """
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
    """Lloyd's algorithm from the given centres. One that ends with no point is dropped."""
    from sklearn.cluster import KMeans  # Here, as verifying must not need it.
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Of centres that end with no point.
        fitted = KMeans(len(centres), init=centres, n_init=1, max_iter=_KMEANS_ROUNDS, tol=0).fit(
            points
        )
    used: Floats = fitted.cluster_centers_[np.unique(fitted.labels_)]
    return used


def _split(points: Floats) -> tuple[float, Floats]:
    """The gain in BIC from cutting a cluster across its longest axis, and the two new centres."""
    if len(points) < _SMALLEST_CLUSTER:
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
