"""The steadied score: a fixed rule that carries from one detector to the next.

A box is worth its score averaged along its track, a little more when that track is long and
smooth, and a little less when a stronger box covers it. Trees learn more from one detector, but
much of what they learn is untrue of others.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ctx_verifier.arrays import Floats

_WEIGHTS = {
    "score": 1.0,
    "score above its mean (short)": -0.25,
    "score above its mean (long)": -0.25,
    "presence (long)": 0.3,
    "mean IoU (short)": 0.4,
    "IoU with a stronger box": -0.3,
    "IoU with a stronger box of another class": -0.3,
}


def steadiness_weights(names: Sequence[str]) -> Floats:
    """(k,) the weight of each named feature in the steadied score."""
    return np.array([_WEIGHTS.get(name, 0.0) for name in names], dtype=np.float32)
