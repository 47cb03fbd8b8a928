"""What the node has done lately, and what is wrong. Timed by the steady clock, never by stamps."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sized
from typing import TYPE_CHECKING, NamedTuple

from ctx_verifier import notices
from ctx_verifier.messages.answers import Answer

if TYPE_CHECKING:
    from ctx_verifier.ros.subscriptions import DetectionSubscription

_NOTICE_SECONDS = 3.0  # how long a problem stays in the reports
_MAX_NOTICES = 16  # in one report
_MAX_LOGGED = 256  # in the node's life
_OVERLOAD_SHARE = 0.9  # of the time spent verifying, above which the node warns
_COUNTS = ("messages", "kept", "pruned", "passed", "rejected", "faults", "late", "dropped")
_PIXELS_UNUSED = {notices.Blind: "blind", notices.ImageUnfit: "unfit"}
# What is wrong with one camera, rather than with the detector.
_OF_A_CAMERA = (
    *_PIXELS_UNUSED,
    notices.BoxesOnLeft,
    notices.BoxesOutside,
    notices.FrozenStamp,
    notices.OtherCamera,
    notices.UnmappedBoxes,
)

SILENCE = "no input on"


class Report(NamedTuple):
    """Rates and latencies since the last report, counts since the start, and current problems."""

    values: dict[str, object]
    problems: list[str]
    fault: bool


class Monitor:
    """Counts answers and keeps recent notices. Each notice is also logged, once.

    cameras: the live collection of their names. With several, a notice names its own.
    busy: the seconds of work since the last report.
    """

    def __init__(
        self, log: Callable[[str], object], silence_timeout: float, cameras: Sized
    ) -> None:
        self._cameras = cameras
        self.counts: Counter[str] = Counter()
        self._log = log
        self._silence_timeout = silence_timeout
        self._latencies: list[float] = []
        self.busy = 0.0
        self._notices: dict[str, float] = {}
        self._logged: set[str] = set()
        self._last_input = self._last_report = time.monotonic()
        self._last_fault = -_NOTICE_SECONDS
        # What may become of pixels, the most telling first, and when it last did.
        self._pixels = dict.fromkeys(("in use", *_PIXELS_UNUSED.values()), -_NOTICE_SECONDS)

    def record(self, answer: Answer, waited: float, worked: float) -> None:
        """Count a message that spent `waited` seconds in the queue and `worked` being answered."""
        self._last_input = time.monotonic()
        self._latencies.append(waited + worked)
        self.busy += worked
        counts, boxes = self.counts, answer.count_boxes()
        counts["messages"] += 1
        counts["kept"] += boxes.total - boxes.passed - boxes.pruned
        counts["pruned"] += boxes.pruned
        counts["passed"] += boxes.passed
        counts["rejected"] += boxes.rejected
        if answer.fault:
            counts["faults"] += 1
            self._last_fault = self._last_input
        for notice in answer.notices:
            self.notice(word(notice), self._camera_with(notice, answer))
            if why := _PIXELS_UNUSED.get(type(notice)):
                self._pixels[why] = self._last_input
        if answer.verdict and answer.verdict.looked.any():
            self._pixels["in use"] = self._last_input

    def use_of_pixels(self) -> str:
        """In a word, what the verifier has lately made of the images that it was given."""
        since = time.monotonic() - _NOTICE_SECONDS
        return next((state for state, at in self._pixels.items() if at > since), "checking")

    def _camera_with(self, notice: notices.Notice, answer: Answer) -> str | None:
        if len(self._cameras) < 2 or not isinstance(notice, _OF_A_CAMERA):
            return None
        return next(each.part.frame_id for each, on in answer.frames if notice in on.notices)

    def notice(self, text: str, camera: str | None = None) -> None:
        """Show a problem in the next few reports."""
        text = text if camera is None else f"camera {camera!r}: {text}"
        if text in self._notices or len(self._notices) < _MAX_NOTICES:
            self._notices[text] = time.monotonic()
        if text not in self._logged and len(self._logged) < _MAX_LOGGED:
            self._logged.add(text)
            self._log(text)

    def report(self, detections: DetectionSubscription) -> Report:
        """Sum up, and start a new period."""
        now = time.monotonic()
        period, silence = now - self._last_report, now - self._last_input
        dropped = detections.dropped - self.counts["dropped"]
        self.counts["dropped"] = detections.dropped
        if dropped:
            self.notice(
                "input messages were dropped, by a lossy link or by overload of the queue: "
                "publish reliably, or lower the rate"
            )
        if self.busy > _OVERLOAD_SHARE * period:
            self.notice("overload: verifying takes all the time there is; send fewer boxes")
        self._notices = {t: at for t, at in self._notices.items() if now - at < _NOTICE_SECONDS}
        problems = list(self._notices)
        if silence > self._silence_timeout:
            cause = detections.why_silent()
            problems.insert(0, f"{SILENCE} {detections.topic} for {silence:.0f} s: {cause}")
        times = sorted(self._latencies)
        values: dict[str, object] = {
            "input_rate_hz": f"{(len(times) + dropped) / period:.1f}",
            "output_rate_hz": f"{len(times) / period:.1f}",
            "latency_median_ms": f"{1e3 * times[len(times) // 2]:.3f}" if times else "nan",
            "latency_max_ms": f"{1e3 * times[-1]:.3f}" if times else "nan",
            "silence_s": f"{silence:.1f}",
            **{key: self.counts[key] for key in _COUNTS},
        }
        self._latencies, self.busy, self._last_report = [], 0.0, now
        return Report(values, problems, fault=now - self._last_fault < _NOTICE_SECONDS)


def word(notice: notices.Notice) -> str:
    """A notice for the log and the diagnostics, whose advice names parameters and topics."""
    return notice.worded(_advice(notice))


def _advice(notice: notices.Notice) -> str | None:
    match notice:
        case notices.ConstantScores():
            return "use a detector with real scores, or set prune and rescore to false"
        case notices.WrongScale(likely=likely):
            return f"set score_scale to {' or '.join(likely)}"
        case notices.FractionalBoxes():
            return "set network_size to [1, 1] and network_fit to stretch"
        case notices.BoxesOutside():
            return (
                "check image_size and the detector's box centres, "
                "or set network_size and network_fit"
            )
        case notices.BoxesOnLeft():
            return "if they are in network pixels, set network_size and network_fit"
        case notices.OtherCamera() | notices.MissingInput(input="camera"):
            return "check image_size"
        case notices.Blind():
            return "check that `image` is the detector's camera, and its encoding, light and focus"
        case notices.ImageUnfit():
            return "give `image` the detector's camera at full size, or check image_size"
        case notices.TooManyCameras():
            return "if all are of one camera, set one_camera; else run more nodes"
        case notices.UnmappedBoxes():
            return "set image_size, or connect camera_info"
        case notices.ClassNumbers(listed=True):
            return "check class_names"
        case notices.ClassNumbers():
            return "set class_names (coco80, coco91, voc or a list), or publish label_info"
    return None
