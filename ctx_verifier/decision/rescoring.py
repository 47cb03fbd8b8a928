"""The published score: the detector's own, moved by the context within limits that keep it safe.

Stacks threshold the score and feed it to a tracker, so a lowered score removes an object as surely
as pruning does, and a raised one starts a ghost. The limits come from the box's track:

- No box rises above its track's record score, so steady junk stays where it is.
- A box at the record, as every new box is, is not lowered (unless it is sure, and then stays so).
  An object therefore passes a threshold in the same frame as its raw score does.

Changes are made in strength, in which one step means about as much at every score.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, logit, sigmoid
from ctx_verifier.decision.pruning import SURE
from ctx_verifier.evidence.view import PAST, View

MIN_HEIGHT = 25.0  # Pixels. Smaller objects are rarely labelled, so nothing is known of such boxes.
UNLIMITED = 1e3  # A strength beyond any score's.
# Raw scores, and the lowest that each is ever published at. Straight lines join them.
_FLOOR = np.array([[0, 0.3, 0.6, 1], [0, 0.1, 0.51, 0.91]])
_SURE_STRENGTH = float(np.arcsinh(np.log(SURE / (1 - SURE))))


class Response(NamedTuple):
    """How support becomes a change in strength: gain * (support - neutral).

    rise_share: the share of a rise that a box gets unless it is sure. More keeps more objects at a
        threshold, and also more boxes on nothing.
    drop_per_shortfall: a box may fall by this many times its distance below its track's record.
    benefit_of_doubt: support that is further below neutral than this lowers a box even at the
        record. Less removes more new phantoms, and delays more new objects.
    """

    gain: Floats | float
    neutral: Floats | float
    rise_share: Floats | float
    drop_per_shortfall: Floats | float
    benefit_of_doubt: Floats | float


UNCHANGED = Response(0.0, 0.0, 0.0, 0.0, 0.0)
# For a detector that was not validated. Raising `neutral` loses objects; lowering it adds ghosts.
_GENERIC = Response(
    gain=1.2, neutral=0.43, rise_share=0.35, drop_per_shortfall=0.5, benefit_of_doubt=UNLIMITED
)


def respond(
    response: Response, raw: Floats, support: Floats, shortfalls: Floats, small: Bools
) -> Floats:
    """(n,) the log odds to publish for `raw` ones. The `small` boxes keep theirs."""
    strength, excess = np.arcsinh(raw), support - response.neutral
    change, above_sure = response.gain * excess, np.maximum(strength - _SURE_STRENGTH, 0)

    rise = np.minimum(np.where(above_sure > 0, change, response.rise_share * change), shortfalls)
    beyond_doubt = response.gain * np.minimum(excess + response.benefit_of_doubt, 0)
    drop = np.maximum(change, beyond_doubt - response.drop_per_shortfall * shortfalls - above_sure)
    allowed = np.where(change > 0, rise, drop)

    floor = np.minimum(logit(np.interp(sigmoid(raw), *_FLOOR)), raw)
    moved = np.maximum(np.sinh(strength + allowed), floor)
    # Exactly as it came: rounding must not take a score of 0.7 below a threshold of 0.7.
    return np.where(small | (allowed == 0), raw, moved)


@dataclass(frozen=True, eq=False)
class Rescoring:
    """Turns a combiner's support into the published score.

    responses: (modes, 5, classes) the fields of a Response.
    min_height: in pixels. A smaller box keeps its score.
    tracked: whether the model has history. If not, no track's record limits a change.
    """

    responses: Floats
    min_height: float
    tracked: bool

    @classmethod
    def generic(cls, modes: Sequence[int], class_count: int) -> Rescoring:
        """A fixed, mild rescoring for any detector. Without history, it changes nothing."""
        by_mode = [_GENERIC if inputs & PAST else UNCHANGED for inputs in modes]
        responses = np.repeat(np.array(by_mode)[..., None], class_count, axis=2)
        return cls(responses, MIN_HEIGHT, tracked=_GENERIC in by_mode)

    @property
    def unchanged(self) -> Bools:
        """(classes,) those that keep the detector's scores in every mode."""
        return np.asarray(~self.responses.any(axis=(0, 1)))

    def publish(self, view: View, mode: int, support: Floats) -> Floats:
        """(n,) the log odds to publish, on the detector's scale."""
        response = Response(*self.responses[mode].take(view.classes, axis=1))
        shortfalls = view.shortfalls if self.tracked else np.full(len(view), UNLIMITED)
        return respond(
            response, view.scores, support, shortfalls, view.shapes.height < self.min_height
        )
