"""A KITTI sequence as a bag, under the topic names of kitti2bag."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctx_verifier.arrays import Floats
from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag.files import Record
from ctx_verifier.formats.bag.message_types import (
    IMAGE,
    reliable_topic,
    typestore,
)
from ctx_verifier.formats.bag.storage import Layout
from ctx_verifier.formats.bag.write import create_bag
from ctx_verifier.formats.text import read_text
from ctx_verifier.frames import KITTI_FPS, Camera, Frame
from ctx_verifier.messages import cdr
from ctx_verifier.messages.codec import NANOSECONDS
from ctx_verifier.messages.stream import CAMERA_INFO

DETECTIONS = cdr.CODEC.message_type
FRAME_ID = "camera_color_left"
TOPICS = {
    CAMERA_INFO: f"/kitti/{FRAME_ID}/camera_info",
    IMAGE: f"/kitti/{FRAME_ID}/image_raw",
    DETECTIONS: f"/kitti/{FRAME_ID}/detections",
}
_PROJECTION_KEYS = ("p2", "p_rect_02")  # of the tracking and object sets, and of the raw drives
# Detections come this long after their image, so that a node has it by then when the bag is played.
_LATENCY_SECONDS = 0.05


def write_bag(
    target: Path,
    frames: Iterable[tuple[Frame, NDArray[Any] | None]],
    projection: Floats | None = None,
    storage: str = "mcap",
    fps: float = KITTI_FPS,
) -> None:
    """Write stamped frames, each with its BGR image or None.

    Every frame gets a camera_info, by which a reader counts frames. With no `projection` its
    matrices are zero, which is how ROS marks an uncalibrated camera.
    """
    latency = round(min(_LATENCY_SECONDS, 0.5 / fps) * NANOSECONDS)
    with create_bag(target, Layout(storage)) as writer:
        for frame, pixels in frames:
            stamp = round((frame.stamp or 0) * NANOSECONDS)
            if pixels is not None:
                stamp = max(stamp, 1)  # zero is ROS's empty stamp, which names no image
            time = _message("builtin_interfaces/msg/Time", *divmod(stamp, NANOSECONDS))
            header = _message("std_msgs/msg/Header", time, FRAME_ID)
            camera = frame.camera if pixels is None else Camera(pixels.shape[1], pixels.shape[0])
            messages: dict[str, bytes | memoryview] = {}
            messages[CAMERA_INFO] = _camera_info(header, camera, projection)
            if pixels is not None:
                messages[IMAGE] = _image(header, pixels)
            messages[DETECTIONS] = cdr.encode(frame.detections, stamp, FRAME_ID)
            for kind, data in messages.items():
                if TOPICS[kind] not in writer.topics:
                    writer.add_topic(TOPICS[kind], reliable_topic(kind))
                delay = latency if kind == DETECTIONS and pixels is not None else 0
                writer.write(Record(TOPICS[kind], stamp + delay, bytes(data)))


def _camera_info(header: Any, camera: Camera | None, projection: Floats | None) -> memoryview:
    matrix = np.zeros((3, 4)) if projection is None else projection
    info = _message(
        CAMERA_INFO,
        header=header,
        height=camera.height if camera else 0,
        width=camera.width if camera else 0,
        distortion_model="plumb_bob",
        d=np.zeros(5),  # KITTI's images are rectified
        k=matrix[:, :3].flatten(),
        r=np.eye(3).flatten(),
        p=matrix.flatten(),
        binning_x=0,
        binning_y=0,
        roi=_message("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False),
    )
    return typestore().serialize_cdr(info, CAMERA_INFO)


def _image(header: Any, pixels: NDArray[Any]) -> memoryview:
    height, width = pixels.shape[:2]
    image = _message(IMAGE, header, height, width, "bgr8", 0, 3 * width, pixels.reshape(-1))
    return typestore().serialize_cdr(image, IMAGE)


def _message(kind: str, *values: Any, **fields: Any) -> Any:
    return typestore().types[kind](*values, **fields)


def read_projection(path: Path) -> Floats:
    """The left colour camera's (3, 4) projection matrix, from any KITTI calibration file."""
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        key, *values = line.replace(":", " ").split() or [""]
        if key.lower() in _PROJECTION_KEYS:
            try:
                matrix = np.array(values, dtype=np.float64).reshape(3, 4)
                if np.isfinite(matrix).all() and matrix[0, 0] > 0:
                    return matrix
            except ValueError:
                pass
            raise InputError(f"{path}:{number}: {key} needs the 12 numbers of a projection matrix")
    raise InputError(f"{path}: has no P2 row, so it is not a KITTI calibration file")
