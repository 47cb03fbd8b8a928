"""The message types that are read from and written to bags."""

from functools import cache
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag.files import QOS, TYPE_HASH, Topic
from ctx_verifier.messages.definitions import DEFINITIONS
from ctx_verifier.messages.stream import CAMERA_INFO

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"

_FOREVER = "{sec: 9223372036, nsec: 854775807}"
# What a recorder notes of a publisher with the default QoS, such as the node's: keep the last 10,
# reliable, volatile.
RELIABLE = (
    f"- {{history: 1, depth: 10, reliability: 1, durability: 2, deadline: {_FOREVER}, "
    f"lifespan: {_FOREVER}, liveliness: 1, liveliness_lease_duration: {_FOREVER}, "
    "avoid_ros_namespace_conventions: false}"
)

_CAMERA_FIELDS = {
    "builtin_interfaces/msg/Time": "int32 sec;uint32 nanosec",
    "std_msgs/msg/Header": "builtin_interfaces/Time stamp;string frame_id",
    "sensor_msgs/msg/RegionOfInterest": "uint32 x_offset;uint32 y_offset;uint32 height;"
    "uint32 width;bool do_rectify",
    CAMERA_INFO: "std_msgs/Header header;uint32 height;uint32 width;string distortion_model;"
    "float64[] d;float64[9] k;float64[9] r;float64[12] p;uint32 binning_x;uint32 binning_y;"
    "RegionOfInterest roi",
    IMAGE: "std_msgs/Header header;uint32 height;uint32 width;string encoding;uint8 is_bigendian;"
    "uint32 step;uint8[] data",
    COMPRESSED_IMAGE: "std_msgs/Header header;string format;uint8[] data",
}


@cache
def typestore() -> Typestore:
    """ROS's standard types, and vision_msgs."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, definition in DEFINITIONS.items():
        store.register(get_types_from_msg(definition, f"vision_msgs/msg/{name}"))
    return store


@cache
def camera_typestore() -> Typestore:
    """A camera's types alone: loading all of ROS's takes as long as verifying a short drive."""
    store = get_typestore(Stores.EMPTY)
    for name, fields in _CAMERA_FIELDS.items():
        store.register(get_types_from_msg(fields.replace(";", "\n"), name))
    return store


def reliable_topic(message_type: str) -> Topic:
    """A topic of a known type, as a recorder describes it."""
    definition, _ = typestore().generate_msgdef(message_type, ros_version=2)
    type_hash = typestore().hash_rihs01(message_type)
    metadata = {QOS: RELIABLE, TYPE_HASH: type_hash}
    return Topic(message_type, "ros2msg", definition.encode(), type_hash, metadata)


def deserialise(data: bytes, message_type: str) -> Any:
    """A message as an object with the fields that rclpy would give it."""
    store = camera_typestore() if message_type in _CAMERA_FIELDS else typestore()
    try:
        return store.deserialize_cdr(data, message_type)
    except SerdeError:
        raise InputError(f"a message is not a valid {message_type}") from None
