"""Keeps a reader of detections informed of a bag's image size and class names, as the node does."""

from __future__ import annotations

from ctx_verifier.formats.bag import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, Bag
from ctx_verifier.formats.bag_options import BagOptions
from ctx_verifier.formats.dialect import camera_of, class_names_of
from ctx_verifier.formats.messages import FrameReader
from ctx_verifier.frames import Camera

_AFTER_STAMP = 12


class Follower:
    """Follows the topics that describe a detector, unless the options say what they would."""

    def __init__(self, bag: Bag, topic: str, options: BagOptions, reader: FrameReader) -> None:
        self._bag, self._reader = bag, reader
        self._last: dict[str, bytes] = {}
        described = []
        if not options.class_names:
            described.append(bag.label_topic(topic))
        if options.camera is None:
            camera = bag.camera_topics(topic, options.camera_topic)
            if CAMERA_INFO in camera and camera_of(bag.first(camera[CAMERA_INFO])):
                described.append(camera[CAMERA_INFO])
            elif images := camera.get(IMAGE) or camera.get(COMPRESSED_IMAGE):
                reader.set_camera(_image_size(bag, images))
        self.topics = [name for name in described if name]
        # A recorder often gets its first detections before the messages that describe them.
        for name in self.topics:
            self.follow(name, next(bag.messages([name]))[2])

    def follow(self, topic: str, data: bytes) -> None:
        """Take in a message from one of `topics`."""
        if self._last.get(topic) == data[_AFTER_STAMP:]:
            return
        self._last[topic] = data[_AFTER_STAMP:]
        message = self._bag.parse(topic, data)
        if self._bag.connections[topic].msgtype != CAMERA_INFO:
            self._reader.set_class_names(class_names_of(message))
        elif camera_of(message) not in (None, self._reader.camera):
            self._reader.set_camera(camera_of(message))


def _image_size(bag: Bag, topic: str) -> Camera | None:
    image = bag.first(topic)
    if bag.connections[topic].msgtype == IMAGE:
        return Camera(image.width, image.height) if image.width and image.height else None
    try:
        import cv2
    except ImportError:
        return None  # whatever needs the size then asks for it
    pixels = cv2.imdecode(image.data, cv2.IMREAD_UNCHANGED) if len(image.data) else None
    return None if pixels is None else Camera(pixels.shape[1], pixels.shape[0])
