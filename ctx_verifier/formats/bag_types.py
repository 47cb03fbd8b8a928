"""The message types that are read from and written to bags."""

from functools import cache
from typing import Any

from rosbags.interfaces import (
    ConnectionExtRosbag2,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ctx_verifier.errors import InputError
from ctx_verifier.formats.definitions import DEFINITIONS

DETECTIONS = "vision_msgs/msg/Detection2DArray"
LABEL_INFO = "vision_msgs/msg/LabelInfo"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"

_FOREVER = QosTime(9223372036, 854775807)
# What a recorder notes of a publisher with the default QoS, such as the node's.
RELIABLE = ConnectionExtRosbag2(
    "cdr",
    [
        Qos(
            history=QosHistory.KEEP_LAST,
            depth=10,
            reliability=QosReliability.RELIABLE,
            durability=QosDurability.VOLATILE,
            deadline=_FOREVER,
            lifespan=_FOREVER,
            liveliness=QosLiveliness.AUTOMATIC,
            liveliness_lease_duration=_FOREVER,
            avoid_ros_namespace_conventions=False,
        )
    ],
)


@cache
def typestore(vision_msgs: bool = False) -> Typestore:
    """ROS's standard types. Parsing vision_msgs takes time, and most reading needs none of it."""
    store = get_typestore(Stores.ROS2_JAZZY)
    if vision_msgs:
        for name, definition in DEFINITIONS.items():
            store.register(get_types_from_msg(definition, f"vision_msgs/msg/{name}"))
    return store


def deserialise(data: bytes, message_type: str) -> Any:
    """A message as an object with the fields that rclpy would give it."""
    try:
        return typestore(message_type.startswith("vision_msgs/")).deserialize_cdr(
            data, message_type
        )
    except SerdeError:
        raise InputError(f"a message is not a valid {message_type}") from None
