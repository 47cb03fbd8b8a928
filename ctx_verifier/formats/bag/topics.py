"""Opening a bag, and finding and reading the topics of its detections and what describes them."""

from __future__ import annotations

import io
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import bag_root
from ctx_verifier.formats.bag.files import Record
from ctx_verifier.formats.bag.layouts import layout_of
from ctx_verifier.formats.bag.message_types import IMAGE, deserialise
from ctx_verifier.formats.bag.storage import Storage
from ctx_verifier.frames import MAX_CAMERAS, Camera
from ctx_verifier.images.files import encoded_size
from ctx_verifier.messages import cdr
from ctx_verifier.messages.codec import Codec, header_in
from ctx_verifier.messages.detection_types import DETECTION_TYPES, codec_for
from ctx_verifier.messages.stream import LABEL_INFO, DetectionStream

_ROUNDS = 3  # A topic has shown its cameras when one of them has sent this many messages.

_log = logging.getLogger(__name__)


class Bag(Storage):
    """An open bag, with the means to find which of its topics belong together."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        super().__init__(path, stack)
        self._damaged_topics: set[str] = set()
        self._frame_ids: dict[str, set[str]] = {}

    def detection_topic(self, requested: str | None = None) -> str:
        """The requested or the only topic of detections, if its codec can read it."""
        topics = self.topics_of(DETECTION_TYPES)
        if not topics:
            held = sorted({topic.type for topic in self.topics.values()})
            raise InputError(
                f"{self.path}: has no {' or '.join(DETECTION_TYPES)} messages; its types are "
                f"{', '.join(held) or 'none'}"
            )
        # Beside a stack's own type, vision_msgs is there because someone has converted to it.
        usual = self.topics_of([cdr.CODEC.message_type]) or topics
        topic = self.requested(requested, topics) or self.only(usual, "--topic")
        codec = self.codec(topic)
        # A message with no boxes looks the same in every layout, and a damaged one proves nothing.
        fault = None
        for record in self.records([topic]):
            try:
                if len(codec.decode(record.data).scores):
                    return topic
            except InputError as error:
                fault = error
        if fault:
            raise InputError(f"{self.path}: {topic}: {fault}")
        return topic

    def codec(self, detection_topic: str) -> Codec:
        """What reads and writes a topic's detections."""
        topic = self.topics[detection_topic]
        try:
            return codec_for(topic.type, lambda _: layout_of(topic))
        except InputError as error:
            raise InputError(f"{self.path}: {detection_topic}: {error}") from None

    def take_first_info(self, stream: DetectionStream, topic: str) -> list[Record]:
        """Give a stream a topic's first sound message of each frame_id, and return those."""
        first: dict[str, Record] = {}
        for record in self.records([topic]):
            _, frame_id = header_in(record.data) or (0, "")
            if frame_id not in first and self.take_info(stream, record):
                first[frame_id] = record
            if first and len(first) >= len(self.frame_ids(topic)):
                break
        return list(first.values())

    def take_info(self, stream: DetectionStream, record: Record) -> bool:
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

    def label_topic(self, detection_topic: str) -> str | None:
        """The topic that names the detector's classes, if there is one."""
        topics = self.topics_of([LABEL_INFO])
        if not topics:
            return None
        nearest = best_of(topics, lambda topic: shared_depth(topic, detection_topic))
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

    def frame_ids(self, topic: str) -> set[str]:
        """Those of a topic's first messages."""
        if topic not in self._frame_ids:
            found = Counter[str]()
            for record in islice(self.records([topic]), _ROUNDS * MAX_CAMERAS):
                if header := header_in(record.data):
                    found[header[1]] += 1
                    if found[header[1]] == _ROUNDS:
                        break
            self._frame_ids[topic] = set(found)
        return self._frame_ids[topic]

    def find_frame_ids(self, topics: list[str], wanted: Collection[str]) -> None:
        """Read on until `frame_ids` has the wanted ones, as a camera may be slow or start late."""
        missing = set(wanted).difference(*map(self.frame_ids, topics))
        for record in self.records(topics) if missing and topics else ():
            if header := header_in(record.data):
                self._frame_ids[record.topic].add(header[1])
                missing.discard(header[1])
                if not missing:
                    return

    def topics_of(self, types: Collection[str]) -> list[str]:
        """The topics of some types that have messages."""
        return [name for name, of in self.topics.items() if of.type in types and self.count(name)]

    def requested(self, requested: str | None, topics: list[str]) -> str | None:
        """The one of some topics that the user names, if any."""
        if requested is None:
            return None
        for topic in topics:
            if topic.lstrip("/") == requested.lstrip("/"):
                return topic
        raise InputError(
            f"{self.path}: has no such messages on {requested}; "
            f"the topics of that kind are {', '.join(topics) or 'none'}"
        )

    def only(self, topics: list[str], option: str) -> str:
        """The one topic; among several, the user must choose with an option."""
        if len(topics) > 1:
            raise InputError(f"{self.path}: choose among {', '.join(topics)} with {option}")
        return topics[0]


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a rosbag2 folder, or a bare .mcap or .db3 file. Raises InputError for anything else."""
    with ExitStack() as stack:
        yield Bag(bag_root(path), stack)


def best_of(topics: Collection[str], merit: Callable[[str], Any]) -> list[str]:
    """The topics that tie for the highest merit."""
    merits = {topic: merit(topic) for topic in topics}
    highest = max(merits.values())
    return [topic for topic in topics if merits[topic] == highest]


def shared_depth(topic: str, other: str) -> int:
    """How many levels of namespace two topics have in common."""
    return len(set(PurePosixPath(topic).parents) & set(PurePosixPath(other).parents))
