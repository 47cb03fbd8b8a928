"""Publishing frames on time, and no faster than they are answered."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import rclpy
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile

from ctx_verifier.demo.executable import StoppedError
from ctx_verifier.demo.messages import CAMERA_INFO, DETECTIONS, LABEL_INFO, TYPES

_DEPTH = 30
_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 0.4
_REWIND_SECONDS = 0.1
_LONGEST_PAUSE = 2.0


class Playback:
    """A node that publishes on the topics in `listeners`, once each has that many subscribers.

    answers: a topic that gets one Detection2DArray for each frame, to keep in step with; or None.
    """

    def __init__(
        self,
        name: str,
        listeners: Mapping[str, int],
        answers: str | None,
        rate: float,
        stopped: Callable[[], bool],
    ) -> None:
        self._node = node = rclpy.create_node(name)
        self._in_step, self._rate, self._stopped = answers is not None, rate, stopped
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._publishers = {
            topic: node.create_publisher(
                TYPES[topic], topic, latched if topic == LABEL_INFO else _DEPTH
            )
            for topic in {*listeners, CAMERA_INFO, LABEL_INFO}
        }
        self._unanswered = 0
        self._started = False
        self._last_frame = math.inf
        self._last_event: tuple[float, float] | None = None
        if answers:
            node.create_subscription(TYPES[DETECTIONS], answers, self._answered, _DEPTH, raw=True)
            self._until(lambda: node.count_publishers(answers) > 0)
        needs = [(self._publishers[topic], count) for topic, count in listeners.items()]
        self._until(lambda: all(each.get_subscription_count() >= count for each, count in needs))
        self._pause_until(time.monotonic() + _SETTLE_SECONDS)  # the other side matches later

    def keep_time(self, seconds: float) -> None:
        """Wait until a recording's time has come. Time that was lost is not made up in a rush."""
        due = now = time.monotonic()
        if self._last_event:
            last_seconds, last_due = self._last_event
            due = max(last_due + max(seconds - last_seconds, 0) / self._rate, now)
        if self._in_step:  # a recorder would take a long gap for a failure
            due = max(min(due, self._last_frame + _LONGEST_PAUSE), now)
        self._last_event = (seconds, due)
        self._pause_until(due)

    def wait_for_answer(self) -> None:
        """Wait until the last frame has been dealt with."""
        self._until(lambda: self._unanswered <= 0)

    def publish(self, topic: str, message: Any, *, is_frame: bool = False) -> None:
        """Publish a message or its bytes. A frame is a message that is answered."""
        if is_frame:
            if not self._started:  # let what describes the frames arrive before the first
                self._pause_until(time.monotonic() + _SETTLE_SECONDS)
            self.wait_for_answer()
            self._unanswered = int(self._in_step)
            self._started, self._last_frame = True, time.monotonic()
        self._publishers[topic].publish(message)

    def rewind(self) -> None:
        """Pause before a recording starts again, so that a very short one does not flood."""
        self._last_event = None
        self._pause_until(time.monotonic() + _REWIND_SECONDS / self._rate)

    def finish(self) -> None:
        """Wait until everything has arrived, and its answer has had time to follow."""
        self.wait_for_answer()
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked(Duration(seconds=1))
        self._pause_until(time.monotonic() + _SETTLE_SECONDS)

    def _answered(self, _: bytes) -> None:
        self._unanswered -= 1

    def _pause_until(self, due: float) -> None:
        self._until(lambda: time.monotonic() >= due, due)

    def _until(self, condition: Callable[[], bool], due: float = math.inf) -> None:
        while not self._stopped():
            if condition():
                return
            pause = min(_POLL_SECONDS, max(due - time.monotonic(), 0))
            rclpy.spin_once(self._node, timeout_sec=pause)
        raise StoppedError
