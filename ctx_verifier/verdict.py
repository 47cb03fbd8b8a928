"""The answer for one frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.frames import Detections
from ctx_verifier.notices import Notice


@dataclass(eq=False)
class Verdict:
    """What became of each input box; every array has one entry for each, in the input's order.

    scores: the scores to publish, on the detector's own scale.
    probabilities: the calibrated probability that a box is true; NaN where it was not judged.
    judged: False where a box passes unchanged because it cannot be judged.
    rejected: the boxes that the MRF rejects, also when pruning is switched off.
    keep: the boxes to publish: all but the rejected ones, or all when pruning is switched off.
    notices: why boxes passed unchanged or were judged on less evidence; `str` gives a sentence.
    explain: works out `reasons`, which costs about as much as verifying.
    """

    input: Detections
    scores: Floats
    probabilities: Floats
    judged: Bools
    rejected: Bools
    keep: Bools
    notices: tuple[Notice, ...] = ()
    explain: Callable[[], list[str]] = field(default=list, repr=False)

    @classmethod
    def unchanged(cls, detections: Detections, notices: Sequence[Notice]) -> Verdict:
        """The verdict on a frame of which nothing was judged."""
        nothing = np.zeros(len(detections), dtype=np.bool_)
        scores, unknown = detections.scores.copy(), np.full(len(detections), np.nan)
        return cls(detections, scores, unknown, nothing, nothing.copy(), ~nothing, tuple(notices))

    @property
    def detections(self) -> Detections:
        """The boxes to publish, with their new scores."""
        return self.input.with_scores(self.scores).select(self.keep)

    @cached_property
    def reasons(self) -> dict[int, str]:
        """The main reason for each rejected box, by its index. Worked out when first asked for."""
        return dict(zip(np.flatnonzero(self.rejected).tolist(), self.explain(), strict=False))
