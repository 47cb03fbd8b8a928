"""The published score: the detector's own, moved by the context within limits that keep it safe.

Stacks threshold the score and feed it to a tracker, so a lowered score removes an object as surely
as pruning does, and a raised one starts a ghost. The limits come from the box's track:

- No box rises above its track's best recent score, so steady junk stays where it is.
- A box at that best score, as every new box is, is not lowered; `respond` has the two exceptions.
  An object therefore passes a threshold in the same frame as its raw score does.

Changes are made in strength, in which one step means about as much at every score.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, logit, sigmoid
from ctx_verifier.evidence.view import PAST, View

MIN_HEIGHT = 25.0  # Pixels. Smaller objects are rarely labelled, so nothing is known of such boxes.
UNLIMITED = 1e3  # A strength beyond any score's.
# Raw scores, and the lowest that each is ever published at. Straight lines join them.
_FLOOR = np.array([[0, 0.3, 0.6, 1], [0, 0.1, 0.51, 0.91]])
# The same in log odds, as a table of the largest drop, so that a frame needs one look-up.
_KNOTS = np.append(np.linspace(-12, 12, 4801), 1e6)
_MAX_DROPS = _KNOTS - logit(np.interp(sigmoid(_KNOTS), *_FLOOR))
# The strength of a raw 0.9. Few stacks have a threshold above it, so scores there move freely.
_HIGH_STRENGTH = float(np.arcsinh(np.log(0.9 / 0.1)))


class Response(NamedTuple):
    """How support becomes a change in strength: gain * (support - neutral).

    rise_share: the share of a rise that a box gets unless its score is high. More keeps more
        objects at a threshold, and also more boxes on nothing.
    drop_per_gap: a box may fall by this many times its gap to its track's best score.
    tolerance: support that is further below neutral than this lowers a box even at that
        best score. Less removes more new phantoms, and delays more new objects.
    """

    gain: Floats | float
    neutral: Floats | float
    rise_share: Floats | float
    drop_per_gap: Floats | float
    tolerance: Floats | float


UNCHANGED = Response(0.0, 0.0, 0.0, 0.0, 0.0)
# For a detector that was not validated. Raising `neutral` loses objects; lowering it adds ghosts.
_GENERIC = Response(gain=1.2, neutral=0.43, rise_share=0.35, drop_per_gap=0.5, tolerance=UNLIMITED)


def respond(
    response: Response, raw: Floats, support: Floats, gaps_to_best: Floats, small: Bools
) -> Floats:
    """(n,) the log odds to publish for `raw` ones. The `small` boxes keep theirs."""
    strength, net_support = np.arcsinh(raw), support - response.neutral
    change, above_high = response.gain * net_support, np.maximum(strength - _HIGH_STRENGTH, 0)

    rise = np.minimum(np.where(above_high > 0, change, response.rise_share * change), gaps_to_best)
    # A box may fall by a multiple of its gap to the best score, by what it has above a high score,
    # and by the evidence against it that goes beyond the tolerance.
    beyond_tolerance = response.gain * np.maximum(-net_support - response.tolerance, 0)
    max_drop = response.drop_per_gap * gaps_to_best + above_high + beyond_tolerance
    allowed = np.where(change > 0, rise, np.maximum(change, -max_drop))

    floor = raw - np.interp(raw, _KNOTS, _MAX_DROPS)
    moved = np.maximum(np.sinh(strength + allowed), floor)
    # Exactly as it came: rounding must not take a score of 0.7 below a threshold of 0.7.
    return np.where(small | (allowed == 0), raw, moved)


@dataclass(frozen=True, eq=False)
class Rescoring:
    """Turns a combiner's support into the published score.

    responses: (modes, 5, classes) the fields of a Response.
    min_height: in pixels. A smaller box keeps its score.
    tracked: whether the model has history. If not, no track limits a change.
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
        gaps_to_best = view.gaps_to_best if self.tracked else np.full(len(view), UNLIMITED)
        return respond(
            response, view.scores, support, gaps_to_best, view.shapes.height < self.min_height
        )
