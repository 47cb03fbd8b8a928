"""A bag's detections as a recording, lined up with the frames that labels count."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import BagOptions, bag_name
from ctx_verifier.formats.bag.images import BagImages, ImagePlace, warn_of_missing, with_images
from ctx_verifier.formats.bag.message_types import COMPRESSED_IMAGE, IMAGE, stamp_in
from ctx_verifier.formats.bag.topics import Bag, open_bag
from ctx_verifier.formats.read_options import word_for_commands
from ctx_verifier.frames import Detections, Frame
from ctx_verifier.messages.codec import NANOSECONDS
from ctx_verifier.messages.stream import CAMERA_INFO, CameraStream
from ctx_verifier.recordings import Recording

_CLOCK_TYPES = (IMAGE, COMPRESSED_IMAGE, CAMERA_INFO)  # what counts frames, the most trusted first
_GAP_PERIODS = 1.5  # a longer step between stamps means that a frame is missing
_BY_ORDER = "if message n is frame n all the same, pass --frame-per-message"

_log = logging.getLogger(__name__)


@dataclass
class _Messages:
    """What one pass over a bag finds. Times are in nanoseconds.

    clocks: the stamps on some of the camera's topics.
    frames, stamps, times: each detection message's frame, stamp and receive time.
    images: where the image of a message with boxes is, by the message's index.
    """

    clocks: dict[str, list[int]]
    frames: list[Frame] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    images: dict[int, ImagePlace] = field(default_factory=dict)

    def slots(self) -> list[_Slot]:
        """The frames that labels count. Receive times stand in for frozen stamps."""
        stamps = self.stamps
        frozen = not any(stamps) or (len(stamps) > 1 and len(set(stamps)) == 1)
        return _number_frames(self.times if frozen else stamps, list(self.clocks.values()))


def read_bag(path: Path, options: BagOptions | None = None, numbered: bool = False) -> Recording:
    """One frame for each detection message or, if `numbered`, for each frame that labels count."""
    options = options or BagOptions()
    numbered = numbered and not options.frame_per_message
    with open_bag(path) as bag:
        topic = bag.detection_topic(options.topic)
        camera = bag.camera_topics(topic, options.camera_topic) if numbered else {}
        clocks = [camera[kind] for kind in _CLOCK_TYPES if kind in camera]
        image_topic = bag.image_topic(topic, options.camera_topic) if options.use_images else None
        found = _read_messages(bag, topic, image_topic, clocks, options)
    frames, places = found.frames, found.images
    if image_topic:
        with_boxes = sum(len(frame.detections) > 0 for frame in frames)
        warn_of_missing(path, image_topic, with_boxes - len(places), with_boxes)
    if numbered:
        try:
            slots = found.slots()
        except InputError as error:
            raise InputError(f"{path}: {topic}: {error}") from None
        frames = _with_empty_frames(frames, slots)
        places = {n: places[slot.message] for n, slot in enumerate(slots) if slot.message in places}
    images = BagImages(bag.path, image_topic, places) if image_topic and places else None
    names = [str(n) for n in range(len(frames))]
    return Recording(bag_name(path), frames, frame_names=names, images=images)


def _read_messages(
    bag: Bag, topic: str, image_topic: str | None, clocks: list[str], options: BagOptions
) -> _Messages:
    stream = CameraStream(
        options.class_names, options.network, options.camera, codec=bag.codec(topic)
    )
    info_topics = bag.describe(stream, topic, options)
    found = _Messages({clock: [] for clock in clocks})
    notices: set[str] = set()
    records = bag.records({topic, image_topic or topic, *info_topics, *clocks})
    for record, image in with_images(records, topic, image_topic):
        if record.topic in clocks:
            if (stamp := stamp_in(record.data)) is None:
                raise InputError(f"{bag.path}: {record.topic}: a message has no stamp to count by")
            found.clocks[record.topic].append(stamp)
        if record.topic in info_topics:
            bag.take_info(stream, record)
        if record.topic != topic:
            continue
        index = len(found.frames)
        try:
            message = stream.codec.decode(record.data)
            if image and len(message.scores) and not stream.size_is_stated:
                stream.take_image_size(bag.image_size(image))
            reading = stream.read(message, record.time / NANOSECONDS)
            if not reading.usable:
                raise InputError("; ".join(map(word_for_commands, reading.problems)))
        except InputError as error:
            raise InputError(f"{bag.path}: {topic}: message {index}: {error}") from None
        found.frames.append(frame := _scored(reading.frame))
        found.stamps.append(message.stamp_ns)
        found.times.append(record.time)
        if image and reading.has_own_stamp and len(frame.detections):
            found.images[index] = ImagePlace.of(image)
        notices.update(map(word_for_commands, reading.problems))
    for notice in sorted(notices):
        _log.warning("%s: %s", bag.path, notice)
    return found


def _scored(frame: Frame) -> Frame:
    """The frame without the detections that have no hypothesis, or a NaN, as no file has those."""
    found = frame.detections
    finite = np.isfinite(found.scores) & np.isfinite(found.boxes).all(axis=1)
    return frame if finite.all() else replace(frame, detections=found.select(finite))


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
