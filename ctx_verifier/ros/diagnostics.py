"""What the node has done lately, and what is wrong. Timed by the steady clock, never by stamps."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from ctx_verifier.messages.stream import Answer
from ctx_verifier.ros.inlet import Inlet
from ctx_verifier.ros.wording import word

_NOTICE_SECONDS = 3.0
_MAX_NOTICES = 16
_MAX_LOGGED = 256
_BUSY_SHARE = 0.9
_COUNTS = ("messages", "kept", "pruned", "passed", "rejected", "faults", "late", "dropped")


class Monitor:
    """Counts answers and keeps recent notices. Each notice is also logged, once."""

    def __init__(self, log: Callable[[str], object], silence_timeout: float) -> None:
        self.counts: Counter[str] = Counter()
        self._log = log
        self._silence_timeout = silence_timeout
        self._latencies: list[float] = []
        self._busy = 0.0
        self._notices: dict[str, float] = {}
        self._logged: set[str] = set()
        self._last_input = self._last_report = time.monotonic()
        self._last_fault = -_NOTICE_SECONDS

    def record(self, answer: Answer, waited: float, worked: float) -> None:
        """Count a message that spent `waited` seconds in the queue and `worked` being answered."""
        self._last_input = time.monotonic()
        self._latencies.append(waited + worked)
        self._busy += worked
        counts, verdict = self.counts, answer.verdict
        counts["messages"] += 1
        if verdict is not None:
            boxes = len(verdict.keep)
            passed = boxes - int(np.count_nonzero(verdict.judged))
            pruned = boxes - int(np.count_nonzero(verdict.keep))
            counts["kept"] += boxes - passed - pruned
            counts["pruned"] += pruned
            counts["passed"] += passed
            counts["rejected"] += int(np.count_nonzero(verdict.rejected))
        elif answer.message is not None:
            counts["passed"] += len(answer.message.scores)
        if answer.fault:
            counts["faults"] += 1
            self._last_fault = self._last_input
        for notice in answer.notices:
            self.notice(word(notice))

    def notice(self, text: str) -> None:
        """Show a problem in the next few reports."""
        if text in self._notices or len(self._notices) < _MAX_NOTICES:
            self._notices[text] = time.monotonic()
        if text not in self._logged and len(self._logged) < _MAX_LOGGED:
            self._logged.add(text)
            self._log(text)

    def report(self, name: str, inlet: Inlet, extra: dict[str, object]) -> Any:
        """A DiagnosticStatus: rates and latencies since the last one, counts since the start."""
        now = time.monotonic()
        period, silence = now - self._last_report, now - self._last_input
        dropped, self.counts["dropped"] = inlet.dropped - self.counts["dropped"], inlet.dropped
        if dropped:
            self.notice(
                "input messages were dropped, by a lossy link or by overload of the queue: "
                "publish reliably, or lower the rate"
            )
        if self._busy > _BUSY_SHARE * period:
            self.notice("overload: verifying takes all the time there is; send fewer boxes")
        self._notices = {t: at for t, at in self._notices.items() if now - at < _NOTICE_SECONDS}
        problems = list(self._notices)
        if silence > self._silence_timeout:
            problems.insert(0, f"no input on {inlet.topic} for {silence:.0f} s: {_cause(inlet)}")
        times = sorted(self._latencies)
        values: dict[str, object] = {
            "input_rate_hz": f"{(len(times) + dropped) / period:.1f}",
            "output_rate_hz": f"{len(times) / period:.1f}",
            "latency_median_ms": f"{1e3 * times[len(times) // 2]:.3f}" if times else "nan",
            "latency_max_ms": f"{1e3 * times[-1]:.3f}" if times else "nan",
            "silence_s": f"{silence:.1f}",
            **{key: self.counts[key] for key in _COUNTS},
            **extra,
        }
        self._latencies, self._busy, self._last_report = [], 0.0, now
        level = DiagnosticStatus.WARN if problems else DiagnosticStatus.OK
        return DiagnosticStatus(
            level=DiagnosticStatus.ERROR if now - self._last_fault < _NOTICE_SECONDS else level,
            name=name,
            hardware_id=inlet.topic,
            message="; ".join(problems) or "verifying",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )


def _cause(inlet: Inlet) -> str:
    """The likely reason for silence."""
    types = {publisher.topic_type for publisher in inlet.publishers}
    if not types:
        return "it has no publisher, so remap `detections` to the detector's topic"
    if "vision_msgs/msg/Detection2DArray" not in types:
        return f"it carries {', '.join(sorted(types))}, not vision_msgs/msg/Detection2DArray"
    if not inlet.qos_matches():
        return "its publisher's QoS does not match, so check qos_overrides"
    return "its publisher is silent (some detectors skip empty frames; see silence_timeout)"
