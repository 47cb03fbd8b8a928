"""What is wrong with an input: one class for each kind, holding the facts about it.

`cause` is true of every interface. The advice is not: `str(notice)` has the Python API's, and the
command line and the node add their own with `worded`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from ctx_verifier.frames import Camera


class Notice(ABC):
    """Why boxes passed unchanged, or were judged on less evidence. Hashable."""

    @property
    @abstractmethod
    def cause(self) -> str:
        """What was found, and what became of the boxes."""

    def worded(self, advice: str | None) -> str:
        """The cause, followed by what to do about it, if anything helps."""
        return f"{self.cause}: {advice}" if advice else self.cause

    def __str__(self) -> str:
        return self.worded(_python_advice(self))


@dataclass(frozen=True)
class TooManyBoxes(Notice):
    """The frame has more boxes than can be judged in time."""

    limit: int

    @property
    def cause(self) -> str:
        return f"a frame has more than {self.limit} boxes"


@dataclass(frozen=True)
class TooManyCameras(Notice):
    """The frame's camera came after as many others as a verifier keeps."""

    limit: int

    @property
    def cause(self) -> str:
        return f"there are over {self.limit} frame_ids, so boxes with the later ones pass unchanged"


@dataclass(frozen=True)
class UnknownClass(Notice):
    """A box is of none of the `known` classes."""

    known: tuple[str, ...]

    @property
    def cause(self) -> str:
        return f"the model knows only the classes {', '.join(self.known)}"


@dataclass(frozen=True)
class DegenerateBox(Notice):
    """A box cannot be measured."""

    @property
    def cause(self) -> str:
        return "a box has no area, or a coordinate or score that is not finite"


@dataclass(frozen=True)
class ConstantScores(Notice):
    """Every box so far has had one score, as a simulator's have."""

    score: float

    @property
    def cause(self) -> str:
        return f"every score is {self.score:g}, which says nothing, so boxes pass unchanged"


@dataclass(frozen=True)
class WrongScale(Notice):
    """The scores are not on the `expected` scale. `likely` are the scales that they would fit."""

    expected: str
    likely: tuple[str, ...]

    @property
    def cause(self) -> str:
        return f"the scores do not look like {self.expected} scores, so boxes pass unchanged"


@dataclass(frozen=True)
class FractionalBoxes(Notice):
    """The boxes run from 0 to 1, not over pixels."""

    @property
    def cause(self) -> str:
        return "boxes are fractions of the image, so they pass unchanged"


@dataclass(frozen=True)
class BoxesOutside(Notice):
    """Many boxes are not in the image. `camera` is None if its size is unknown, or varies."""

    camera: Camera | None

    @property
    def cause(self) -> str:
        size = f"{_size(self.camera)} " if self.camera else ""
        return f"boxes lie outside the {size}image, so all pass unchanged"


@dataclass(frozen=True)
class BoxesOnLeft(Notice):
    """The boxes seem to come from a narrower image. They are judged all the same."""

    camera: Camera

    @property
    def cause(self) -> str:
        return f"no box has reached the right of the {_size(self.camera)} image"


@dataclass(frozen=True)
class OtherCamera(Notice):
    """The images are not of the size that the model was `trained` on. Boxes are still judged.

    given: None if the size is unknown, and for stills, whose sizes vary.
    """

    trained: Camera
    given: Camera | None

    @property
    def cause(self) -> str:
        found = _size(self.given) if self.given else "of another or an unknown size"
        return (
            f"the model was trained on {_size(self.trained)} images and these are {found}, "
            "so places in the image are not used"
        )


@dataclass(frozen=True)
class FrozenStamp(Notice):
    """Frame after frame has one stamp. They are judged as stills."""

    @property
    def cause(self) -> str:
        return "the stamps do not advance, so frames are judged without history"


@dataclass(frozen=True)
class MissingInput(Notice):
    """The frame lacks something that the model needs; `need` says what, and for which part."""

    input: Literal["camera", "poses", "scene"]
    need: str

    @property
    def cause(self) -> str:
        return self.need


@dataclass(frozen=True)
class Blind(Notice):
    """The appearance network does not recognise the boxes that the detector is sure of.

    classes: those that it fails on; empty if it fails on all.
    """

    classes: tuple[str, ...] = ()

    @property
    def cause(self) -> str:
        boxes = f"{', '.join(self.classes)} boxes".lstrip()
        return f"the surest {boxes} are not recognised in the images, so their pixels are not used"


@dataclass(frozen=True)
class ImageUnfit(Notice):
    """A frame's image cannot be the one of its boxes. `fault` completes "the image ..."."""

    fault: str

    @property
    def cause(self) -> str:
        return f"the image {self.fault}, so its pixels are not used"


@dataclass(frozen=True)
class ClassNumbers(Notice):
    """A message's class ids are numbers without a name. `listed`: there is a list of names."""

    listed: bool

    @property
    def cause(self) -> str:
        if self.listed:
            return "some class ids are not in the list of names"
        return "class ids are numbers, so their boxes pass unchanged"


@dataclass(frozen=True)
class UnmappedBoxes(Notice):
    """A message's boxes are in network pixels, and the image's size is not known yet."""

    @property
    def cause(self) -> str:
        return "network pixels cannot be mapped without the image's size, so boxes pass unchanged"


@dataclass(frozen=True)
class UnreadImage(Notice):
    """A message's image could not be decoded. Its boxes are judged without it."""

    reason: str

    @property
    def cause(self) -> str:
        return f"boxes are judged without pixels, as {self.reason}"


@dataclass(frozen=True)
class NotVerified(Notice):
    """A message never got a verdict: it was unreadable, came too late, or met a fault."""

    reason: str

    @property
    def cause(self) -> str:
        return self.reason


def _size(camera: Camera) -> str:
    return f"{camera.width}x{camera.height}"


def _python_advice(notice: Notice) -> str | None:
    match notice:
        case ConstantScores():
            return "use a detector with real scores"
        case WrongScale(likely=likely):
            return f"set score_scale to {' or '.join(likely)}"
        case FractionalBoxes():
            return "give them in pixels"
        case BoxesOutside():
            return "give x1, y1, x2, y2 in the pixels of the frame's camera"
        case BoxesOnLeft() | OtherCamera() | MissingInput(input="camera"):
            return "check the frame's camera"
        case Blind():
            return "check that each image is the one in which its boxes were found, in BGR order"
        case TooManyCameras():
            return "give a frame_id only to tell cameras apart, or use several verifiers"
        case FrozenStamp():
            return "give each frame its capture time, or None for a still"
    return None
