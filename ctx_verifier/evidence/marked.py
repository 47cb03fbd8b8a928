"""Resemblance to the tracks that a person marked on this camera, in place and in look."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.evidence.view import Evidence, Feature, View
from ctx_verifier.geometry import ious
from ctx_verifier.reasons import LIKE_MARKED

# Between these IoUs, a place goes from another to the same. Lower ones let a ghost's mark reach the
# real objects that pass near it.
PLACE_IOUS = (0.55, 0.8)
_LOOK_WIDTH = 0.25  # The fall in cosine over which likeness falls to 1/e. More generalises further.


@dataclass(frozen=True, eq=False)
class Marked(Evidence):
    """One feature: the log odds that m marked tracks add, each by how much the box resembles it.

    classes, boxes: (m,) and (m, 4) each track's class and median box, in pixels.
    looks, centre: (m, d) their mean embeddings less the centre (d,), at unit length, or zeros.
    weights: (2, m) for the same place, and for the same look.
    sized: whether the camera's size is known, so that places count only on a camera of that size.
    """

    classes: Ints
    boxes: Floats
    looks: Floats
    centre: Floats
    weights: Floats
    sized: bool

    # The smoothed score is a strength, of which one unit is about two of log odds.
    features = (Feature("resembles_marked", "marks", LIKE_MARKED, smoothing=0.5),)

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 1) the feature."""
        added: Floats = self.resemblances(view).dot(self.weights.ravel())
        return added[:, None]

    def resemblances(self, view: View) -> Floats:
        """(n, 2 m) from 0 to 1: in place to each marked track of the box's class, then in look."""
        place = np.interp(ious(view.boxes, self.boxes), PLACE_IOUS, (0, 1))
        place *= view.camera is not None or not self.sized
        look = np.zeros_like(place)
        if view.looks and len(self.centre):
            both = view.looked[:, None] & self.looks.any(axis=1)
            cosines = directions(view.looks.embeddings, self.centre).dot(self.looks.T)
            look = np.exp((cosines - 1) / _LOOK_WIDTH) * both
            # What stands in a ghost's place but looks unlike it is something else.
            place *= np.where(both, np.maximum(cosines, 0), 1)
        same_class = view.classes[:, None] == self.classes
        return np.hstack([place * same_class, look * same_class])


def directions(embeddings: Floats, centre: Floats) -> Floats:
    """(n, d) embeddings less a centre, at unit length."""
    offsets = embeddings - centre
    unit: Floats = offsets / np.sqrt((offsets * offsets).sum(axis=1, keepdims=True) + 1e-12)
    return unit
