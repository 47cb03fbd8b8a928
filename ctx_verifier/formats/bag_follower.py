"""Keeps a reader of detections informed of a bag's image size and class names, as the node does."""

from __future__ import annotations

import logging
from typing import Any

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, Bag
from ctx_verifier.formats.bag_options import BagOptions
from ctx_verifier.formats.dialect import camera_of, class_names_of
from ctx_verifier.formats.messages import FrameReader
from ctx_verifier.frames import Camera

_AFTER_STAMP = 12  # where a message goes on after its CDR header and its stamp

_log = logging.getLogger(__name__)


class Follower:
    """Follows the topics that describe a detector, unless the options say what they would."""

    def __init__(self, bag: Bag, topic: str, options: BagOptions, reader: FrameReader) -> None:
        self._bag, self._reader = bag, reader
        self._last: dict[str, bytes] = {}
        self._damaged: set[str] = set()
        self.topics: list[str] = []
        if not options.class_names and (labels := bag.label_topic(topic)):
            self._start(labels, next(bag.parsed(labels), None))
        if options.camera is None:
            camera = bag.camera_topics(topic, options.camera_topic)
            first = next(bag.parsed(camera[CAMERA_INFO]), None) if CAMERA_INFO in camera else None
            if first and camera_of(first):
                self._start(camera[CAMERA_INFO], first)
            elif images := camera.get(IMAGE) or camera.get(COMPRESSED_IMAGE):
                reader.set_camera(next(filter(None, map(_image_size, bag.parsed(images))), None))

    def follow(self, topic: str, data: bytes) -> None:
        """Take in a message from one of `topics`. A damaged one changes nothing."""
        if self._last.get(topic) == data[_AFTER_STAMP:]:
            return
        try:
            self._take(topic, self._bag.parse(topic, data))
            self._last[topic] = data[_AFTER_STAMP:]
        except InputError as error:
            if topic not in self._damaged:
                _log.warning("%s, so it is not used", error)
            self._damaged.add(topic)

    def _start(self, topic: str, first: Any) -> None:
        # A recorder often gets its first detections before the messages that describe them.
        self.topics.append(topic)
        if first:
            self._take(topic, first)

    def _take(self, topic: str, message: Any) -> None:
        if self._bag.topics[topic].type != CAMERA_INFO:
            self._reader.set_class_names(class_names_of(message))
        elif camera := camera_of(message):
            self._reader.set_camera(camera)


def _image_size(image: Any) -> Camera | None:
    if image.__msgtype__ == IMAGE:
        return Camera(image.width, image.height) if image.width and image.height else None
    try:
        import cv2
    except ImportError:
        return None  # whatever needs the size then asks for it
    pixels = cv2.imdecode(image.data, cv2.IMREAD_UNCHANGED) if len(image.data) else None
    return None if pixels is None else Camera(pixels.shape[1], pixels.shape[0])
