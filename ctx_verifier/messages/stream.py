"""One topic's stream of messages as the frames of its cameras. The node and bags share it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctx_verifier.arrays import Floats, Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera, Detections, Frame
from ctx_verifier.messages.cameras import Cameras, Part
from ctx_verifier.messages.codec import NANOSECONDS, Message, header_in
from ctx_verifier.messages.dialect import ClassNames, NetworkInput
from ctx_verifier.notices import Notice, UnmappedBoxes, UnreadImage

# The messages that describe a stream.
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
LABEL_INFO = "vision_msgs/msg/LabelInfo"
_AFTER_STAMP = 12  # bytes of CDR header and stamp, which differ even when nothing else does
_MAX_INFOS = 64  # that are remembered, to spare parsing them again

# A camera's image with exactly this stamp, in nanoseconds, or None. It may raise InputError.
ImageAt = Callable[[str, int], Pixels | None]
SceneOf = Callable[[str], Floats | None]  # A camera's latest scene probabilities.


@dataclass(eq=False)
class Reading:
    """One camera's part of a message as a frame, in image pixels and with class names.

    problems: what the message's class ids or pixels leave unexplained.
    usable: False when the boxes could not be put in image pixels, and so must not be judged.
    has_own_stamp: False when the stamp is empty or frozen, and so names no image.
    """

    part: Part
    frame: Frame
    problems: tuple[Notice, ...]
    usable: bool
    has_own_stamp: bool


class _Clock:
    """A camera's time in seconds: its stamps, plus the time for which they have stood still."""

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


class DetectionStream:
    """Reads detection messages as frames, and keeps what describes them.

    needs_label_info: whether class names are to come from a LabelInfo, as none were given.
    """

    def __init__(
        self,
        class_names: Mapping[int, str] | None = None,
        network: NetworkInput | None = None,
        cameras: Cameras | None = None,
        known_classes: Collection[str] = (),
    ) -> None:
        self.cameras = cameras or Cameras()
        self.needs_label_info = not class_names
        self._known_classes = known_classes
        self._names = ClassNames(class_names or {}, known_classes)
        self._network = network
        self._clocks: dict[str, _Clock] = {}
        self._last_info: dict[tuple[str, str], bytes] = {}

    def take_info(self, message_type: str, data: bytes, parse: Callable[[bytes], Any]) -> None:
        """Use a serialised CameraInfo or LabelInfo. If `parse` raises, nothing changes."""
        content, (_, frame_id) = data[_AFTER_STAMP:], header_in(data) or (0, "")
        # A camera repeats it with every frame.
        if content == self._last_info.get((message_type, frame_id)):
            return
        info = parse(data)
        if len(self._last_info) > _MAX_INFOS:
            self._last_info.clear()
        self._last_info[message_type, frame_id] = content
        if message_type == LABEL_INFO:
            table = {int(entry.class_id): entry.class_name for entry in info.class_map}
            self._names = ClassNames(table, self._known_classes)
        else:
            self.cameras.take_size(frame_id, camera_of(info), stated=True)

    def read(
        self,
        message: Message,
        arrival: float | None = None,
        scene_of: SceneOf | None = None,
        image_at: ImageAt | None = None,
    ) -> list[Reading]:
        """The frames in a message. `arrival`, in seconds, stands in for an unusable stamp."""
        names, unnamed = self._names.of(message)
        whole = Detections(message.boxes, message.scores, names, message.poses())
        readings = []
        for part in self.cameras.parts(message):
            detections = whole if part.rows is None else _share(whole, part.rows)
            scene = scene_of(part.frame_id) if scene_of else None
            readings.append(self._reading(part, detections, arrival, scene, image_at))
        if unnamed:
            readings[0].problems = (unnamed, *readings[0].problems)
        return readings

    def _reading(
        self,
        part: Part,
        detections: Detections,
        arrival: float | None,
        scene: Floats | None,
        image_at: ImageAt | None,
    ) -> Reading:
        frame_id, stamp_ns, rows = part
        clock = _Clock()
        if rows != [] and frame_id in self.cameras.names:  # else the stamp may be another camera's
            clock = self._clocks.setdefault(frame_id, clock)
        stamp = clock.time_of(stamp_ns / NANOSECONDS, arrival)
        has_own_stamp = stamp_ns != 0 and not clock.frozen
        size, image = self.cameras.size(frame_id), None
        usable = bool(size or not self._network)
        problems: tuple[Notice, ...] = () if usable else (UnmappedBoxes(),)
        if image_at and has_own_stamp and usable and len(detections):
            try:
                if (image := image_at(frame_id, stamp_ns)) is not None:
                    self.cameras.take_size(frame_id, Camera(*image.shape[1::-1]), stated=False)
                    size = self.cameras.size(frame_id)
            except InputError as error:
                image, problems = None, (UnreadImage(str(error)),)
        if self._network and size:
            boxes = self._network.to_image(detections.boxes, size)
            detections = Detections(boxes, detections.scores, detections.classes, detections.poses)
        frame = Frame(detections, size, stamp, scene, image, frame_id)
        return Reading(part, frame, problems, usable, has_own_stamp)


def _share(whole: Detections, rows: list[int]) -> Detections:
    """Some rows, as a message of them alone would give them."""
    own = whole.select(np.array(rows, np.intp))
    if own.poses is not None and np.isnan(own.poses).all():
        return Detections(own.boxes, own.scores, own.classes)
    return own


def camera_of(info: Any) -> Camera | None:
    """The size of the images that a sensor_msgs/CameraInfo describes; None if it is left empty."""
    width = (info.roi.width or info.width) // max(info.binning_x, 1)
    height = (info.roi.height or info.height) // max(info.binning_y, 1)
    return Camera(int(width), int(height)) if width and height else None


def camera_namespace(topic: str) -> str:
    """Where a camera's images and its camera_info lie side by side."""
    return topic.removesuffix("/compressed").rpartition("/")[0]
