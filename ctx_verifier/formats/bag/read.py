"""Opening a bag, finding a detector's topics in it, and reading its detections as frames."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import BagOptions, bag_name, bag_root
from ctx_verifier.formats.bag.files import Record
from ctx_verifier.formats.bag.message_types import COMPRESSED_IMAGE, IMAGE, deserialise
from ctx_verifier.formats.bag.storage import Storage
from ctx_verifier.formats.read_options import word_for_commands
from ctx_verifier.frames import Camera, Detections, Frame
from ctx_verifier.images.decode import decompress
from ctx_verifier.messages.codec import NANOSECONDS, Codec, stamp_of
from ctx_verifier.messages.stream import CAMERA_INFO, CODECS, LABEL_INFO, CameraStream, camera_of
from ctx_verifier.recordings import Recording

_CAMERA_TYPES = (CAMERA_INFO, IMAGE, COMPRESSED_IMAGE)

_GAP_PERIODS = 1.5  # a longer step between stamps means that a frame is missing
_BY_ORDER = "if message n is frame n all the same, pass --frame-per-message"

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
                sizes = filter(None, map(_image_size, self.parsed(images)))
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
            kind = self.topics[topic].type
            name = topic.removesuffix("/compressed") if kind == COMPRESSED_IMAGE else topic
            namespace = name.rpartition("/")[0]
            cameras.setdefault(namespace, {}).setdefault(kind, topic)
        # Each goes by the name of its first topic. The chosen camera comes first.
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
    """The topics that tie for the highest merit."""
    merits = {topic: merit(topic) for topic in topics}
    highest = max(merits.values())
    return [topic for topic in topics if merits[topic] == highest]


def _shared_depth(topic: str, other: str) -> int:
    """How many levels of namespace two topics have in common."""
    return len(set(PurePosixPath(topic).parents) & set(PurePosixPath(other).parents))


def _image_size(image: Any) -> Camera | None:
    if image.__msgtype__ == IMAGE:
        return Camera(image.width, image.height) if image.width and image.height else None
    try:
        pixels = decompress(image.data)
    except ImportError:  # no OpenCV: whatever needs the size then asks for it
        return None
    return None if pixels is None else Camera(pixels.shape[1], pixels.shape[0])


def read_bag(path: Path, options: BagOptions | None = None, numbered: bool = False) -> Recording:
    """One frame for each detection message or, if `numbered`, for each frame that labels count."""
    options = options or BagOptions()
    with open_bag(path) as bag:
        topic = bag.detection_topic(options.topic)
        frames, stamps = _read_frames(bag, topic, options)
        if numbered and not options.frame_per_message:
            clocks = _camera_stamps(bag, bag.camera_topics(topic, options.camera_topic))
            try:
                frames = _with_empty_frames(frames, _number_frames(stamps, clocks))
            except InputError as error:
                raise InputError(f"{path}: {topic}: {error}") from None
    return Recording(bag_name(path), frames, frame_names=[str(n) for n in range(len(frames))])


def _read_frames(bag: Bag, topic: str, options: BagOptions) -> tuple[list[Frame], list[int]]:
    """The frames, and their stamps in nanoseconds: the receive times, if the stamps are frozen."""
    stream = CameraStream(
        options.class_names, options.network, options.camera, codec=bag.codec(topic)
    )
    info_topics = bag.describe(stream, topic, options)
    frames: list[Frame] = []
    notices: set[str] = set()
    stamps, times = [], []
    for record in bag.records([topic, *info_topics]):
        if record.topic != topic:
            bag.take_info(stream, record)
            continue
        try:
            message = stream.codec.decode(record.data)
            reading = stream.read(message, record.time / NANOSECONDS)
            if not reading.usable:
                raise InputError("; ".join(map(word_for_commands, reading.problems)))
        except InputError as error:
            raise InputError(f"{bag.path}: {topic}: message {len(frames)}: {error}") from None
        frames.append(_scored(reading.frame))
        stamps.append(message.stamp_ns)
        times.append(record.time)
        notices.update(map(word_for_commands, reading.problems))
    for notice in sorted(notices):
        _log.warning("%s: %s", bag.path, notice)
    frozen = not any(stamps) or (len(stamps) > 1 and len(set(stamps)) == 1)
    return frames, times if frozen else stamps


def _scored(frame: Frame) -> Frame:
    """The frame without the detections that have no hypothesis, or a NaN, as no file has those."""
    found = frame.detections
    finite = np.isfinite(found.scores) & np.isfinite(found.boxes).all(axis=1)
    return frame if finite.all() else replace(frame, detections=found.select(finite))


def _camera_stamps(bag: Bag, camera: dict[str, str]) -> list[list[int]]:
    kinds = (IMAGE, COMPRESSED_IMAGE, CAMERA_INFO)
    stamps: dict[str, list[int]] = {camera[kind]: [] for kind in kinds if kind in camera}
    for record in bag.records(stamps):
        stamps[record.topic].append(stamp_of(bag.parse(record.topic, record.data)))
    return list(stamps.values())


class _Slot(NamedTuple):
    """A frame that labels count. `message` is the index of its detections, if it has any."""

    message: int | None
    stamp_ns: int


def _with_empty_frames(frames: list[Frame], slots: list[_Slot]) -> list[Frame]:
    nothing, last, filled = Detections([], [], []), frames[0], []
    for slot in slots:
        if slot.message is None:
            last = Frame(nothing, last.camera, slot.stamp_ns / NANOSECONDS)
        else:
            last = frames[slot.message]
        filled.append(last)
    return filled


def _number_frames(stamps: Sequence[int], clocks: Sequence[Sequence[int]]) -> list[_Slot]:
    """Find the detection message of each frame that labels count.

    Labels count a camera's images from 0, but a detector may skip images, or say nothing about an
    empty one. So messages find their image by its stamp where they can, and go by their order only
    where nothing suggests that one is missing.

    stamps: the time of each detection message, in nanoseconds.
    clocks: the stamps on each of the camera's topics, the most trusted first.
    """
    clocks = [clock for clock in clocks if len(clock) > 1]  # camera_info may be latched
    message_at = {stamp: index for index, stamp in enumerate(stamps)}
    for clock in clocks:
        distinct = len(message_at) == len(stamps) and len(set(clock)) == len(clock)
        unmatched = message_at.keys() - clock
        # A recording that starts mid-stream has the answers to images that it just missed.
        just_missed = all(clock[0] - NANOSECONDS < stamp < clock[0] for stamp in unmatched)
        if distinct and just_missed and len(unmatched) < len(stamps):
            if (gap := _first_gap(clock)) is not None:
                _log.warning(
                    "the camera's stamps have a gap after frame %d: labels must count the "
                    "frames that the bag has, not those that it lost",
                    gap,
                )
            return [_Slot(message_at.get(stamp), stamp) for stamp in clock]
    if clocks and all(len(clock) != len(stamps) for clock in clocks):
        raise InputError(
            f"{len(stamps)} detection messages cannot be matched to {len(clocks[0])} camera "
            f"frames, as their stamps differ or repeat; {_BY_ORDER}"
        )
    if not clocks and (gap := _first_gap(stamps)) is not None:
        raise InputError(
            f"frames seem to be missing after message {gap}, and there is no camera topic to "
            f"count them by; {_BY_ORDER}"
        )
    return [_Slot(index, stamp) for index, stamp in enumerate(stamps)]


def _first_gap(stamps: Sequence[int]) -> int | None:
    """The index of the first stamp after which one seems to be missing."""
    if len(stamps) < 2:
        return None
    steps = np.diff(np.array(stamps, dtype=np.int64))
    gaps = np.flatnonzero(steps > _GAP_PERIODS * np.median(steps))
    return int(gaps[0]) if len(gaps) else None
