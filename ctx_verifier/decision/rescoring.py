"""The published score: the detector's own, moved by the context within limits that keep it safe.

Stacks threshold the score and feed it to a tracker, so a lowered score removes an object as surely
as pruning does, and a raised one starts a ghost. The limits come from the box's track:

- No box rises above its track's best recent score, so steady junk stays where it is.
- A box at that best score, as every new box is, is not lowered; `respond` has the two exceptions.
  An object therefore passes a threshold in the same frame as its raw score does.

Pixels can tell steady junk from a new object, so a look is free of those limits, and moves a score
either way. See `respond_to_looks` for the limits that it has instead.

Changes are made in strength, in which one step means about as much at every score.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, logit, sigmoid
from ctx_verifier.evidence.history import USUAL_STEADINESS, steadiness
from ctx_verifier.evidence.view import DUPLICATE_IOU, LOOKS, MIN_HEIGHT, PAST, View

UNLIMITED = 1e3  # A strength beyond any score's.
# Raw scores, and the lowest that each is published at, without looks and with them. Straight lines
# join them.
_FLOOR = np.array([[0, 0.3, 0.6, 1], [0, 0.1, 0.51, 0.91]])
_FLOOR_WITH_LOOKS = np.array([[0, 0.45, 0.5, 1], [0, 0.12, 0.5, 1]])
# The same in log odds, as tables of the largest drop, so that a frame needs one look-up.
_KNOTS = np.append(np.linspace(-12, 12, 4801), 1e6)
_MAX_DROPS, _MAX_DROPS_WITH_LOOKS = (
    _KNOTS - logit(np.interp(sigmoid(_KNOTS), *floor)) for floor in (_FLOOR, _FLOOR_WITH_LOOKS)
)
# Exactly none from the last bend on, which rounding and the far last knot would not give.
_MAX_DROPS_WITH_LOOKS[sigmoid(_KNOTS) >= _FLOOR_WITH_LOOKS[0, -2] - 0.002] = 0
CLEAR_EVIDENCE = 0.4  # A fall in strength that few boxes on objects are given.
# The strength of a raw 0.9. Few stacks have a threshold above it, so scores there move freely.
_HIGH_STRENGTH = float(np.arcsinh(np.log(0.9 / 0.1)))


# Strength above the detector's lowest score, over which a fall slows to a halt. Less crowds the
# lowered boxes at that score, and loses objects at a threshold just above it.
_LANDING = 0.35
# Beyond this strength (a score of 0.45) a box rises by only this share. More ranks a little better,
# but passes more boxes at the thresholds at which trackers start tracks, ghosts included.
_KNEE, _RISE_OVER_KNEE = -0.2, 0.25


class Response(NamedTuple):
    """How support becomes a change in strength: gain * (support - neutral).

    rise_share: the share of a rise that a box gets unless its score is high. More keeps more
        objects at a threshold, and also more boxes on nothing.
    drop_per_gap: a box may fall by this many times its gap to its track's best score. In a
        mode with looks, 0 selects `respond_to_looks`, and anything else `respond`.
    tolerance: support that is further below neutral than this lowers a box even at that
        best score. Less removes more new phantoms, and delays more new objects. With looks, a
        larger fall than this may go through the floor that high scores have.
    """

    gain: Floats | float
    neutral: Floats | float
    rise_share: Floats | float
    drop_per_gap: Floats | float
    tolerance: Floats | float


UNCHANGED = Response(0.0, 0.0, 0.0, 0.0, 0.0)
# For a detector that was not validated. Raising `neutral` loses objects; lowering it adds ghosts.
_GENERIC = Response(
    gain=1.2, neutral=USUAL_STEADINESS, rise_share=0.35, drop_per_gap=0.5, tolerance=UNLIMITED
)
_GENERIC_LOOKS = Response(
    1.0, neutral=0.2, rise_share=0.9, drop_per_gap=0.0, tolerance=CLEAR_EVIDENCE
)


def respond(
    response: Response, raw: Floats, support: Floats, gaps_to_best: Floats, small: Bools
) -> Floats:
    """(n,) the log odds to publish for `raw` ones. The `small` boxes keep theirs."""
    strength = np.arcsinh(raw)
    allowed = _within_track(response, strength, support, gaps_to_best)
    moved = np.maximum(np.sinh(strength + allowed), raw - np.interp(raw, _KNOTS, _MAX_DROPS))
    # Exactly as it came: rounding must not take a score of 0.7 below a threshold of 0.7.
    return np.where(small | (allowed == 0), raw, moved)


def _within_track(
    response: Response, strength: Floats, support: Floats, gaps_to_best: Floats
) -> Floats:
    """(n,) the change in strength that the support asks for, as far as the track allows it."""
    net_support = support - response.neutral
    change, above_high = response.gain * net_support, np.maximum(strength - _HIGH_STRENGTH, 0)

    rise = np.minimum(np.where(above_high > 0, change, response.rise_share * change), gaps_to_best)
    # A box may fall by a multiple of its gap to the best score, by what it has above a high score,
    # and by the evidence against it that goes beyond the tolerance.
    beyond_tolerance = response.gain * np.maximum(-net_support - response.tolerance, 0)
    max_drop = response.drop_per_gap * gaps_to_best + above_high + beyond_tolerance
    return np.where(change > 0, rise, np.maximum(change, -max_drop))


class Seen(NamedTuple):
    """What `respond_to_looks` takes of n boxes besides their support; each field is (n,).

    steadiness: the part of the support that is history's.
    lowest: the least log odds that the detector has given the box's class.
    outranked: a stronger box of any class is on the same object, as a car's is beside a truck's.
    """

    raw: Floats
    steadiness: Floats
    gaps_to_best: Floats
    lowest: Floats
    looked: Bools
    cut_off: Bools
    outranked: Bools
    small: Bools

    @classmethod
    def of(cls, view: View, min_height: float) -> Seen:
        """Those of a frame."""
        looks, small = view.looks, view.shapes.height < min_height
        seen = view.scores, view.looked, view.looked  # Without looks, none of these has an effect.
        if looks:
            seen = looks.lowest_scores, looks.looked, looks.cut_off
        box, other, starts, shares, _ = view.contacts
        by_stronger = (shares[0] >= DUPLICATE_IOU) & (view.scores[other] > view.scores[box])
        outranked = np.logical_or.reduceat(by_stronger, starts)
        return cls(view.scores, steadiness(view), view.gaps_to_best, *seen, outranked, small)


def respond_to_looks(response: Response, seen: Seen, support: Floats) -> Floats:
    """(n,) the log odds to publish in a frame with looks.

    History's part keeps the limits of the track. The rest moves the boxes that have a look: small
    or cut-off ones only up, and outranked ones only down. Objects that are lowered past a threshold
    are made up for by those that are raised past it, but none rises from below the detector's own
    cut-off. So no score falls below the lowest that the detector has given.
    """
    strength, lowest = np.arcsinh(seen.raw), np.arcsinh(seen.lowest)
    by_history = _within_track(_GENERIC, strength, seen.steadiness, seen.gaps_to_best)
    change = response.gain * (support - seen.steadiness - response.neutral) * seen.looked
    rise, fall = (
        response.rise_share * change * ~seen.outranked,
        change * ~(seen.small | seen.cut_off),
    )
    change = np.where(change > 0, rise, fall)
    change += by_history * ((seen.steadiness != 0) & ~seen.small & (response.gain > 0))
    over_knee = np.maximum(strength + change - np.maximum(strength, _KNEE), 0)
    aim = strength + change - (1 - _RISE_OVER_KNEE) * over_knee
    landed = lowest + _LANDING * np.logaddexp(0, (aim - lowest) / _LANDING)
    raw, moved = seen.raw, np.sinh(landed)
    floor = raw - np.interp(raw, _KNOTS, _MAX_DROPS_WITH_LOOKS)
    moved = np.where(change > -response.tolerance, np.maximum(moved, floor), moved)
    # To keep their order, the landing lifts the lowest boxes a little, but not plainly false ones.
    moved = np.where((change < -CLEAR_EVIDENCE) | seen.outranked, np.minimum(moved, raw), moved)
    return np.where(change == 0, raw, moved)


def respond_either_way(response: Response, seen: Seen, support: Floats) -> Floats:
    """(n,) the log odds to publish in a mode with looks, by the rule that each response selects."""
    free = np.equal(response.drop_per_gap, 0)
    if np.all(free):
        return respond_to_looks(response, seen, support)
    limited = respond(response, seen.raw, support, seen.gaps_to_best, seen.small)
    return np.where(free, respond_to_looks(response, seen, support), limited)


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
        """A fixed rescoring for any detector. Without history or looks, it changes nothing."""
        by_mode = [
            _GENERIC_LOOKS if inputs & LOOKS else _GENERIC if inputs & PAST else UNCHANGED
            for inputs in modes
        ]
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
        if view.looks:
            seen = Seen.of(view, self.min_height)._replace(gaps_to_best=gaps_to_best)
            return respond_either_way(response, seen, support)
        small = view.shapes.height < self.min_height
        return respond(response, view.scores, support, gaps_to_best, small)
