"""A bag's images: pairing each detection message with its own, and reading one again later."""

from __future__ import annotations

import logging
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from ctx_verifier.arrays import Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag.files import Record
from ctx_verifier.formats.bag.message_types import deserialise
from ctx_verifier.formats.bag.storage import Storage
from ctx_verifier.images.decode import message_pixels
from ctx_verifier.messages.codec import NANOSECONDS, header_in

# The most that is held of a camera's images that wait for their detections, and again of messages
# behind detections that wait for their image. More would serve a slower detector.
_MAX_HELD_BYTES = 128 << 20
_BYTES_PER_RECORD = 1024  # What holding a message costs besides its data, generously.
_MAX_IMAGE_DELAY = NANOSECONDS  # A recorder may get a large image after its small detections.
_MAX_SKIP = 2 * NANOSECONDS  # Seeking an image that is further ahead is faster than reading on.

_log = logging.getLogger(__name__)


class Feed(NamedTuple):
    """One camera's images: those on a topic that have a frame_id, or all if that is None."""

    topic: str
    frame_id: str | None

    def has(self, record: Record) -> bool:
        """Whether a message is one of them."""
        header = header_in(record.data) if record.topic == self.topic else None
        return header is not None and self.frame_id in (None, header[1])


class _RecentImages:
    """The images whose detections may still come, by stamp; None for a stamp that several had."""

    def __init__(self) -> None:
        self.by_stamp: OrderedDict[int, Record | None] = OrderedDict()  # The oldest first.
        self._bytes = 0

    def add(self, stamp: int, image: Record) -> None:
        repeated = stamp in self.by_stamp
        if repeated:
            if (first := self.by_stamp[stamp]) and first.data == image.data:
                return
            self._drop(stamp)
        self.by_stamp[stamp] = None if repeated else image
        self._bytes += _cost(self.by_stamp[stamp])
        while self._bytes > _MAX_HELD_BYTES and len(self.by_stamp) > 2:
            self._drop(next(iter(self.by_stamp)))

    def take(self, stamp: int) -> Record | None:
        """The image with a stamp. Older ones go, but for two: a detector may answer out of turn."""
        if stamp not in self.by_stamp:
            return None
        stamps = list(self.by_stamp)
        for older in stamps[: stamps.index(stamp)][:-2]:
            self._drop(older)
        return self.by_stamp[stamp]

    def _drop(self, stamp: int) -> None:
        self._bytes -= _cost(self.by_stamp.pop(stamp))


def _cost(record: Record | None) -> int:
    return _BYTES_PER_RECORD + (len(record.data) if record else 0)


class _Held(NamedTuple):
    """A message that waits its turn. stamps: of the images that may still come for it."""

    record: Record
    stamps: dict[str, int]


def with_images(
    records: Iterable[Record],
    feeds: Mapping[str, Feed],
    stamps_in: Callable[[Record], Mapping[str, int]],
) -> Iterator[tuple[Record, dict[str, Record]]]:
    """The same records in the same order, each with the images of its stamps, by camera.

    This reads the bag once, and holds only the messages between an image and its detections.
    """
    recent = {name: _RecentImages() for name in feeds}
    held, held_bytes = deque[_Held](), 0

    def paired(first: _Held) -> tuple[Record, dict[str, Record]]:
        taken = {name: recent[name].take(stamp) for name, stamp in first.stamps.items()}
        return first.record, {name: image for name, image in taken.items() if image}

    for record in records:
        arrived = {name: _stamp(record) for name, feed in feeds.items() if feed.has(record)}
        for name, stamp in arrived.items():
            recent[name].add(stamp, record)
        wanted = stamps_in(record).items() if feeds else ()
        held.append(_Held(record, {name: at for name, at in wanted if at and name in feeds}))
        held_bytes += _cost(record)
        while held:
            first = held[0]
            missing = [name for name, at in first.stamps.items() if at not in recent[name].by_stamp]
            for name in missing:
                if arrived.get(name, 0) > first.stamps[name]:  # It has been overtaken.
                    del first.stamps[name]
            overdue = record.time - first.record.time > _MAX_IMAGE_DELAY
            if first.stamps.keys() & missing and not (overdue or held_bytes > _MAX_HELD_BYTES):
                break
            held_bytes -= _cost(first.record)
            yield paired(held.popleft())
    yield from map(paired, held)


def _stamp(image: Record) -> int:
    return (header_in(image.data) or (0, ""))[0]


def warn_of_missing(bag: Path, feed: Feed, missing: int, wanted: int) -> None:
    """Say how many of a camera's messages with boxes found no image, if any."""
    if missing:
        frame_id = "" if feed.frame_id is None else f" and the frame_id {feed.frame_id!r}"
        _log.warning(
            "%s: for %d of %d messages with boxes, no one image on %s has their stamp%s",
            *(bag, missing, wanted, feed.topic, frame_id),
        )


def record_pixels(image: Record, message_type: str) -> Pixels:
    """The picture in an Image or CompressedImage. Raises InputError if it cannot be read."""
    return message_pixels(deserialise(image.data, message_type))


class ImagePlace(NamedTuple):
    """What finds an image in its bag again: its receive time, and its stamp and frame_id."""

    time: int
    header: tuple[int, str] | None

    @classmethod
    def of(cls, image: Record) -> ImagePlace:
        """Where a record is."""
        return cls(image.time, header_in(image.data))


class BagImages:
    """A `Recording.images` that reads from a bag; fastest in the order of the frames.

    The bag is open from the first image that is asked for until the last one in it has been read.
    """

    def __init__(self, path: Path, topic: str, places: Mapping[int, ImagePlace]) -> None:
        self._path, self._topic, self._places = path.absolute(), topic, places
        self._last = max(places)
        self._stack = ExitStack()
        weakref.finalize(self, self._stack.close)
        self._bag: Storage | None = None
        self._records: Iterator[Record] = iter(())
        self._time = 0  # Of the image that `_records` gave last.
        self._warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        return BagImages, (self._path, self._topic, self._places)

    def __call__(self, index: int) -> Pixels | None:
        if index not in self._places:
            return None
        # Whoever found the places has given the bag's warnings.
        bag = self._bag = self._bag or Storage(self._path, self._stack, warn=lambda *_: None)
        image = self._find(bag, self._places[index])
        if index == self._last:
            self._bag, self._records = None, iter(())
            self._stack.close()
        try:
            return record_pixels(image, bag.topics[self._topic].type)
        except InputError as error:
            if not self._warned:
                _log.warning("%s: %s: %s; such frames go without", self._path, self._topic, error)
            self._warned = True
            return None

    def _find(self, bag: Storage, place: ImagePlace) -> Record:
        def read_on() -> Record | None:
            return next((each for each in self._records if ImagePlace.of(each) == place), None)

        image = read_on() if 0 < place.time - self._time <= _MAX_SKIP else None
        if image is None:
            self._records = bag.records([self._topic], since=place.time)
            image = read_on()
        if image is None:
            raise InputError(f"{self._path}: has changed since it was first read")
        self._time = place.time
        return image
