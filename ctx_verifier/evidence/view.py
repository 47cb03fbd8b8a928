"""A frame as a model sees it, and the interface that every kind of evidence has.

Scores appear here in two forms. *Log odds* are the detector's scores on a scale without ends.
*Strength* is asinh(log odds): it compresses the extremes, so that scores can be averaged.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, sigmoid
from ctx_verifier.frames import Camera
from ctx_verifier.geometry import intersections
from ctx_verifier.notices import Notice

DUPLICATE_IOU = 0.5  # Two boxes of one class that overlap this much may show one object.
MIN_HEIGHT = 25.0  # Pixels. Smaller objects are rarely labelled, so nothing is known of such boxes.
# The inputs that a frame may lack, as bits. A set of them is their sum.
PAST, CAMERA, LOOKS = 1, 2, 4


def has_inputs(available: Any, needed: int) -> Any:
    """Whether a set of optional inputs, or each in an array of them, holds all the needed ones."""
    return (needed & ~available) == 0


@dataclass(eq=False)
class View:
    """The n >= 1 boxes of a frame that a model can judge: finite, with area, of known classes.

    boxes: (n, 4) corners in pixels.
    classes: (n,) indices into the model's classes.
    scores: (n,) the detector's, as log odds.
    camera: None when it is unknown, or is not the one that the model was trained on.
    poses, stamp, scene: as in the frame.
    past: what History says of the boxes; None for a still, and for a drive's first frame.
    tracks: (n,) the number of each box's track, where History follows the boxes.
    looks: what the appearance network saw of them; None unless it has seen at least one.
    """

    boxes: Floats
    classes: Ints
    scores: Floats
    poses: Floats | None
    camera: Camera | None
    stamp: float | None
    scene: Floats | None
    past: Past | None = None
    tracks: Ints | None = None
    looks: Looks | None = None

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def inputs(self) -> int:
        """The set of optional inputs that this frame has."""
        present = self.past is not None, self.camera is not None, self.looks is not None
        return PAST * present[0] + CAMERA * present[1] + LOOKS * present[2]

    @cached_property
    def shapes(self) -> Shapes:
        """Each box's size and strength."""
        return Shapes.of(self.boxes, self.scores)

    @cached_property
    def contacts(self) -> Contacts:
        """The pairs of boxes that touch."""
        return Contacts.of(self.shapes, self.classes)

    @cached_property
    def duplicates(self) -> tuple[Ints, Ints]:
        """The ordered pairs of one class that overlap so much that they may show one object."""
        contacts = self.contacts
        close = (contacts.shares[0] >= DUPLICATE_IOU) & contacts.same_class
        return contacts.box[close], contacts.other[close]

    @property
    def looked(self) -> Bools:
        """(n,) the boxes that have a look."""
        return np.zeros(len(self), np.bool_) if self.looks is None else self.looks.looked

    @property
    def gaps_to_best(self) -> Floats:
        """(n,) as in Past. Without one, each box is its track's best."""
        return np.zeros(len(self), np.float32) if self.past is None else self.past.gaps_to_best


class Past(NamedTuple):
    """What earlier frames say of n boxes.

    features: (n, k) see `history.FEATURES`.
    gaps_to_best: (n,) the strength by which a box is below its track's best recent score.
    """

    features: Floats
    gaps_to_best: Floats


class Looks(NamedTuple):
    """What the appearance network saw of n boxes, in this frame or lately on their tracks.

    embeddings: (n, d) meaningless where a box is not `looked` at.
    ages: (n,) seconds since the latest crop.
    lowest_scores: (n,) the least that this camera's detector has given each box's class so far.
    cut_off: (n,) the boxes that run into the left or right edge of the image.
    """

    embeddings: Floats
    ages: Floats
    looked: Bools
    lowest_scores: Floats
    cut_off: Bools


