"""Names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Quoted, because NumPy 1.21 cannot subscript these at run time.
Floats = NDArray["np.floating[Any]"]
Ints = NDArray["np.integer[Any]"]
Bools = NDArray[np.bool_]
