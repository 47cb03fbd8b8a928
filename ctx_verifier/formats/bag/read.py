"""A bag's detections as a recording for each camera, lined up with the frames that labels count."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import BagOptions, bag_name
from ctx_verifier.formats.bag.files import Record
from ctx_verifier.formats.bag.images import BagImages, Feed, ImagePlace, warn_of_missing
from ctx_verifier.formats.bag.message_types import COMPRESSED_IMAGE, IMAGE
from ctx_verifier.formats.bag.rig import Rig
from ctx_verifier.formats.bag.topics import open_bag
from ctx_verifier.formats.read_options import word_for_commands
from ctx_verifier.frames import MAX_CAMERAS, Detections, Frame
from ctx_verifier.messages.codec import NANOSECONDS, header_in
from ctx_verifier.messages.stream import CAMERA_INFO, DetectionStream, Reading
from ctx_verifier.recordings import Recording

_CLOCK_TYPES = (IMAGE, COMPRESSED_IMAGE, CAMERA_INFO)  # what counts frames, the most trusted first
_GAP_PERIODS = 1.5  # a longer step between stamps means that a frame is missing
_BY_ORDER = "if message n is frame n all the same, pass --frame-per-message"

_TOO_MANY_CAMERAS = (
    f"there are over {MAX_CAMERAS} frame_ids; if all are of one camera, give --one-camera"
)

_log = logging.getLogger(__name__)


@dataclass
class _Messages:
    """What a pass over a bag finds of one camera. Times are in nanoseconds.

    feed: its images, if they are used.
    clocks: the stamps on some of its topics.
    frames, stamps, times: each detection message's frame, stamp and receive time.
    images: where the image of a message with boxes is, by the message's index.
    """

    feed: Feed | None
    clocks: dict[Feed, list[int]]
    frames: list[Frame] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    images: dict[int, ImagePlace] = field(default_factory=dict)

    def add(self, reading: Reading, time: int, image: Record | None) -> None:
        """Take in the camera's part of one more message."""
        frame = _scored(reading.frame)
        if image and reading.has_own_stamp and len(frame.detections):
            self.images[len(self.frames)] = ImagePlace.of(image)
        self.frames.append(frame)
        self.stamps.append(reading.part.stamp_ns)
        self.times.append(time)

    def recording(self, path: Path, name: str, numbered: bool) -> Recording:
        """A frame for each message or, if `numbered`, for each frame that labels count."""
        frames, places = self.frames, self.images
        if self.feed:
            with_boxes = sum(len(frame.detections) > 0 for frame in frames)
            warn_of_missing(path, self.feed, with_boxes - len(places), with_boxes)
        if numbered:
            slots = self._slots()
            frames = _with_empty_frames(frames, slots)
            places = {n: places[s.message] for n, s in enumerate(slots) if s.message in places}
        images = BagImages(path, self.feed.topic, places) if self.feed and places else None
        return Recording(
            name, frames, frame_names=list(map(str, range(len(frames)))), images=images
        )

    def _slots(self) -> list[_Slot]:
        """The frames that labels count. Receive times stand in for frozen stamps."""
        stamps = self.stamps
        frozen = not any(stamps) or (len(stamps) > 1 and len(set(stamps)) == 1)
        return _number_frames(self.times if frozen else stamps, list(self.clocks.values()))


def read_bag(
    path: Path, options: BagOptions | None = None, numbered: bool = False, name: str = ""
) -> list[Recording]:
    """A recording for each camera. With several, the frame_id follows the bag's name in theirs.

    Each has a frame for each message or, if `numbered`, for each frame that labels count. Labels
    are of one camera, so the options must then leave only one.
    """
    options, name = options or BagOptions(), name or bag_name(path)
    labelled, numbered = numbered, numbered and not options.frame_per_message
    with open_bag(path) as bag:
        rig, found = Rig(bag, options), {}
        if labelled:
            rig.only_camera()
        feeds = rig.image_feeds() if options.use_images else {}
        for frame_id in rig.names:
            camera = rig.topics(frame_id) if numbered else {}
            clocks = [rig.feed(camera[kind], frame_id) for kind in _CLOCK_TYPES if kind in camera]
            found[frame_id] = _Messages(feeds.get(frame_id), {clock: [] for clock in clocks})
        _read_messages(rig, found, options)
    names = [name + "_" + re.sub(r"[^\w.-]", "_", frame_id).strip("_") for frame_id in found]
    if len(set(names)) < len(names):
        raise InputError(
            f"{path}: its frame_ids make no distinct names; choose one with --frame-id"
        )
    try:
        return [
            each.recording(bag.path, own if len(found) > 1 else name, numbered)
            for own, each in zip(names, found.values(), strict=True)
        ]
    except InputError as error:
        raise InputError(f"{path}: {rig.topic}: {error}") from None


def _read_messages(rig: Rig, found: dict[str, _Messages], options: BagOptions) -> None:
    """Fill in what there is of some cameras."""
    bag, topic, cameras = rig.bag, rig.topic, rig.cameras
    stream = DetectionStream(options.class_names, options.network, cameras)
    info_topics = rig.describe(stream)
    feeds = {frame_id: each.feed for frame_id, each in found.items() if each.feed}
    clocks = [clock for each in found.values() for clock in each.clocks.items()]
    topics = {topic, *info_topics, *(feed.topic for feed in [*feeds.values(), *dict(clocks)])}
    notices: set[str] = set()
    index = 0
    for record, images in rig.records(topics, feeds):
        for feed, stamps in clocks:
            if feed.topic == record.topic:
                if (header := header_in(record.data)) is None:
                    raise InputError(
                        f"{bag.path}: {record.topic}: a message has no stamp to count by"
                    )
                if feed.has(record):
                    stamps.append(header[0])
        if record.topic in info_topics:
            bag.take_info(stream, record)
        if record.topic != topic:
            continue
        for frame_id, image in images.items():
            if not cameras.stated_size(frame_id):
                cameras.take_size(frame_id, bag.image_size(image), stated=False)
        try:
            for reading in stream.read(rig.codec.decode(record.data), record.time / NANOSECONDS):
                frame_id = reading.part.frame_id if cameras.names else ""
                if frame_id not in cameras.names and len(reading.frame.detections):
                    raise InputError(_TOO_MANY_CAMERAS)
                notices.update(map(word_for_commands, reading.problems))
                if frame_id in found:
                    if not reading.usable:
                        raise InputError("; ".join(map(word_for_commands, reading.problems)))
                    found[frame_id].add(reading, record.time, images.get(frame_id))
        except InputError as error:
            raise InputError(f"{bag.path}: {topic}: message {index}: {error}") from None
        index += 1
    for notice in sorted(notices):
        _log.warning("%s: %s", bag.path, notice)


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
            last = replace(last, detections=nothing, stamp=slot.stamp_ns / NANOSECONDS)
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
