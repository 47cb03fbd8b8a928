"""How many frames had their image and, if many had none, the likely cause."""

from __future__ import annotations

from collections import Counter, deque
from typing import NamedTuple

from ctx_verifier.ros.image_transport import WANTED_BUFFER_BYTES, allowed_buffer_bytes

_LATE_SECONDS = 1.0  # that an image may still come, before its frame's case is closed
_WINDOW_SECONDS = 3.0  # of closed cases, on which a warning rests
_MIN_MISSES = 5  # in that window, for a warning
_MISSED_SHARE = 0.25  # likewise
_REMEMBERED = 1024  # images, and frames

_MISSING = "many frames are judged without their image"
LATE = (
    f"{_MISSING}, which comes after its detections: give `image` the topic that the detector "
    "reads, and check the load"
)
OVERWRITTEN = f"{_MISSING}, which is gone when its detections come: raise image_buffer_mb"
SHARED = f"{_MISSING}, as several images have one stamp or none: give each its capture time"
UNMATCHED = (
    f"{_MISSING}, as no image has the stamp of any detections: the detector must copy its image's "
    "stamp, and `image` must be its camera"
)
LOST = f"{_MISSING}, which never comes"
_GONE_SECONDS = 1.0  # without an image, while another source sends them


class Arrival(NamedTuple):
    """An image that was decoded at a steady-clock time. `unique`: no other had its stamp."""

    stamp_ns: int
    time: float
    unique: bool


class _Frame(NamedTuple):
    stamp_ns: int
    time: float
    had_image: bool


class ImageTally:
    """Compares the frames that were judged with the images that came, before or after them."""

    def __init__(self) -> None:
        self.images = self.with_image = self.without_image = 0
        self._first_time = 0.0  # of an image
        self._frames: deque[_Frame] = deque(maxlen=_REMEMBERED)
        self._arrivals: deque[Arrival] = deque(maxlen=_REMEMBERED)

    def add_image(self, arrival: Arrival) -> None:
        """Note an image."""
        self.images += 1
        self._first_time = self._first_time or arrival.time
        self._arrivals.append(arrival)

    def gave_way_to(self, other: ImageTally) -> bool:
        """Whether these images ended before the others began, as when a driver is restarted."""
        if not (self._arrivals and other._arrivals):
            return False
        last = self._arrivals[-1].time
        return last < other._first_time and other._arrivals[-1].time - last > _GONE_SECONDS

    def add_frame(self, stamp_ns: int, time: float, had_image: bool) -> None:
        """Note a frame that could have used an image."""
        self.with_image += had_image
        self.without_image += not had_image
        self._frames.append(_Frame(stamp_ns, time, had_image))

    def had_images(self, now: float) -> bool:
        """Whether any recent frame had its image."""
        return any(frame.had_image for frame in self._since(now - _WINDOW_SECONDS))

    def problem(self, now: float) -> str | None:
        """Why many recent frames had no image although images were flowing, if that is so."""
        if not self._arrivals:
            return None
        start = max(now - _LATE_SECONDS - _WINDOW_SECONDS, self._arrivals[0].time)
        end = min(now - _LATE_SECONDS, self._arrivals[-1].time)
        frames = [frame for frame in self._since(start) if frame.time <= end]
        missed = [frame for frame in frames if not frame.had_image]
        if len(missed) < max(_MIN_MISSES, _MISSED_SHARE * len(frames)):
            return None
        by_stamp: dict[int, list[Arrival]] = {}
        for arrival in self._arrivals:
            by_stamp.setdefault(arrival.stamp_ns, []).append(arrival)
        causes = Counter(_cause(frame, by_stamp.get(frame.stamp_ns, [])) for frame in missed)
        if causes[LOST] == len(frames):
            return UNMATCHED
        ((cause, _),) = causes.most_common(1)
        return f"{LOST}: {advice_on_loss()}" if cause == LOST else cause

    def _since(self, start: float) -> list[_Frame]:
        return [frame for frame in self._frames if frame.time >= start]


def _cause(frame: _Frame, arrivals: list[Arrival]) -> str:
    if not arrivals:
        return LOST
    # A looping bag repeats its stamps, and the nearest round is the frame's own.
    arrival = min(arrivals, key=lambda each: abs(each.time - frame.time))
    if not (arrival.unique and arrivals[-1].unique):
        return SHARED
    return LATE if arrival.time > frame.time else OVERWRITTEN


def advice_on_loss() -> str:
    """What helps when large images get lost."""
    advice = "publish images reliably, or compressed"
    if allowed_buffer_bytes() < WANTED_BUFFER_BYTES:
        return f"raise the sysctl net.core.rmem_max to {WANTED_BUFFER_BYTES}, or {advice}"
    return advice
