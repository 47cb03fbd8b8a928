"""What evidence looks at, and the shape of a piece of evidence."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.context.measures import Contacts, Shapes
from ctx_verifier.frames import Camera
from ctx_verifier.notices import Notice
from ctx_verifier.parts import Part

DUPLICATE_IOU = 0.5
NO_PAST, NO_CAMERA, MODES = 1, 2, 4


class Past(NamedTuple):
    """What earlier frames say of n boxes.

    features: (n, k) see `history.FEATURES`.
    shortfalls: (n,) the strength by which a box is below the record score of its track.
    """

    features: Floats
    shortfalls: Floats


@dataclass(eq=False)
class View:
    """The n >= 1 boxes of a frame that a model can judge: finite, with area, of known classes.

    boxes: (n, 4) corners in pixels.
    classes: (n,) indices into the model's classes.
    scores: (n,) on an unbounded scale: a probability is given as its logit.
    camera: None when it is unknown, or is not the one that the model was trained on.
    poses, stamp, scene: as in the frame.
    past: None when there is no history.
    """

    boxes: Floats
    classes: Ints
    scores: Floats
    poses: Floats | None
    camera: Camera | None
    stamp: float | None
    scene: Floats | None
    past: Past | None = None

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def mode(self) -> int:
        """What the frame lacks, from 0 to MODES - 1: the sum of NO_PAST and NO_CAMERA."""
        return NO_PAST * (self.past is None) + NO_CAMERA * (self.camera is None)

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
    def shortfalls(self) -> Floats:
        """(n,) as in Past. Without one, each box holds its own record."""
        return np.zeros(len(self), np.float32) if self.past is None else self.past.shortfalls


class CannotJudgeError(Exception):
    """The frame lacks something that the model needs. It passes unchanged, with this notice."""

    def __init__(self, notice: Notice) -> None:
        super().__init__(notice)
        self.notice = notice


class Evidence(Part, ABC):
    """One kind of evidence about each box."""

    @abstractmethod
    def measure(self, view: View, local: Floats) -> Floats:
        """(n, k) features, given each box's calibrated local probability (n,)."""
