"""What there is to play, as a stream of messages: the generated street, KITTI files or a bag."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctx_verifier.demo.messages import (
    CAMERA_INFO,
    COMPRESSED,
    DETECTIONS,
    FRAME_ID,
    IMAGE,
    LABEL_INFO,
    camera_messages,
)
from ctx_verifier.demo.street import street_actors, street_recording
from ctx_verifier.demo.street_picture import paint
from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import BagOptions, bag_name, is_bag
from ctx_verifier.formats.kitti.sequence import KittiSequence
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.frames import Camera, Frame
from ctx_verifier.images.overlay import Pixels
from ctx_verifier.messages import cdr
from ctx_verifier.messages.stream import FrameReader
from ctx_verifier.recordings import Recording

GENERATED = "generated street, not real data"
_GREY = 64

Event = tuple[float, str, Any]
"""A time in seconds, a topic, and a message or its bytes."""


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
    recording, actors = street_recording(), street_actors()

    def events() -> Iterator[Event]:
        return _shown((frame, paint(actors, frame.stamp or 0)) for frame in recording.frames)

    return Drive(GENERATED, range(len(recording.frames)), events, recording)


def _kitti(path: Path, labels: Path | None, images: Path | None, options: ReadOptions) -> Drive:
    if (path / "detections").is_dir():
        path /= "detections"
    sequence = KittiSequence(path, labels, images, options)
    if not images:
        beside = (folder / "image_02" for folder in path.absolute().parents[:3])
        if images := next((f for f in beside if (f / sequence.recording.name).is_dir()), None):
            sequence = KittiSequence(path, labels, images, options)
    blank = _blank(sequence.camera, path)

    def events() -> Iterator[Event]:
        shots = map(sequence.shot, sequence.numbers)
        return _shown((frame, blank if pixels is None else pixels) for frame, pixels in shots)

    labelled = sequence.recording if labels else None
    return Drive(f"sequence {sequence.recording.name}", sequence.numbers, events, labelled)


def _shown(shots: Iterable[tuple[Frame, Pixels]]) -> Iterator[Event]:
    for frame, pixels in shots:
        seconds = frame.stamp or 0
        stamp_ns = round(seconds * cdr.NANOSECONDS)
        for topic, message in camera_messages(pixels, stamp_ns).items():
            yield seconds, topic, message
        yield seconds, DETECTIONS, cdr.encode(frame.detections, stamp_ns, FRAME_ID)


def _bag(path: Path, labels: Path | None, options: ReadOptions) -> Drive:
    # Imported here, as rosbags is slow to load and missing from apt.
    from ctx_verifier.formats.bag import read as bags
    from ctx_verifier.formats.bag.read import Follower

    wanted, reader = options.bag or BagOptions(), FrameReader(camera=options.camera)
    with bags.open_bag(path) as bag:
        detections = bag.detection_topic(wanted.topic)
        count, camera = bag.count(detections), bag.camera_topics(detections, wanted.camera_topic)
        described = Follower(bag, detections, wanted, reader).topics
        firsts = [next(bag.messages([topic])) for topic in described]
    routes = {topic: CAMERA_INFO if topic in camera.values() else LABEL_INFO for topic in described}
    image_topic = (
        IMAGE if bags.IMAGE in camera or bags.COMPRESSED_IMAGE not in camera else COMPRESSED
    )
    images = camera.get(bags.IMAGE) or camera.get(bags.COMPRESSED_IMAGE)
    routes |= {detections: DETECTIONS} | ({images: image_topic} if images else {})
    blank = _blank(reader.camera, path)

    def events() -> Iterator[Event]:
        with bags.open_bag(path) as bag:
            for index, (topic, time_ns, data) in enumerate(bag.messages(routes)):
                seconds = time_ns / cdr.NANOSECONDS
                if index == 0:  # a recorder often gets detections before what describes them
                    yield seconds, CAMERA_INFO, camera_messages(blank, 0)[CAMERA_INFO]
                    yield from ((seconds, routes[name], first) for name, _, first in firsts)
                if topic == detections and not images:
                    yield seconds, IMAGE, camera_messages(blank, cdr.decode(data).stamp_ns)[IMAGE]
                yield seconds, routes[topic], bytes(data)

    labelled = read_recordings(path, labels, options)[0] if labels else None
    return Drive(f"bag {bag_name(path)}", range(count), events, labelled, image_topic)


def _blank(camera: Camera | None, path: Path) -> Pixels:
    """What boxes are drawn on where there is no image."""
    if camera is None:
        raise InputError(f"{path}: the size of its images is unknown; give --image-size")
    return np.full((camera.height, camera.width, 3), _GREY, dtype=np.uint8)