class Shapes(NamedTuple):
    """Per-box values in single precision: corners (4, n), and the rest (n,).

    centre: the column of the box's middle. aspect: log(width / height).
    strength, weight: the score as a strength, and as an uncalibrated probability.
    """

    corners: Floats
    width: Floats
    height: Floats
    centre: Floats
    log_height: Floats
    aspect: Floats
    strength: Floats
    weight: Floats
    ones: Floats

    @classmethod
    def of(cls, boxes: Floats, scores: Floats) -> Shapes:
        """From (n, 4) corners and (n,) log odds."""
        corners = boxes.T.astype(np.float32, order="C")
        # Never zero, also where single precision cannot tell a far box's edges apart.
        sides = np.maximum(corners[2:] - corners[:2], 1e-3)
        logs, logits = np.log(sides), scores.astype(np.float32)
        return cls(
            corners,
            sides[0],
            sides[1],
            corners[0] + 0.5 * sides[0],
            logs[1],
            logs[0] - logs[1],
            np.arcsinh(logits),
            sigmoid(logits),
            np.ones(len(scores), np.float32),
        )


class Contacts(NamedTuple):
    """The e ordered pairs (box, other) that touch, by box. Each box is paired with itself too.

    starts: (n,) where each box's pairs begin.
    shares: (3, e) the IoU, the share of the box in the other, and of the other in the box;
        all zero for a box with itself.
    """

    box: Ints
    other: Ints
    starts: Ints
    shares: Floats
    same_class: Bools

    @classmethod
    def of(cls, shapes: Shapes, classes: Ints) -> Contacts:
        """Most pairs of a frame do not touch, so what follows works on few of them."""
        count, corners = len(classes), shapes.corners.T
        shared = intersections(corners, corners).ravel()
        shared[:: count + 1] = -1
        pairs = (shared != 0).nonzero()[0]
        box, other = np.divmod(pairs, count)
        area = shapes.width * shapes.height
        own, others, common = area[box], area[other], np.maximum(shared[pairs], 0)
        shares = common / np.array([own + others - common, own, others])
        starts = box.searchsorted(np.arange(count))
        return cls(box, other, starts, shares, classes[box] == classes[other])


class Feature(NamedTuple):
    """One column of evidence.

    id: names it in model files, so it never changes. Reword the other fields freely.
    group: what `Settings.without` calls it.
    reason: what a user is told when it is why a box was pruned.
    smoothing: its weight in the smoothed score, a fixed sum that carries over between detectors.
    prunes: False if it may change a box's probability, but never whether the box is kept.
    """

    id: str
    group: str
    reason: str
    smoothing: float = 0.0
    prunes: bool = True


class RelationMap(NamedTuple):
    """Probabilities (len(y), len(x)) at the cell centres x and y, which may be unevenly spaced."""

    title: str
    x_label: str
    y_label: str
    x: Floats
    y: Floats
    values: Floats


class Evidence(ABC):
    """One kind of evidence. A subclass is a frozen dataclass, listed in `model.PARTS`.

    needs: the optional inputs that it reads. `measure` is not called for a frame that lacks one.
    """

    needs: ClassVar[int] = 0

    @property
    @abstractmethod
    def features(self) -> tuple[Feature, ...]:
        """The k columns that it measures."""

    @abstractmethod
    def measure(self, view: View, local: Floats) -> Floats:
        """(n, k) features. `local` (n,) is each box's probability from its score alone.

        Raises CannotJudgeError if the frame lacks something that the method cannot do without.
        """

    def relation_maps(self, classes: Sequence[str]) -> Iterator[RelationMap]:
        """Pictures of what it has learned of pairs of boxes, the most important first."""
        yield from ()


def measure_all(evidence: Sequence[Evidence], view: View, local: Floats, inputs: int) -> Floats:
    """(n, k) the features of several kinds side by side; zeros for those that need other inputs."""
    columns = [
        kind.measure(view, local).T
        if has_inputs(inputs, kind.needs)
        else np.zeros((len(kind.features), len(view)), np.float32)
        for kind in evidence
    ]
    return np.concatenate(columns).T


class CannotJudgeError(Exception):
    """The frame lacks something that the model needs. It passes unchanged, with this notice."""

    def __init__(self, notice: Notice) -> None:
        super().__init__(notice)
        self.notice = notice
