"""One camera's stream of messages, from bytes to frames to answers. The node and bags share it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats, Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera, Detections, Frame, Verdict
from ctx_verifier.messages import cdr
from ctx_verifier.messages.codec import NANOSECONDS, Codec, Message
from ctx_verifier.messages.dialect import ClassNames, NetworkInput
from ctx_verifier.notices import Notice, NotVerified, UnmappedBoxes, UnreadImage
from ctx_verifier.verifier import Verifier

DEFAULT_CODEC = cdr.CODEC
CODECS = {codec.message_type: codec for codec in [cdr.CODEC]}

REASON_PREFIX = "rejected: "  # Sets a reason apart from any class name.

# The messages that describe a stream.
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
LABEL_INFO = "vision_msgs/msg/LabelInfo"
_AFTER_STAMP = 12  # bytes of CDR header and stamp, which differ even when nothing else does

# The image with exactly this stamp, in nanoseconds, or None. It may raise InputError.
ImageAt = Callable[[int], Pixels | None]


@dataclass(eq=False)
class Reading:
    """A message as a frame, in image pixels and with class names.

    problems: what the message's class ids or pixels leave unexplained.
    usable: False when the boxes could not be put in image pixels, and so must not be judged.
    has_own_stamp: False when the stamp is empty or frozen, and so names no image.
    """

    frame: Frame
    problems: tuple[Notice, ...]
    usable: bool
    has_own_stamp: bool


class _Clock:
    """A stream's time in seconds: its stamps, plus the time for which they have stood still."""

    def __init__(self) -> None:
        self._stamp: float | None = None
        self._arrival: float | None = None  # of the first message with that stamp
        self._repeats_allowed = 0
        self.frozen = False  # whether the latest stamp had stood still

    def time_of(self, stamp: float, arrival: float | None) -> float:
        self.frozen = stamp == self._stamp and not self._repeats_allowed
        if stamp != self._stamp:
            # Among stamps that advance, one repeat is a second look at the same image.
            self._repeats_allowed = 0 if self._stamp is None else 1
            self._stamp, self._arrival = stamp, arrival
        elif self._repeats_allowed:
            self._repeats_allowed -= 1
        elif arrival is not None and self._arrival is not None:
            return stamp + (arrival - self._arrival)
        return stamp


class CameraStream:
    """Reads one camera's detection messages as frames, and keeps what describes them.

    camera: the image size: from the latest CameraInfo, else as given, else from an image.
    size_is_stated: whether that is not from an image.
    needs_label_info: whether class names are to come from a LabelInfo, as none were given.
    """

    def __init__(
        self,
        class_names: Mapping[int, str] | None = None,
        network: NetworkInput | None = None,
        camera: Camera | None = None,
        known_classes: Collection[str] = (),
        codec: Codec = DEFAULT_CODEC,
    ) -> None:
        self.codec = codec
        self.camera = camera
        self.needs_label_info = not class_names
        self.size_is_stated = camera is not None
        self._known_classes = known_classes
        self._names = ClassNames(class_names or {}, known_classes)
        self._network = network
        self._clock = _Clock()
        self._last_info: dict[str, bytes] = {}

    def take_info(self, message_type: str, data: bytes, parse: Callable[[bytes], Any]) -> None:
        """Use a serialised CameraInfo or LabelInfo. If `parse` raises, nothing changes."""
        content = data[_AFTER_STAMP:]
        if content == self._last_info.get(message_type):  # a camera repeats it with every frame
            return
        info = parse(data)
        self._last_info[message_type] = content
        if message_type == LABEL_INFO:
            table = {int(entry.class_id): entry.class_name for entry in info.class_map}
            self._names = ClassNames(table, self._known_classes)
        elif camera := camera_of(info):
            self.camera, self.size_is_stated = camera, True

    def take_image_size(self, camera: Camera | None) -> None:
        """Use the size of an image, unless a better source has given one."""
        if camera and not self.size_is_stated:
            self.camera = camera

    def read(
        self,
        message: Message,
        arrival: float | None = None,
        scene: Floats | None = None,
        image_at: ImageAt | None = None,
    ) -> Reading:
        """The frame in a message. `arrival`, in seconds, times it if stamps are empty or frozen."""
        names, unnamed = self._names.of(message)
        problems: tuple[Notice, ...] = (unnamed,) if unnamed else ()
        stamp = self._clock.time_of(message.stamp_ns / NANOSECONDS, arrival)
        has_own_stamp = message.stamp_ns != 0 and not self._clock.frozen
        boxes, image, usable = message.boxes, None, bool(self.camera or not self._network)
        if image_at and has_own_stamp and usable and len(boxes):
            try:
                if (image := image_at(message.stamp_ns)) is not None:
                    self.take_image_size(Camera(image.shape[1], image.shape[0]))
            except InputError as error:
                image, problems = None, (*problems, UnreadImage(str(error)))
        if self._network and self.camera:
            boxes = self._network.to_image(boxes, self.camera)
        elif self._network:
            problems = (*problems, UnmappedBoxes())
        detections = Detections(boxes, message.scores, names, message.poses())
        frame = Frame(detections, self.camera, stamp, scene, image)
        return Reading(frame, problems, usable, has_own_stamp)


