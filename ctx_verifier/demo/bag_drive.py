"""One camera of a bag as a drive, with its detections as vision_msgs, whatever their type."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctx_verifier.demo.drives import (
    CAMERA_INFO,
    COMPRESSED,
    DETECTIONS,
    IMAGE,
    LABEL_INFO,
    Drive,
    Event,
    blank_image,
    camera_messages,
)
from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import BagOptions, bag_name, message_types
from ctx_verifier.formats.bag.files import Record
from ctx_verifier.formats.bag.images import Feed
from ctx_verifier.formats.bag.rig import Rig
from ctx_verifier.formats.bag.topics import open_bag
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.frames import Detections
from ctx_verifier.messages import cdr, stream
from ctx_verifier.messages.codec import NANOSECONDS, header_in
from ctx_verifier.ros.image_messages import PLACEHOLDER, header_at, image_message

_IMAGE_WAIT_SECONDS = 0.5  # of a bag's time, for which detections are held for their image


def bag_drive(path: Path, labels: Path | None, options: ReadOptions) -> Drive:
    """The only camera of a bag, or the one that the options choose."""
    wanted = options.bag or BagOptions()
    with open_bag(path) as bag:
        rig = Rig(bag, replace(wanted, camera=options.camera))
        name, topics = rig.only_camera(), bag.topics
        described = stream.DetectionStream(wanted.class_names, cameras=rig.cameras)
        info_topics = rig.describe(described)
        # From the bag's topics to the demo's, and which of their messages are this camera's.
        routes, feeds = {rig.topic: DETECTIONS}, {}
        for topic in info_topics:
            is_camera = topics[topic].type == stream.CAMERA_INFO
            routes[topic] = CAMERA_INFO if is_camera else LABEL_INFO
            feeds[topic] = rig.feed(topic, name) if is_camera else Feed(topic, None)
        images = rig.image_feeds().get(name)
        compressed = images and topics[images.topic].type == message_types.COMPRESSED_IMAGE
        image_topic = COMPRESSED if compressed else IMAGE
        if images:
            routes[images.topic], feeds[images.topic] = image_topic, images
        first_info = [
            Event(0, routes[topic], bytes(record.data))
            for topic in info_topics
            for record in bag.take_first_info(described, topic)
            if feeds[topic].has(record)
        ]
        count = sum(_own_boxes(rig, name, each) is not None for each in bag.records([rig.topic]))
    blank = blank_image(rig.cameras.size(name), path)
    if not any(info.topic == CAMERA_INFO for info in first_info):
        first_info.append(Event(0, CAMERA_INFO, camera_messages(blank, 0, name)[CAMERA_INFO]))

    def logged() -> Iterator[Event]:
        with open_bag(path) as bag:
            for index, record in enumerate(bag.records(routes)):
                seconds = record.time / NANOSECONDS
                if index == 0:  # a recorder often gets detections before what describes them
                    yield from (info._replace(seconds=seconds) for info in first_info)
                if record.topic in info_topics and not bag.take_info(described, record):
                    continue  # in the node's queue, a damaged one could displace a good one
                if record.topic in feeds:
                    if feeds[record.topic].has(record):
                        yield Event(seconds, routes[record.topic], bytes(record.data))
                elif (data := _own_boxes(rig, name, record)) is not None:
                    if not images and (stamp_ns := _stamp_in(data)) is not None:
                        image = image_message(blank, header_at(stamp_ns, PLACEHOLDER))
                        yield Event(seconds, IMAGE, image)
                    yield Event(seconds, DETECTIONS, data)

    def events() -> Iterator[Event]:
        return images_first(logged()) if images else logged()

    boxes_only = replace(options, bag=replace(wanted, use_images=False))
    labelled = read_recordings(path, labels, boxes_only)[0] if labels else None
    return Drive(f"bag {bag_name(path)}", range(count), events, labelled, image_topic, name)


def _own_boxes(rig: Rig, name: str, record: Record) -> bytes | None:
    """A camera's share of a message, as a Detection2DArray; None if the message is another's."""
    try:
        message = rig.codec.decode(record.data)
    except InputError:  # The node warns of it.
        return bytes(record.data)
    parts = {part.frame_id: part for part in rig.cameras.parts(message)}
    if name not in parts and len(rig.cameras.known) > 1:
        return None
    part = parts.get(name) or next(iter(parts.values()))
    if rig.codec is cdr.CODEC and part.rows is None:
        return bytes(record.data)
    rows = np.arange(len(message.scores)) if part.rows is None else np.array(part.rows, np.intp)
    classes = [class_id.decode(errors="replace") for class_id in message.class_ids]
    found = Detections(message.boxes, message.scores, classes, message.poses())
    return cdr.encode(found.select(rows), part.stamp_ns, name)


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
            held.append((_stamp_in(event.message) or 0, event))
        else:
            yield event
            if event.topic in (IMAGE, COMPRESSED):
                newest_image, _ = header_in(event.message) or (0, "")
        while held and held[0][0] <= newest_image:
            yield held.popleft()[1]._replace(seconds=event.seconds)
    yield from (event for _, event in held)


def _stamp_in(detections: bytes) -> int | None:
    """None if they are damaged."""
    with suppress(InputError):
        return cdr.decode(detections).stamp_ns
    return None
