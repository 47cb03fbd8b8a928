"""The left colour camera's projection matrix, from any of KITTI's calibration files."""

from pathlib import Path

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.errors import InputError
from ctx_verifier.formats.text import read_text

_KEYS = ("p2", "p_rect_02")  # of the tracking and object sets, and of the raw drives


def read_projection(path: Path) -> Floats:
    """The (3, 4) matrix from rectified camera coordinates to pixels."""
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        key, *values = line.replace(":", " ").split() or [""]
        if key.lower() in _KEYS:
            try:
                matrix = np.array(values, dtype=np.float64).reshape(3, 4)
                if np.isfinite(matrix).all() and matrix[0, 0] > 0:
                    return matrix
            except ValueError:
                pass
            raise InputError(f"{path}:{number}: {key} needs the 12 numbers of a projection matrix")
    raise InputError(f"{path}: has no P2 row, so it is not a KITTI calibration file")
