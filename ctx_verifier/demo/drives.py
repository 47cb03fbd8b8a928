"""What there is to play, as messages on the demo's topics: the street, text files or a bag."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from vision_msgs.msg import Detection2DArray, LabelInfo

from ctx_verifier.arrays import Pixels
from ctx_verifier.demo.street import street_actors
from ctx_verifier.demo.street_detector import detected_street
from ctx_verifier.demo.street_picture import paint
from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import is_bag
from ctx_verifier.formats.kitti.sequence import KittiSequence
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.frames import Camera, Frame
from ctx_verifier.messages import cdr
from ctx_verifier.messages.codec import NANOSECONDS
from ctx_verifier.recordings import Recording
from ctx_verifier.ros.image_messages import PLACEHOLDER, header_at, image_message

FRAME_ID = "camera"
DETECTIONS, IMAGE, COMPRESSED = "detections", "image", "image/compressed"
CAMERA_INFO, LABEL_INFO = "camera_info", "label_info"
RECORDED = "recorded"  # the recorder tells the source there that a frame is done
TYPES = {
    DETECTIONS: Detection2DArray,
    IMAGE: Image,
    COMPRESSED: CompressedImage,
    CAMERA_INFO: CameraInfo,
    LABEL_INFO: LabelInfo,
}

GENERATED = "generated street, not real data"
_GREY = 64  # of the image under boxes that have none


def stamp_at(seconds: float) -> int:
    """In nanoseconds, and never 0: that is an empty stamp, for which the node takes no image."""
    return max(round(seconds * NANOSECONDS), 1)


def camera_messages(pixels: Pixels, stamp_ns: int, frame_id: str = FRAME_ID) -> dict[str, Any]:
    """What an uncalibrated camera publishes for a BGR image, by topic."""
    header = header_at(stamp_ns, frame_id)
    height, width = pixels.shape[:2]
    return {
        CAMERA_INFO: CameraInfo(header=header, width=width, height=height),
        IMAGE: image_message(pixels, header),
    }


class Event(NamedTuple):
    """A message, or its bytes, to publish at a time of the recording."""

    seconds: float
    topic: str
    message: Any


@dataclass(frozen=True)
class Drive:
    """A drive that can be played any number of times.

    numbers: a frame number for each message of detections.
    labelled: its frames with their labels, if there are any.
    image_topic: where its images go.
    frame_id: its camera's.
    """

    title: str
    numbers: range
    events: Callable[[], Iterator[Event]]
    labelled: Recording | None
    image_topic: str = IMAGE
    frame_id: str = FRAME_ID


def open_drive(
    path: Path | None, labels: Path | None, images: Path | None, options: ReadOptions
) -> Drive:
    """A bag, or a KITTI, MOT or YOLO sequence; the generated street for no path."""
    if path and not is_bag(path):
        return _kitti(path, labels, images, options)
    if images:
        raise InputError(f"{images}: --images goes with KITTI, MOT or YOLO detections")
    if path is None:
        return _generated()
    # Imported here, as rosbags is slow to load and missing from apt.
    from ctx_verifier.demo.bag_drive import bag_drive

    return bag_drive(path, labels, options)


def _generated() -> Drive:
    recording, actors = detected_street(), street_actors()

    def events() -> Iterator[Event]:
        for frame in recording.frames:
            yield from _events(frame, paint(actors, frame.stamp or 0), FRAME_ID)

    return Drive(GENERATED, range(len(recording.frames)), events, recording)


def _kitti(path: Path, labels: Path | None, images: Path | None, options: ReadOptions) -> Drive:
    if (path / "detections").is_dir():
        path /= "detections"
    sequence = KittiSequence(path, labels, images, options)
    if not images:
        for folder in path.absolute().parents[:3]:
            if (folder / "image_02" / sequence.recording.name).is_dir():
                sequence = KittiSequence(path, labels, folder / "image_02", options)
                break
    blank = blank_image(sequence.camera, path)

    def events() -> Iterator[Event]:
        for frame, pixels in map(sequence.shot, sequence.numbers):
            if pixels is None:
                yield from _events(frame, blank, PLACEHOLDER)
            else:
                yield from _events(frame, pixels, FRAME_ID)

    labelled = sequence.recording if labels else None
    return Drive(f"sequence {sequence.recording.name}", sequence.numbers, events, labelled)


def _events(frame: Frame, pixels: Pixels, image_frame_id: str) -> Iterator[Event]:
    seconds = frame.stamp or 0
    stamp_ns = stamp_at(seconds)
    for topic, message in camera_messages(pixels, stamp_ns, image_frame_id).items():
        yield Event(seconds, topic, message)
    yield Event(seconds, DETECTIONS, cdr.encode(frame.detections, stamp_ns, FRAME_ID))


def blank_image(camera: Camera | None, path: Path) -> Pixels:
    """What boxes are drawn on where there is no image."""
    if camera is None:
        raise InputError(f"{path}: the size of its images is unknown; give --image-size")
    return np.full((camera.height, camera.width, 3), _GREY, dtype=np.uint8)
