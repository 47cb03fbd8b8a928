"""The optional topics that describe the detections: `camera_info` and `label_info`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import vision_msgs.msg
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo

from ctx_verifier.frames import Camera
from ctx_verifier.messages.dialect import camera_of, class_names_of
from ctx_verifier.messages.stream import FrameReader
from ctx_verifier.ros.diagnostics import Monitor
from ctx_verifier.ros.inlet import BEST_EFFORT, RELIABLE, subscribe_raw
from ctx_verifier.ros.parameters import Parameters

_VOLATILE, _LATCHED = DurabilityPolicy.VOLATILE, DurabilityPolicy.TRANSIENT_LOCAL
_AFTER_STAMP = 12


class _Topic:
    """Calls `use(message)` when the content changes: a camera repeats itself with every frame."""

    def __init__(
        self,
        node: Any,
        message_type: Any,
        name: str,
        reliability: Any,
        use: Callable[[Any], None],
        monitor: Monitor,
    ) -> None:
        self.has_publisher = False
        self._node, self._type, self._name = node, message_type, name
        self._use, self._monitor = use, monitor
        self._resolved = node.resolve_topic_name(name)
        self._content: bytes | None = None
        self._subscribed: set[tuple[Any, Any]] = set()
        self._subscribe(reliability, _VOLATILE)

    def follow_publishers(self) -> None:
        """Add a subscription for a latched or best-effort publisher.

        Only on demand, as every other publisher logs a warning about a latched subscription.
        """
        publishers = self._node.get_publishers_info_by_topic(self._resolved)
        self.has_publisher = bool(publishers)
        for offer in (publisher.qos_profile for publisher in publishers):
            if offer.durability == _LATCHED:
                self._subscribe(offer.reliability, _LATCHED)
            elif offer.reliability == BEST_EFFORT:
                self._subscribe(BEST_EFFORT, _VOLATILE)

    def _subscribe(self, reliability: Any, durability: Any) -> None:
        if (reliability, durability) not in self._subscribed:
            self._subscribed.add((reliability, durability))
            qos = QoSProfile(depth=1, reliability=reliability, durability=durability)
            subscribe_raw(self._node, self._type, self._name, self._receive, qos)

    def _receive(self, data: bytes) -> None:
        if data[_AFTER_STAMP:] == self._content:
            return
        self._content = data[_AFTER_STAMP:]
        try:
            message = deserialize_message(data, self._type)
        except (RuntimeError, ValueError):
            self._monitor.notice(f"a message on {self._resolved} could not be read")
        else:
            self._use(message)


class InfoTopics:
    """Keeps a reader's image size and class names up to date.

    The size comes from camera_info, else `image_size`, else an image. Names come from
    `class_names`, else label_info.
    """

    def __init__(
        self, node: Any, reader: FrameReader, parameters: Parameters, monitor: Monitor
    ) -> None:
        self._reader = reader
        self._size_is_stated = reader.camera is not None
        self._camera = _Topic(node, CameraInfo, "camera_info", BEST_EFFORT, self._size, monitor)
        self._topics = [self._camera]
        labels = getattr(vision_msgs.msg, "LabelInfo", None)  # since vision_msgs 4.1
        if labels and not parameters["class_names"]:
            self._topics.append(_Topic(node, labels, "label_info", RELIABLE, self._names, monitor))

    def follow_publishers(self) -> None:
        """Suit the subscriptions to the present publishers."""
        for topic in self._topics:
            topic.follow_publishers()

    def needs_image_size(self, detections_flow: bool) -> bool:
        """Whether only an image can tell its size. camera_info gets its chance first."""
        return self._reader.camera is None and (detections_flow or not self._camera.has_publisher)

    def saw_image(self, camera: Camera | None) -> None:
        """Offer the size of the latest image."""
        if camera and not self._size_is_stated:
            self._reader.set_camera(camera)

    def _size(self, camera_info: Any) -> None:
        if camera := camera_of(camera_info):
            self._size_is_stated = True
            self._reader.set_camera(camera)

    def _names(self, label_info: Any) -> None:
        self._reader.set_class_names(class_names_of(label_info))
