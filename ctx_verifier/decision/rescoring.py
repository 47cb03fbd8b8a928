"""The published score: the detector's own, moved by the context within limits that keep it safe.

Stacks threshold the score and feed it to a tracker, so a lowered score removes an object as surely
as pruning does, and a raised one starts a ghost. Changes are made in strength, asinh(log odds),
in which one step means about as much at every score.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, logit, sigmoid
from ctx_verifier.decision.pruning import SURE
from ctx_verifier.evidence.view import PAST, View

MIN_HEIGHT = 25.0  # Pixels. Smaller objects are rarely labelled, so nothing is known of such boxes.
# Raw scores, and the lowest that each is ever published at. Straight lines join them.
_FLOOR = np.array([[0, 0.3, 0.6, 1], [0, 0.1, 0.51, 0.91]])
# Of a change against a box at its track's record, only what goes beyond this is applied. Less
# removes more new phantoms, and delays more new objects.
_BENEFIT_OF_DOUBT = 0.65
_SURE_LOG_ODDS = float(np.log(SURE / (1 - SURE)))
_SURE_STRENGTH = float(np.arcsinh(_SURE_LOG_ODDS))


class Response(NamedTuple):
    """How support becomes a change in strength: gain * (support - neutral).

    rise_share: the share of a rise that a box gets unless it is sure. A weak box on a good track is
        often a real object, but often one that nobody wants reported, too.
    """

    gain: Floats | float
    neutral: Floats | float
    rise_share: Floats | float


UNCHANGED = Response(gain=0.0, neutral=0.0, rise_share=0.0)
# For a detector that was not validated. Raising `neutral` loses objects; lowering it adds ghosts.
_GENERIC = Response(gain=1.2, neutral=0.43, rise_share=0.35)


class Limits(NamedTuple):
    """How far each of n boxes may move; every field is (n,).

    raw, floor: the detector's log odds, and the lowest to publish.
    rise, drop: in strength.
    """

    raw: Floats
    floor: Floats
    rise: Floats
    drop: Floats

    @classmethod
    def of(
        cls, raw: Floats, shortfalls: Floats | None, duplicates: tuple[Ints, Ints], small: Bools
    ) -> Limits:
        """The limits for some raw log odds.

        shortfalls, duplicates: as in View; the first is None for a model without history.
        small: the boxes that keep their scores, as no model knows whether they are real.

        No box rises above its track's record, so steady junk stays where it is. A box at the record
        is not lowered, so an object passes a threshold in the same frame as its raw score does.
        """
        rise: Floats
        drop: Floats
        if shortfalls is None:
            rise = drop = np.full(len(raw), np.inf)
        else:
            rise = shortfalls
            drop = shortfalls + np.maximum(np.arcsinh(raw) - _SURE_STRENGTH, 0)
            box, other = duplicates
            drop[box[raw[other] > raw[box]]] = np.inf  # No object depends on a weaker copy.
        floor = np.minimum(logit(np.interp(sigmoid(raw), *_FLOOR)), raw)
        return cls(raw, np.where(small, raw, floor), np.where(small, 0, rise), drop)

    def apply(self, support: Floats, response: Response) -> Floats:
        """(n,) the log odds to publish."""
        change = response.gain * (support - response.neutral)
        damped = np.where(self.raw < _SURE_LOG_ODDS, response.rise_share * change, change)
        lowest = np.minimum(change + _BENEFIT_OF_DOUBT, 0) - self.drop
        allowed = np.where(change > 0, np.minimum(damped, self.rise), np.maximum(change, lowest))
        moved = np.maximum(np.sinh(np.arcsinh(self.raw) + allowed), self.floor)
        # Exactly as it came: rounding must not take a score of 0.7 below a threshold of 0.7.
        return np.where(allowed == 0, self.raw, moved)


@dataclass(frozen=True, eq=False)
class Rescoring:
    """Turns a combiner's support into the published score.

    responses: (modes, 3, classes) the fields of a Response.
    min_height: in pixels. A smaller box keeps its score.
    tracked: whether the model has history, which then sets the Limits.
    """

    responses: Floats
    min_height: float
    tracked: bool

    @classmethod
    def generic(cls, modes: Sequence[int], class_count: int) -> Rescoring:
        """A fixed, mild rescoring for any detector. Without history, it changes nothing."""
        by_mode = [_GENERIC if inputs & PAST else UNCHANGED for inputs in modes]
        tracked = _GENERIC in by_mode
        return cls(np.repeat(np.array(by_mode)[..., None], class_count, 2), MIN_HEIGHT, tracked)

    @property
    def unchanged(self) -> Bools:
        """(classes,) those that keep the detector's scores in every mode."""
        return np.asarray(~self.responses.any(axis=(0, 1)))

    def publish(self, view: View, mode: int, support: Floats) -> Floats:
        """(n,) the log odds to publish, on the detector's scale."""
        response = Response(*self.responses[mode].take(view.classes, axis=1))
        shortfalls = view.shortfalls if self.tracked else None
        small = view.shapes.height < self.min_height
        return Limits.of(view.scores, shortfalls, view.duplicates, small).apply(support, response)
