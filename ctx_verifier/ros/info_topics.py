"""The optional topics that describe the detections: `camera_info` and `label_info`."""

from __future__ import annotations

from typing import Any

from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo
from vision_msgs.msg import LabelInfo

from ctx_verifier.formats.dialect import camera_of, class_names_of
from ctx_verifier.formats.messages import FrameReader
from ctx_verifier.frames import Camera
from ctx_verifier.ros.diagnostics import Monitor
from ctx_verifier.ros.inlet import BEST_EFFORT, Inlet
from ctx_verifier.ros.parameters import Parameters

_AFTER_STAMP = 12


class InfoTopics:
    """Keeps a reader's image size and class names up to date.

    The size comes from camera_info, else `image_size`, else an image. Names come from
    `class_names`, else label_info.
    """

    def __init__(
        self, node: Any, reader: FrameReader, parameters: Parameters, monitor: Monitor
    ) -> None:
        self._reader, self._monitor = reader, monitor
        self._size_is_stated = reader.camera is not None
        self._contents: dict[Inlet, bytes] = {}
        qos = QoSProfile(depth=1, reliability=BEST_EFFORT)
        self._camera = Inlet(node, CameraInfo, "camera_info", qos, latched=True)
        self.inlets = [self._camera]
        if not parameters["class_names"]:
            qos = QoSProfile(depth=1)
            self.inlets.append(Inlet(node, LabelInfo, "label_info", qos, latched=True))

    def read(self, inlet: Inlet) -> None:
        """Take a message. A camera repeats itself with every frame, so only news is decoded."""
        taken = inlet.take()
        if taken is None or taken[0][_AFTER_STAMP:] == self._contents.get(inlet):
            return
        self._contents[inlet] = taken[0][_AFTER_STAMP:]
        try:
            info = deserialize_message(taken[0], inlet.message_type)
        except (RuntimeError, ValueError):
            self._monitor.notice(f"a message on {inlet.topic} could not be read")
            return
        if inlet is not self._camera:
            self._reader.set_class_names(class_names_of(info))
        elif camera := camera_of(info):
            self._size_is_stated = True
            self._reader.set_camera(camera)

    def needs_image_size(self, detections_flow: bool) -> bool:
        """Whether only an image can tell its size. camera_info gets its chance first."""
        return self._reader.camera is None and (detections_flow or not self._camera.publishers)

    def saw_image(self, camera: Camera | None) -> None:
        """Offer the size of the latest image."""
        if camera and not self._size_is_stated:
            self._reader.set_camera(camera)
