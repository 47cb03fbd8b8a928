"""Opening a bag, and finding a detector's topics in it."""

from __future__ import annotations

import io
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import BagOptions, bag_root
from ctx_verifier.formats.bag.files import Record
from ctx_verifier.formats.bag.message_types import COMPRESSED_IMAGE, IMAGE, deserialise
from ctx_verifier.formats.bag.storage import Storage
from ctx_verifier.frames import Camera
from ctx_verifier.images.files import encoded_size
from ctx_verifier.messages.codec import Codec
from ctx_verifier.messages.stream import CAMERA_INFO, CODECS, LABEL_INFO, CameraStream, camera_of

_CAMERA_TYPES = (CAMERA_INFO, IMAGE, COMPRESSED_IMAGE)

_DEPTH_ENCODINGS = ("16UC1", "32FC1")

_log = logging.getLogger(__name__)


class Bag(Storage):
    """An open bag, with the means to find which of its topics belong together."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        super().__init__(path, stack)
        self._damaged_topics: set[str] = set()

    def detection_topic(self, requested: str | None = None) -> str:
        """The requested or the only topic of detections, if its codec can read it."""
        topics = self._topics(CODECS)
        if not topics:
            held = sorted({topic.type for topic in self.topics.values()})
            raise InputError(
                f"{self.path}: has no {' or '.join(CODECS)} messages; its types are "
                f"{', '.join(held) or 'none'}"
            )
        topic = self._requested(requested, topics) or self._only(topics, "--topic")
        # A message with no boxes looks the same in every layout, and a damaged one proves nothing.
        fault = None
        for record in self.records([topic]):
            try:
                if len(self.codec(topic).decode(record.data).scores):
                    return topic
            except InputError as error:
                fault = error
        if fault:
            raise InputError(f"{self.path}: {topic}: {fault}")
        return topic

    def codec(self, detection_topic: str) -> Codec:
        """What reads and writes a topic's detections."""
        return CODECS[self.topics[detection_topic].type]

    def describe(self, stream: CameraStream, topic: str, options: BagOptions) -> list[str]:
        """Tell a stream the image size and class names, unless the options give them.

        A recorder often gets its first detections before the messages that describe them, so this
        looks ahead. Returns the topics whose records should then go to `take_info`.
        """
        info_topics = []
        if stream.needs_label_info and (labels := self.label_topic(topic)):
            info_topics.append(labels)
        if options.camera is None:
            camera = self.camera_topics(topic, options.camera_topic)
            info = next(self.parsed(camera[CAMERA_INFO]), None) if CAMERA_INFO in camera else None
            if info and camera_of(info):
                info_topics.append(camera[CAMERA_INFO])
            elif images := camera.get(IMAGE) or camera.get(COMPRESSED_IMAGE):
                sizes = filter(None, map(self.image_size, self.records([images])))
                stream.take_image_size(next(sizes, None))
        for info_topic in info_topics:
            self.take_first_info(stream, info_topic)
        return info_topics

    def take_first_info(self, stream: CameraStream, topic: str) -> Record | None:
        """Give a stream the first message of a topic that is not damaged, and return that."""
        return next((each for each in self.records([topic]) if self.take_info(stream, each)), None)

    def take_info(self, stream: CameraStream, record: Record) -> bool:
        """Give a stream a CameraInfo or LabelInfo. False, with a warning, if it is damaged."""
        topic = record.topic
        try:
            stream.take_info(self.topics[topic].type, record.data, partial(self.parse, topic))
        except InputError as error:
            if topic not in self._damaged_topics:
                _log.warning("%s, so it is not used", error)
            self._damaged_topics.add(topic)
            return False
        return True

    def camera_topics(self, detection_topic: str, requested: str | None = None) -> dict[str, str]:
        """The topics of the detector's camera, by message type; empty if the bag has no camera."""
        topics = self._topics(_CAMERA_TYPES)
        chosen = self._requested(requested, topics)
        # A camera is a namespace. It has one topic of each type: the chosen, else the first.
        cameras: dict[str, dict[str, str]] = {}
        for topic in sorted(topics, key=lambda topic: (topic != chosen, topic)):
            cameras.setdefault(_namespace(topic), {}).setdefault(self.topics[topic].type, topic)
        # Each goes by the name of its first topic. The chosen camera comes first.
        named = {next(iter(camera.values())): camera for camera in cameras.values()}
        if chosen or len(named) < 2:
            return next(iter(named.values()), {})

        frame_id = self._frame_id(detection_topic)

        def fit(topic: str) -> tuple[bool, bool, int]:
            same_frame = bool(frame_id) and self._frame_id(topic) == frame_id
            return same_frame, CAMERA_INFO in named[topic], _shared_depth(topic, detection_topic)

        return named[self._only(_best(named, fit), "--camera-topic")]

    def image_topic(self, detection_topic: str, requested: str | None = None) -> str | None:
        """The images in which the detector found its boxes. None, with a warning, if in doubt."""
        chosen = self._requested(requested, self._topics(_CAMERA_TYPES))
        pictures = self._picture_topics()
        if chosen and self.topics[chosen].type != CAMERA_INFO:
            found = pictures = [chosen]
        elif chosen:
            found = [topic for topic in pictures if _namespace(topic) == _namespace(chosen)]
        else:
            found = self._of_detector(pictures, detection_topic)
        if not pictures:
            return None
        if len(found) != 1:
            listed = ", ".join(found or pictures)
            problem = f"name the detector's with --camera-topic, if it is among {listed}"
        elif not find_spec("cv2"):
            problem = "they need OpenCV, the extra ctx_verifier[images]"
        else:
            return found[0]
        _log.warning("%s: its images are not used; %s", self.path, problem)
        return None

    def _picture_topics(self) -> list[str]:
        """The image topics, without depth images and the compressed copies of raw ones."""
        topics = self._topics([IMAGE, COMPRESSED_IMAGE])
        return [
            topic
            for topic in topics
            if not (topic.endswith("/compressed") and topic.removesuffix("/compressed") in topics)
            and not _is_depth(next(self.parsed(topic), None))
        ]

    def _of_detector(self, images: list[str], detection_topic: str) -> list[str]:
        """Those of the image topics that may be the detector's. Stereo cameras share stamps."""
        frame_id, infos = self._frame_id(detection_topic), self._topics([CAMERA_INFO])
        own = [topic for topic in images + infos if frame_id and self._frame_id(topic) == frame_id]
        described = {_namespace(topic) for topic in own or infos if topic in infos}
        if not own:  # Nothing tells cameras apart, so there must be only one.
            return images if len(described.union(map(_namespace, images))) == 1 else []
        own_images = [topic for topic in own if topic in images]
        # A detector's debug image has the camera's header, but no camera_info beside it.
        beside_info = [topic for topic in own_images or images if _namespace(topic) in described]
        return beside_info or own_images

    def label_topic(self, detection_topic: str) -> str | None:
        """The topic that names the detector's classes, if there is one."""
        topics = self._topics([LABEL_INFO])
        if not topics:
            return None
        nearest = _best(topics, lambda topic: _shared_depth(topic, detection_topic))
        if len(nearest) > 1:
            raise InputError(
                f"{self.path}: {' and '.join(nearest)} each name classes; give --class-names"
            )
        return nearest[0]

    def image_size(self, image: Record) -> Camera | None:
        """The size of an Image or CompressedImage; None if it is damaged or empty."""
        with suppress(InputError, ImportError):  # without OpenCV, whatever needs it asks for it
            message = self.parse(image.topic, image.data)
            if message.__msgtype__ == IMAGE:
                return Camera(message.width, message.height)
            return encoded_size(io.BytesIO(message.data))
        return None

    def parsed(self, topic: str) -> Iterator[Any]:
        """The messages of a topic, deserialised, without the damaged ones."""
        for record in self.records([topic]):
            with suppress(InputError):
                yield self.parse(topic, record.data)

    def parse(self, topic: str, data: bytes) -> Any:
        """A message of a topic, deserialised."""
        try:
            return deserialise(data, self.topics[topic].type)
        except InputError as error:
            raise InputError(f"{self.path}: {topic}: {error}") from None

    def _frame_id(self, topic: str) -> str:
        return next((message.header.frame_id for message in self.parsed(topic)), "")

    def _topics(self, types: Collection[str]) -> list[str]:
        return [name for name, of in self.topics.items() if of.type in types and self.count(name)]

    def _requested(self, requested: str | None, topics: list[str]) -> str | None:
        if requested is None:
            return None
        for topic in topics:
            if topic.lstrip("/") == requested.lstrip("/"):
                return topic
        raise InputError(
            f"{self.path}: has no such messages on {requested}; "
            f"the topics of that kind are {', '.join(topics) or 'none'}"
        )

    def _only(self, topics: list[str], option: str) -> str:
        if len(topics) > 1:
            raise InputError(f"{self.path}: choose among {', '.join(topics)} with {option}")
        return topics[0]


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a rosbag2 folder, or a bare .mcap or .db3 file. Raises InputError for anything else."""
    with ExitStack() as stack:
        yield Bag(bag_root(path), stack)


def _best(topics: Collection[str], merit: Callable[[str], Any]) -> list[str]:
    """The topics that tie for the highest merit."""
    merits = {topic: merit(topic) for topic in topics}
    highest = max(merits.values())
    return [topic for topic in topics if merits[topic] == highest]


def _shared_depth(topic: str, other: str) -> int:
    """How many levels of namespace two topics have in common."""
    return len(set(PurePosixPath(topic).parents) & set(PurePosixPath(other).parents))


def _namespace(camera_topic: str) -> str:
    return camera_topic.removesuffix("/compressed").rpartition("/")[0]


def _is_depth(image: Any) -> bool:
    """Of an Image, or of a CompressedImage, whose format starts with the raw encoding."""
    return getattr(image, "encoding", getattr(image, "format", "")).startswith(_DEPTH_ENCODINGS)
