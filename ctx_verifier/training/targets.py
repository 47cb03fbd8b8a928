"""What the default method is taught of each box, under the safety rules."""

from __future__ import annotations

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.evaluation.matching import FALSE, TRUE, objects
from ctx_verifier.geometry import areas, intersections
from ctx_verifier.training.examples import Example

_REAL_BUT_IGNORED = 0.1  # The weight of a box on an object that the scoring rules do not count.
_FRAGMENT = 0.3  # The weight, in favour of keeping it, of a box on part of an object.
_UNKNOWN = 0.03  # The weight, in favour of keeping it, of a box on what was not labelled.


def targets(example: Example) -> Floats:
    """(4, n) the label and weight of being true, then the label and weight of being needed.

    An object's only box is never a phantom: not when it is loose, of the wrong class, or on
    just the visible part of a half-hidden object. Nor is a box too small to have been labelled.
    """
    true, false = example.outcomes == TRUE, example.outcomes == FALSE
    fragment = _only_fragment(example)
    needed = true | _best_cover(example) | fragment
    phantom, ignored = false & ~needed, ~(true | false)
    truth_weight = true + phantom + _REAL_BUT_IGNORED * (ignored & needed)
    need_weight = np.select([false & fragment, needed | phantom], [_FRAGMENT, 1], _UNKNOWN)
    return np.array([needed, truth_weight, ~phantom, need_weight], dtype=np.float32)


def _best_cover(example: Example) -> Bools:
    """The boxes that are the strongest of their class on some object."""
    view, covers = example.view, example.covers
    rank = np.argsort(np.argsort(-view.scores, kind="stable"))
    outranks = (view.classes[:, None] == view.classes) & (rank[:, None] > rank)
    best: Bools = (covers & (outranks.astype(np.float32) @ covers == 0)).any(axis=1)
    return best


def _only_fragment(example: Example) -> Bools:
    """The boxes that lie mostly inside an object that no box covers, and are a tenth of it."""
    boxes = example.view.boxes
    bare = example.labels.boxes[objects(example.labels) & ~example.covers.any(axis=0)]
    shared = intersections(boxes, bare)
    inside = (shared > 0.5 * areas(boxes)[:, None]) & (shared > 0.1 * areas(bare))
    return np.asarray(inside.any(axis=1))
