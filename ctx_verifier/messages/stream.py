"""From the bytes of a Detection2DArray to those of its answer: what the node and bags share."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera, Detections, Frame
from ctx_verifier.messages import cdr
from ctx_verifier.messages.dialect import ClassNames, NetworkInput
from ctx_verifier.notices import Notice, NotVerified, UnmappedBoxes
from ctx_verifier.verdict import Verdict
from ctx_verifier.verifier import Verifier


@dataclass(eq=False)
class Reading:
    """A message as a frame, in image pixels and with class names.

    problems: what the message's class ids or pixels leave unexplained.
    usable: False when the boxes could not be put in image pixels, and so must not be judged.
    """

    frame: Frame
    problems: tuple[Notice, ...]
    usable: bool


class _Clock:
    """A stream's time in seconds: its stamps, plus the time for which they have stood still."""

    def __init__(self) -> None:
        self._stamp: float | None = None
        self._arrival: float | None = None  # of the first message with that stamp
        self._forgiven = 0

    def time_of(self, stamp: float, arrival: float | None) -> float:
        if stamp != self._stamp:
            # Among stamps that advance, one repeat is a second look at the same image.
            self._forgiven = 0 if self._stamp is None else 1
            self._stamp, self._arrival = stamp, arrival
        elif self._forgiven:
            self._forgiven -= 1
        elif arrival is not None and self._arrival is not None:
            return stamp + (arrival - self._arrival)
        return stamp


class FrameReader:
    """Reads one detector's stream of messages as frames."""

    def __init__(
        self,
        class_names: Mapping[int, str] | None = None,
        network: NetworkInput | None = None,
        camera: Camera | None = None,
        known_classes: Collection[str] = (),
    ) -> None:
        self._known_classes = known_classes
        self._network = network
        self._clock = _Clock()
        self.set_class_names(class_names or {})
        self.camera = camera

    def set_class_names(self, class_names: Mapping[int, str]) -> None:
        """Say what class numbers mean from now on."""
        self._names = ClassNames(class_names, self._known_classes)

    def set_camera(self, camera: Camera | None) -> None:
        """Say what size the images have from now on."""
        self.camera = camera

    def read(
        self, message: cdr.Message, arrival: float | None = None, scene: Floats | None = None
    ) -> Reading:
        """The frame in a message. `arrival`, in seconds, times it if stamps are empty or frozen."""
        names, unnamed = self._names.of(message)
        problems: tuple[Notice, ...] = (unnamed,) if unnamed else ()
        boxes, usable = message.boxes, True
        if self._network and self.camera:
            boxes = self._network.to_image(boxes, self.camera)
        elif self._network:
            problems, usable = (*problems, UnmappedBoxes()), False
        detections = Detections(boxes, message.scores, names, message.poses())
        frame = Frame(detections, self.camera, self._clock.time_of(message.stamp, arrival), scene)
        return Reading(frame, problems, usable)


@dataclass(eq=False)
class Answer:
    """What becomes of one message.

    verified: the bytes to publish.
    message: None when the bytes could not be decoded.
    verdict: None when the message never reached the verifier; `notices` then says why.
    fault: True when that is due to an error, rather than to input that does not fit.
    """

    verified: bytes
    notices: tuple[Notice, ...]
    message: cdr.Message | None = None
    verdict: Verdict | None = None
    fault: bool = False

    @property
    def rejected(self) -> bytes:
        """The message of the rejected boxes, made when asked for."""
        if self.message is None:
            return cdr.encode(Detections([], [], []), 0)
        if self.verdict is None:
            scores = self.message.scores
            return self.message.rewrite(scores, np.zeros(len(scores), bool))
        return self.message.rewrite(self.verdict.scores, self.verdict.rejected)


class MessageVerifier:
    """Answers each serialised Detection2DArray of one stream, whatever it holds."""

    def __init__(
        self,
        verifier: Verifier,
        class_names: Mapping[int, str] | None = None,
        network: NetworkInput | None = None,
        camera: Camera | None = None,
    ) -> None:
        self.verifier = verifier
        self.reader = FrameReader(class_names, network, camera, verifier.model.classes)

    def answer(
        self, data: bytes, arrival: float | None = None, scene: Floats | None = None
    ) -> Answer:
        """Verify one message. Never raises: what cannot be judged passes unchanged."""
        message = None
        try:
            message = cdr.decode(data)
            reading = self.reader.read(message, arrival, scene)
            if not reading.usable:
                return Answer(data, reading.problems, message)
            verdict = self.verifier.verify(reading.frame)
            verified = message.rewrite(verdict.scores, verdict.keep)
            return Answer(verified, reading.problems + verdict.notices, message, verdict)
        except InputError as error:
            reason = f"a message passed unchanged: {error}"
        except Exception as error:  # a planner needs its boxes more than it needs our verdict
            self.verifier.reset()
            reason = f"a message passed unchanged after a fault: {error!r}"
        return Answer(data, (NotVerified(reason),), message, fault=True)

    def pass_on(self, data: bytes, reason: str) -> Answer:
        """Answer a message without judging it."""
        try:
            return Answer(data, (NotVerified(reason),), cdr.decode(data))
        except InputError:
            return self.answer(data)
