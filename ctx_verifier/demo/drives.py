"""What there is to play, as messages on the demo's topics: the street, KITTI files or a bag."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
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
from ctx_verifier.formats.bag import BagOptions, bag_name, is_bag
from ctx_verifier.formats.kitti.sequence import KittiSequence
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.frames import Camera, Frame
from ctx_verifier.messages.codec import NANOSECONDS, stamp_of
from ctx_verifier.messages.stream import DEFAULT_CODEC, CameraStream
from ctx_verifier.recordings import Recording
from ctx_verifier.ros.image_messages import PLACEHOLDER, header_at, image_message, read_message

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
_IMAGE_WAIT_SECONDS = 0.5  # of a bag's time, for which detections are held for their image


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
    """

    title: str
    numbers: range
    events: Callable[[], Iterator[Event]]
    labelled: Recording | None
    image_topic: str = IMAGE


def open_drive(
    path: Path | None, labels: Path | None, images: Path | None, options: ReadOptions
) -> Drive:
    """A bag or a KITTI tracking sequence; the generated street for no path."""
    if path and not is_bag(path):
        return _kitti(path, labels, images, options)
    if images:
        raise InputError(f"{images}: --images goes with KITTI detections")
    return _bag(path, labels, options) if path else _generated()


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
    blank = _blank(sequence.camera, path)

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
    yield Event(seconds, DETECTIONS, DEFAULT_CODEC.encode(frame.detections, stamp_ns, FRAME_ID))


def images_first(events: Iterable[Event]) -> Iterator[Event]:
    """A bag's events, with detections held until the image of their stamp has been played.

    A recorder may log a large image after the small message that was made from it.
    """
    held: deque[tuple[int, Event]] = deque()
    newest_image = 0
    for event in events:
        while held and event.seconds - held[0][1].seconds > _IMAGE_WAIT_SECONDS:
            yield held.popleft()[1]
        if event.topic == DETECTIONS:
            held.append((_stamp_in(event), event))
        else:
            yield event
            if event.topic in (IMAGE, COMPRESSED):
                newest_image = _stamp_in(event)
        while held and held[0][0] <= newest_image:
            yield held.popleft()[1]._replace(seconds=event.seconds)
    yield from (event for _, event in held)


def _stamp_in(event: Event) -> int:
    """The stamp of serialised detections or a serialised image; 0 if they are damaged."""
    try:
        if event.topic == DETECTIONS:
            return DEFAULT_CODEC.decode(event.message).stamp_ns
        return stamp_of(read_message(event.message, compressed=event.topic == COMPRESSED))
    except (InputError, ValueError):
        return 0


def _bag(path: Path, labels: Path | None, options: ReadOptions) -> Drive:
    # Imported here, as rosbags is slow to load and missing from apt.
    from ctx_verifier.formats.bag import message_types
    from ctx_verifier.formats.bag.topics import open_bag

    wanted = options.bag or BagOptions()
    stream = CameraStream(wanted.class_names, camera=options.camera)
    with open_bag(path) as bag:
        detections = bag.detection_topic(wanted.topic)
        count = bag.count(detections)
        camera = bag.camera_topics(detections, wanted.camera_topic)
        images = bag.image_topic(detections, wanted.camera_topic)
        compressed = images and bag.topics[images].type == message_types.COMPRESSED_IMAGE
        info_topics = bag.describe(stream, detections, wanted)
        first_info = [
            record for topic in info_topics if (record := bag.take_first_info(stream, topic))
        ]
    blank = _blank(stream.camera, path)

    # From the bag's topics to the demo's.
    routes = {detections: DETECTIONS}
    for topic in info_topics:
        routes[topic] = CAMERA_INFO if topic in camera.values() else LABEL_INFO
    image_topic = COMPRESSED if compressed else IMAGE
    if images:
        routes[images] = image_topic

    def logged() -> Iterator[Event]:
        with open_bag(path) as bag:
            for index, record in enumerate(bag.records(routes)):
                seconds = record.time / NANOSECONDS
                if index == 0:  # a recorder often gets detections before what describes them
                    yield Event(seconds, CAMERA_INFO, camera_messages(blank, 0)[CAMERA_INFO])
                    for info in first_info:
                        yield Event(seconds, routes[info.topic], bytes(info.data))
                if record.topic in info_topics and not bag.take_info(stream, record):
                    continue  # in the node's queue, a damaged one could displace a good one
                if record.topic == detections and not images:
                    with suppress(InputError):  # damaged detections are played with no image
                        stamp_ns = bag.codec(detections).decode(record.data).stamp_ns
                        image = image_message(blank, header_at(stamp_ns, PLACEHOLDER))
                        yield Event(seconds, IMAGE, image)
                yield Event(seconds, routes[record.topic], bytes(record.data))

    def events() -> Iterator[Event]:
        return images_first(logged()) if images else logged()

    boxes_only = replace(options, bag=replace(wanted, use_images=False))
    labelled = read_recordings(path, labels, boxes_only)[0] if labels else None
    return Drive(f"bag {bag_name(path)}", range(count), events, labelled, image_topic)


def _blank(camera: Camera | None, path: Path) -> Pixels:
    """What boxes are drawn on where there is no image."""
    if camera is None:
        raise InputError(f"{path}: the size of its images is unknown; give --image-size")
    return np.full((camera.height, camera.width, 3), _GREY, dtype=np.uint8)