def camera_of(info: Any) -> Camera | None:
    """The size of the images that a sensor_msgs/CameraInfo describes; None if it is left empty."""
    width = (info.roi.width or info.width) // max(info.binning_x, 1)
    height = (info.roi.height or info.height) // max(info.binning_y, 1)
    return Camera(int(width), int(height)) if width and height else None


class BoxCounts(NamedTuple):
    """What became of a message's boxes. A rejected box is pruned unless pruning is off."""

    total: int
    passed: int
    rejected: int = 0
    pruned: int = 0


@dataclass(eq=False)
class Answer:
    """What becomes of one message.

    verified: the bytes to publish.
    message: None when the bytes could not be decoded.
    verdict: None when the message never reached the verifier; `notices` then says why.
    fault: True when that is due to an error, rather than to input that does not fit.
    """

    codec: Codec
    verified: bytes
    notices: tuple[Notice, ...]
    message: Message | None = None
    verdict: Verdict | None = None
    fault: bool = False

    @property
    def rejected(self) -> bytes:
        """The message of the rejected boxes, each with its reason. Made when asked for."""
        if not (self.verdict and self.verdict.reasons):
            return self.rejected_without_reasons
        notes = [REASON_PREFIX + reason for reason in self.verdict.reasons.values()]
        return self.codec.decode(self.rejected_without_reasons).annotate(notes)

    @property
    def rejected_without_reasons(self) -> bytes:
        """The same without the reasons, whose working out takes time and may fail."""
        if self.message is None:
            return self.codec.encode(Detections([], [], []), 0, "")
        if self.verdict is None:
            scores = self.message.scores
            return self.message.rewrite(scores, np.zeros(len(scores), bool))
        return self.message.rewrite(self.verdict.scores, self.verdict.rejected)

    def count_boxes(self) -> BoxCounts:
        """How many boxes there were, and what became of them."""
        total = 0 if self.message is None else len(self.message.scores)
        if self.verdict is None:
            return BoxCounts(total, passed=total)
        return BoxCounts(
            total,
            passed=total - int(np.count_nonzero(self.verdict.judged)),
            rejected=int(np.count_nonzero(self.verdict.rejected)),
            pruned=total - int(np.count_nonzero(self.verdict.keep)),
        )


class MessageVerifier:
    """Answers each serialised message of one `stream`, whatever it holds.

    classify: gives the scene probabilities of a message's own image, for a model with a scene term.
    """

    def __init__(
        self,
        verifier: Verifier,
        class_names: Mapping[int, str] | None = None,
        network: NetworkInput | None = None,
        camera: Camera | None = None,
        codec: Codec = DEFAULT_CODEC,
        classify: Callable[[Pixels], Floats] | None = None,
    ) -> None:
        self.verifier = verifier
        self._classify = classify
        self.stream = CameraStream(class_names, network, camera, verifier.model.classes, codec)

    def answer(
        self,
        data: bytes,
        arrival: float | None = None,
        scene: Floats | None = None,
        image_at: ImageAt | None = None,
    ) -> Answer:
        """Verify one message. Never raises: what cannot be judged passes unchanged.

        `image_at` is asked only if the image can be evidence, as decoding it takes time.
        """
        codec, message = self.stream.codec, None
        try:
            message = codec.decode(data)
            looks = self.verifier.uses_appearance or self._classify
            reading = self.stream.read(message, arrival, scene, image_at if looks else None)
            if not reading.usable:
                return Answer(codec, data, reading.problems, message)
            frame = reading.frame
            if self._classify and frame.image is not None:
                frame = replace(frame, scene=self._classify(frame.image))
            verdict = self.verifier.verify(frame)
            verified = message.rewrite(verdict.scores, verdict.keep)
            return Answer(codec, verified, reading.problems + verdict.notices, message, verdict)
        except InputError as error:
            reason = f"a message passed unchanged: {error}"
        except Exception as error:  # a planner needs its boxes more than it needs our verdict
            self.verifier.reset()
            reason = f"a message passed unchanged after a fault: {error!r}"
        return Answer(codec, data, (NotVerified(reason),), message, fault=True)

    def pass_on(self, data: bytes, reason: str) -> Answer:
        """Answer a message without judging it."""
        codec = self.stream.codec
        try:
            return Answer(codec, data, (NotVerified(reason),), codec.decode(data))
        except InputError:
            return self.answer(data)
