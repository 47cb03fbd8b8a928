"""Names for the array types in signatures, and the two functions between odds and probabilities."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Quoted, because NumPy 1.21 cannot subscript these at run time.
Floats: TypeAlias = NDArray["np.floating[Any]"]
Ints: TypeAlias = NDArray["np.integer[Any]"]
Bools: TypeAlias = NDArray[np.bool_]
Pixels: TypeAlias = NDArray[np.uint8]  # (height, width, 3) blue, green and red


def sigmoid(logits: Floats) -> Floats:
    """The probability of some log odds. SciPy's takes 0.1 s to import."""
    probability: Floats = 1 / (1 + np.exp(np.minimum(-logits, 80)))
    return probability


def logit(probabilities: Floats) -> Floats:
    """The log odds of some probabilities, finite also at 0 and 1."""
    odds: Floats = np.log((probabilities + 1e-15) / (1 - probabilities + 1e-15))
    return odds
