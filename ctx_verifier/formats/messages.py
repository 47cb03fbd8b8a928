"""From the bytes of a Detection2DArray to those of its answer: what the node and bags share."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.errors import InputError
from ctx_verifier.formats import cdr
from ctx_verifier.formats.dialect import ClassNames, NetworkInput
from ctx_verifier.formats.misfits import ExtentWatch, ScoreWatch
from ctx_verifier.frames import Camera, Detections, Frame
from ctx_verifier.verdict import Verdict
from ctx_verifier.verifier import Verifier


@dataclass(eq=False)
class Reading:
    """A message as a frame, in image pixels and with class names.

    usable: False when the frame must not be judged; `notices` then says why.
    """

    frame: Frame
    notices: tuple[str, ...]
    usable: bool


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
        self._scores = ScoreWatch()
        self._last_stamp_ns = -1
        self.set_class_names(class_names or {})
        self.camera, self._extents = camera, ExtentWatch(camera)

    def set_class_names(self, class_names: Mapping[int, str]) -> None:
        """Say what class numbers mean from now on."""
        self._names = ClassNames(class_names, self._known_classes)

    def set_camera(self, camera: Camera | None) -> None:
        """Say what size the images have from now on."""
        if camera != self.camera:
            self.camera, self._extents = camera, ExtentWatch(camera)

    def read(
        self, message: cdr.Message, arrival: float | None = None, scene: Floats | None = None
    ) -> Reading:
        """The frame in a message. `arrival`, in seconds, stands in for stamps that stay empty."""
        unstamped = message.stamp_ns == 0 == self._last_stamp_ns  # one 0 is a drive's first frame
        self._last_stamp_ns = message.stamp_ns
        names, notice = self._names.of(message)
        misfits = [(notice, False) if notice else None, self._scores.check(message.scores)]
        boxes = message.boxes
        if self._network and not self.camera:
            notice = (
                "network pixels cannot be mapped without the image's size, so boxes pass "
                "unchanged: set image_size, or connect camera_info"
            )
            misfits.append((notice, True))
        elif names:
            if self._network and self.camera:
                boxes = self._network.to_image(boxes, self.camera)
            misfits.append(self._extents.check(boxes))
        detections = Detections(boxes, message.scores, names, message.poses())
        frame = Frame(detections, self.camera, arrival if unstamped else message.stamp, scene)
        if not any(misfits):
            return Reading(frame, (), True)
        notices, fatal = zip(*filter(None, misfits), strict=True)
        return Reading(frame, notices, not any(fatal))


@dataclass(eq=False)
class Answer:
    """What becomes of one message.

    verified: the bytes to publish.
    message: None when the bytes could not be decoded.
    verdict: None when the whole message passes unchanged; `notices` then says why.
    fault: True when that is due to an error, rather than to input that does not fit.
    """

    verified: bytes
    notices: tuple[str, ...]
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
                return Answer(data, reading.notices, message)
            verdict = self.verifier.verify(reading.frame)
            verified = message.rewrite(verdict.scores, verdict.keep)
            notices = reading.notices + verdict.notices + self._camera_notice()
            return Answer(verified, notices, message, verdict)
        except InputError as error:
            return Answer(data, (f"a message passed unchanged: {error}",), message, fault=True)
        except Exception as error:  # a planner needs its boxes more than it needs our verdict
            self.verifier.reset()
            notice = f"a message passed unchanged after a fault: {error!r}"
            return Answer(data, (notice,), message, fault=True)

    def _camera_notice(self) -> tuple[str, ...]:
        own, given = self.verifier.model.camera, self.reader.camera
        if own is None or (given and own.resembles(given)):
            return ()
        found = f"these are {given.width}x{given.height}" if given else "their size is unknown"
        return (
            f"the model was trained on {own.width}x{own.height} images and {found}, so places in "
            "the image are not used: check image_size",
        )

    def pass_on(self, data: bytes, notice: str) -> Answer:
        """Answer a message without judging it."""
        try:
            return Answer(data, (notice,), cdr.decode(data))
        except InputError:
            return self.answer(data)
