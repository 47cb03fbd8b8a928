"""Names for the array types in signatures."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Quoted, because NumPy 1.21 cannot subscript these at run time.
Floats: TypeAlias = NDArray["np.floating[Any]"]
Ints: TypeAlias = NDArray["np.integer[Any]"]
Bools: TypeAlias = NDArray[np.bool_]
