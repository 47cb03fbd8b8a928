"""Straight-line calibrations: log odds = level + slope * value, for each class."""

from __future__ import annotations

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.calibration import sigmoid

_SHARED_RIDGE = 0.1
_FEW_BOXES = 30


def fit_lines(
    values: Floats, true: Bools, classes: Ints, class_count: int, weights: Floats, ridge: float
) -> Floats:
    """(2, classes) levels and positive slopes, each class drawn to a shared line by `ridge`."""
    if not len(values):
        return np.array([np.zeros(class_count), np.ones(class_count)])
    middle, spread = float(values.mean()), float(values.std()) or 1.0
    design = np.array([np.ones(len(values)), (values - middle) / spread])
    # Each class's line is the shared one, the last of the unknowns, plus its own change.
    spreading = np.kron(np.column_stack([np.eye(class_count), np.ones(class_count)]), np.eye(2))
    ridges = np.repeat([*[ridge] * class_count, _SHARED_RIDGE], 2)
    members = [classes == label for label in range(class_count)]
    unknowns = np.zeros(len(ridges))
    for _ in range(12):
        lines = (spreading @ unknowns).reshape(-1, 2)
        fitted = sigmoid((lines[classes].T * design).sum(axis=0))
        pull, mass = design * weights * (true - fitted), design * weights * fitted * (1 - fitted)
        gradient = np.concatenate([pull[:, own].sum(axis=1) for own in members])
        curvature = np.zeros((class_count, 2, class_count, 2))
        for label, own in enumerate(members):
            curvature[label, :, label] = mass[:, own] @ design[:, own].T
        hessian = spreading.T @ curvature.reshape(len(gradient), -1) @ spreading + np.diag(ridges)
        unknowns += np.linalg.solve(hessian, spreading.T @ gradient - ridges * unknowns)
    levels, slopes = (spreading @ unknowns).reshape(-1, 2).T
    slopes = np.maximum(slopes, 0.05) / spread
    return np.array([levels - slopes * middle, slopes])


def on_lines(lines: Floats, values: Floats, classes: Ints) -> Floats:
    """(n,) the log odds of some values."""
    odds: Floats = lines[0, classes] + lines[1, classes] * values
    return odds


def drive_weights(drives: Ints, classes: Ints) -> Floats:
    """(n,) weights, 1 on average, that give each drive of each class about the same say.

    The share of false boxes differs greatly between drives, so one long drive must not set it.
    """
    _, cell, sizes = np.unique(
        drives * (classes.max(initial=0) + 1) + classes, return_inverse=True, return_counts=True
    )
    weights: Floats = 1 / (sizes[cell] + _FEW_BOXES)
    weights *= len(weights) / max(weights.sum(), 1e-9)
    return weights
