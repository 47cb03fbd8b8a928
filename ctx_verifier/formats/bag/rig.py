"""A detector in a bag: its cameras, and which topics have their sizes and images."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import BagOptions
from ctx_verifier.formats.bag.files import Record
from ctx_verifier.formats.bag.images import Feed, with_images
from ctx_verifier.formats.bag.message_types import COMPRESSED_IMAGE, IMAGE
from ctx_verifier.formats.bag.topics import Bag, best_of, shared_depth
from ctx_verifier.messages.cameras import Cameras
from ctx_verifier.messages.stream import CAMERA_INFO, DetectionStream, camera_namespace

_CAMERA_TYPES = (CAMERA_INFO, IMAGE, COMPRESSED_IMAGE)
_DEPTH_ENCODINGS = ("16UC1", "32FC1")

_log = logging.getLogger(__name__)


class Rig:
    """The detections that the options choose. All are read at once, as any may bring a new camera.

    names: the frame_ids of the chosen cameras. A topic without boxes has one that is empty.
    """

    def __init__(self, bag: Bag, options: BagOptions) -> None:
        self.bag, self._options = bag, options
        self.topic = bag.detection_topic(options.topic)
        self.codec = bag.codec(self.topic)
        self.cameras = Cameras(options.camera, options.one_camera)
        for record in bag.records([self.topic]):
            self._stamps_in(record)
        self._known = self.cameras.known
        self._several = len(self._known) > 1
        self.names = list(self.cameras.names) or [""]
        if options.frame_id is not None:
            if options.frame_id not in self.names:
                raise InputError(
                    f"{bag.path}: no box has the frame_id {options.frame_id!r}; "
                    f"they have {', '.join(map(repr, self.names))}"
                )
            self.names = [options.frame_id]
        self._camera_topics = bag.topics_of(_CAMERA_TYPES)
        self._chosen = bag.requested(options.camera_topic, self._camera_topics)
        if self._several:
            for types in ([CAMERA_INFO], [IMAGE, COMPRESSED_IMAGE]):
                bag.find_frame_ids(bag.topics_of(types), self.names)
        if self._chosen and not any(map(self._chosen_for, self.names)):
            raise InputError(
                f"{bag.path}: {self._chosen} has the frame_id of none of the cameras "
                f"{', '.join(map(repr, self.names))}, so it is not known whose it is"
            )

    def only_camera(self) -> str:
        """The one chosen camera, for what cannot take several."""
        if len(self.names) > 1:
            raise InputError(
                f"{self.bag.path}: {self.topic} has several cameras; choose among "
                f"{', '.join(map(repr, self.names))} with --frame-id, or give --one-camera"
            )
        return self.names[0]

    def describe(self, stream: DetectionStream) -> list[str]:
        """Tell a stream of these cameras the image sizes and class names that the options do not.

        A recorder often gets its first detections before the messages that describe them, so this
        looks ahead. Returns the topics whose records should then go to `Bag.take_info`.
        """
        bag, cameras = self.bag, self.cameras
        labels = bag.label_topic(self.topic) if stream.needs_label_info else None
        found = {} if self._options.camera else {name: self.topics(name) for name in self.names}
        described = [labels, *(topics.get(CAMERA_INFO) for topics in found.values())]
        info_topics = list(dict.fromkeys(filter(None, described)))
        for topic in info_topics:
            bag.take_first_info(stream, topic)
        for name, topics in found.items():
            if self._chosen_for(name) and (info := topics.get(CAMERA_INFO)):
                for other in bag.frame_ids(info) if self._is_spare(info) else ():
                    cameras.take_size(name, cameras.stated_size(other), stated=True)
            images = topics.get(IMAGE) or topics.get(COMPRESSED_IMAGE)
            if images and not cameras.stated_size(name):
                own = filter(self.feed(images, name).has, bag.records([images]))
                size = next(filter(None, map(bag.image_size, own)), None)
                cameras.take_size(name, size, stated=False)
        return info_topics

    def topics(self, name: str) -> dict[str, str]:
        """The topics of one camera, by message type; empty if the bag has none."""
        bag, chosen, topics = self.bag, self._chosen_for(name), self._camera_topics
        own = self._own(topics, name)
        if self._several and not own and not chosen:
            topics = self._spare_for(name, topics)
        # A camera is a namespace. It has one topic of each type: the chosen, else the first.
        spaces: dict[str, dict[str, str]] = {}
        for topic in sorted(topics, key=lambda topic: (topic != chosen, topic not in own, topic)):
            spaces.setdefault(camera_namespace(topic), {}).setdefault(bag.topics[topic].type, topic)
        # Each goes by the name of its first topic. The chosen camera comes first.
        named = {next(iter(camera.values())): camera for camera in spaces.values()}
        if chosen or len(named) < 2:
            return next(iter(named.values()), {})

        def fit(topic: str) -> tuple[bool, bool, int]:
            return topic in own, CAMERA_INFO in named[topic], shared_depth(topic, self.topic)

        best = best_of(named, fit)
        if self._several and not own and len(best) > 1:
            return {}
        return named[bag.only(best, "--camera-topic")]

    def image_feeds(self) -> dict[str, Feed]:
        """The images in which each camera's boxes were found. None, with a warning, if in doubt."""
        bag, pictures, feeds = self.bag, self._picture_topics(), {}
        for name in self.names:
            chosen = self._chosen_for(name)
            if chosen and bag.topics[chosen].type != CAMERA_INFO:
                found = [chosen]
            elif not pictures:
                continue
            elif chosen:
                found = [t for t in pictures if camera_namespace(t) == camera_namespace(chosen)]
            else:
                found = self._of_camera(pictures, name)
            if not found and self._several:
                problem = "none has that frame_id"
            elif len(found) != 1:
                listed = ", ".join(found or pictures)
                problem = f"name the detector's with --camera-topic, if it is among {listed}"
            elif not find_spec("cv2"):
                problem = "they need OpenCV, the extra ctx_verifier[images]"
            else:
                feeds[name] = self.feed(found[0], name)
                continue
            whose = f"the images of {name!r}" if self._several else "its images"
            _log.warning("%s: %s are not used; %s", bag.path, whose, problem)
        return feeds

    def feed(self, topic: str, name: str) -> Feed:
        """A camera's messages on a topic: those with its frame_id, or all if it is the only one."""
        by_name = name in self.bag.frame_ids(topic) or (self._several and not self._is_spare(topic))
        return Feed(topic, name if by_name and not self.cameras.one_camera else None)

    def records(
        self, topics: Collection[str], feeds: dict[str, Feed]
    ) -> Iterator[tuple[Record, dict[str, Record]]]:
        """The messages of some topics, and with those of detections each camera's image."""
        return with_images(self.bag.records(topics), feeds, self._stamps_in)

    def _stamps_in(self, record: Record) -> dict[str, int]:
        if record.topic == self.topic:
            with suppress(InputError):
                parts = self.cameras.parts(self.codec.decode(record.data))
                return {part.frame_id: part.stamp_ns for part in parts}
        return {}

    def _picture_topics(self) -> list[str]:
        """The image topics, without depth images and the compressed copies of raw ones."""
        topics = self.bag.topics_of([IMAGE, COMPRESSED_IMAGE])
        return [
            topic
            for topic in topics
            if not (topic.endswith("/compressed") and topic.removesuffix("/compressed") in topics)
            and not _is_depth(next(self.bag.parsed(topic), None))
        ]

    def _of_camera(self, images: list[str], name: str) -> list[str]:
        """Those of the image topics that may be a camera's. Stereo cameras share stamps."""
        infos = self.bag.topics_of([CAMERA_INFO])
        own = self._own(images + infos, name)
        if self._several and not own:
            spare = self._spare_for(name, images + infos)
            images, infos = ([each for each in kind if each in spare] for kind in (images, infos))
        described = {camera_namespace(topic) for topic in own or infos if topic in infos}
        if not own:  # Nothing tells cameras apart, so there must be only one.
            return images if len(described.union(map(camera_namespace, images))) == 1 else []
        own_images = [topic for topic in own if topic in images]
        # A detector's debug image has the camera's header, but no camera_info beside it.
        beside_info = [t for t in own_images or images if camera_namespace(t) in described]
        return beside_info or own_images

    def _chosen_for(self, name: str) -> str | None:
        """The user's camera topic, unless several cameras are read and it is not this one's."""
        if self._chosen and len(self.names) > 1 and name not in self.bag.frame_ids(self._chosen):
            return None
        return self._chosen

    def _is_spare(self, topic: str) -> bool:
        """Whether a topic is of a single camera, whose frame_id no detections have."""
        frame_ids = self.bag.frame_ids(topic)
        return len(frame_ids) == 1 and not frame_ids & self._known

    def _spare_for(self, name: str, topics: list[str]) -> list[str]:
        """The spare topics, if this is the only camera of a rig that has none of its own."""
        if all(self._own(topics, other) for other in self._known - {name}):
            return list(filter(self._is_spare, topics))
        return []

    def _own(self, topics: list[str], name: str) -> list[str]:
        """The topics with a camera's frame_id. A lone camera also goes by that of its arrays."""
        arrays = [] if self._several else sorted(self.bag.frame_ids(self.topic))
        for frame_id in filter(None, [name, *arrays]):
            if own := [topic for topic in topics if frame_id in self.bag.frame_ids(topic)]:
                return own
        return []


def _is_depth(image: Any) -> bool:
    """Of an Image, or of a CompressedImage, whose format starts with the raw encoding."""
    return getattr(image, "encoding", getattr(image, "format", "")).startswith(_DEPTH_ENCODINGS)
