"""Opening a bag, and finding a detector's topics in it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from ctx_verifier.errors import InputError
from ctx_verifier.formats import cdr
from ctx_verifier.formats.bag_paths import bag_root
from ctx_verifier.formats.bag_storage import Storage
from ctx_verifier.formats.bag_types import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    DETECTIONS,
    IMAGE,
    LABEL_INFO,
    deserialise,
)

__all__ = [
    "CAMERA_INFO",
    "COMPRESSED_IMAGE",
    "DETECTIONS",
    "IMAGE",
    "LABEL_INFO",
    "Bag",
    "open_bag",
]

_CAMERA_TYPES = (CAMERA_INFO, IMAGE, COMPRESSED_IMAGE)


class Bag(Storage):
    """An open bag, with the means to find which of its topics belong together."""

    def detection_topic(self, requested: str | None = None) -> str:
        """The requested or the only topic of detections, if it has the layout of vision_msgs 4."""
        topics = self._topics([DETECTIONS])
        if not topics:
            held = sorted({topic.type for topic in self.topics.values()})
            raise InputError(
                f"{self.path}: has no {DETECTIONS} messages; its types are "
                f"{', '.join(held) or 'none'}"
            )
        topic = self._requested(requested, topics) or self._only(topics, "--topic")
        # A message with no boxes looks the same in every layout, and a damaged one proves nothing.
        fault = None
        for record in self.records([topic]):
            try:
                if len(cdr.decode(record.data).scores):
                    return topic
            except InputError as error:
                fault = error
        if fault:
            raise InputError(f"{self.path}: {topic}: {fault}")
        return topic

    def camera_topics(self, detection_topic: str, requested: str | None = None) -> dict[str, str]:
        """The topics of the detector's camera, by message type; empty if the bag has no camera."""
        topics = self._topics(_CAMERA_TYPES)
        chosen = self._requested(requested, topics)
        cameras: dict[str, dict[str, str]] = {}
        for topic in sorted(topics, key=lambda topic: (topic != chosen, topic)):
            kind = self.topics[topic].type
            name = topic.removesuffix("/compressed") if kind == COMPRESSED_IMAGE else topic
            cameras.setdefault(name.rpartition("/")[0], {}).setdefault(kind, topic)
        named = {next(iter(camera.values())): camera for camera in cameras.values()}
        if chosen or len(named) < 2:
            return next(iter(named.values()), {})

        frame_id = self._frame_id(detection_topic)

        def fit(topic: str) -> tuple[bool, bool, int]:
            same_frame = bool(frame_id) and self._frame_id(topic) == frame_id
            return same_frame, CAMERA_INFO in named[topic], _shared_depth(topic, detection_topic)

        return named[self._only(_best(named, fit), "--camera-topic")]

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
    merits = {topic: merit(topic) for topic in topics}
    highest = max(merits.values())
    return [topic for topic in topics if merits[topic] == highest]


def _shared_depth(topic: str, other: str) -> int:
    return len(set(PurePosixPath(topic).parents) & set(PurePosixPath(other).parents))
