"""The nodes in front of the verifier: a drive's player, a camera and a detector."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

import cv2
import rclpy
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile

from ctx_verifier.demo.detectors import Detector
from ctx_verifier.demo.drives import (
    CAMERA_INFO,
    DETECTIONS,
    IMAGE,
    LABEL_INFO,
    RECORDED,
    TYPES,
    Drive,
    camera_messages,
    stamp_at,
)
from ctx_verifier.demo.footage import is_device, read_footage
from ctx_verifier.images.decode import MessageDecoder
from ctx_verifier.messages import cdr
from ctx_verifier.messages.codec import stamp_of
from ctx_verifier.ros.main import Stopped, StoppedError
from ctx_verifier.ros.subscriptions import RELIABLE

_DEPTH = 30  # of the queues of images and detections
_POLL_SECONDS = 0.05  # how soon a signal is noticed
_SETTLE_SECONDS = 0.4  # for the other side of a new connection to be ready too
_IMAGE_PROCESS_SECONDS = 3.0  # for the verifier to start taking images, if it wants them
_REWIND_SECONDS = 0.1  # between two rounds of a loop
_DETECTOR_SECONDS = 0.025  # from an image to its detections, in which the verifier decodes it
_LONGEST_PAUSE = 2.0  # seconds between frames, when keeping in step

# When recorded, the verifier's two subscriptions and the recorder take the detections.
RECORDED_LISTENERS = 3
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Pace(NamedTuple):
    """How a source plays: a factor on its speed, without end, and in step with a recorder."""

    rate: float
    loop: bool
    recorded: bool


def play_drive(drive: Drive, pace: Pace, stopped: Stopped) -> None:
    """The player: publishes a drive's images and detections."""
    if pace.recorded:
        listeners, answers = {DETECTIONS: RECORDED_LISTENERS, drive.image_topic: 1}, RECORDED
    else:
        listeners, answers = {DETECTIONS: 1, drive.image_topic: 0}, None
    playback = Playback("player", listeners, answers, pace.rate, stopped)
    playback.await_reliable_listener(drive.image_topic)
    # A recording is made to be compared, so there the rate must not cost it its images.
    lead, detected_at = _DETECTOR_SECONDS / (1 if pace.recorded else max(pace.rate, 1)), 0.0
    while True:
        for event in drive.events():
            playback.keep_time(event.seconds)
            if event.topic == DETECTIONS:
                playback.pause_until(detected_at)
            playback.publish(event.topic, event.message, is_frame=event.topic == DETECTIONS)
            if event.topic == drive.image_topic:
                detected_at = time.monotonic() + lead
        if not pace.loop:
            return playback.finish()
        playback.rewind()


def play_camera(source: str, fps: float, frames: int | None, pace: Pace, stopped: Stopped) -> None:
    """The camera: publishes images, at most `frames` of them, as fast as a detector answers."""
    live = is_device(source)
    footage = read_footage(source, fps)
    first = next(footage)  # a bad source fails now, not after the detector has loaded
    if not live:
        footage = chain([first], footage)
    # The detector takes the images; when recorded, so does the recorder, to draw on them.
    listeners, answers = ({IMAGE: 2}, RECORDED) if pace.recorded else ({IMAGE: 1}, DETECTIONS)
    playback = Playback("camera", listeners, answers, pace.rate, stopped)
    while True:
        for seconds, pixels in islice(footage, frames):
            if not live:
                playback.keep_time(seconds)
            for topic, message in camera_messages(pixels, stamp_at(seconds)).items():
                playback.publish(topic, message, is_frame=topic == IMAGE)
            playback.wait_for_answer()  # before the next image is taken, so that it is fresh
        if live or not pace.loop:
            return playback.finish()
        playback.rewind()
        footage = read_footage(source, fps)


def serve_detector(detect: Detector, listeners: int, stopped: Stopped) -> None:
    """The detector: answers each image with detections of its stamp, once it has `listeners`."""
    decoder = MessageDecoder()
    cv2.setNumThreads(-1)  # the decoder takes one core, but a network may use them all

    def answer(image: Any) -> None:
        found = detect(decoder.pixels(image))
        publisher.publish(cdr.encode(found, stamp_of(image), image.header.frame_id))

    node = rclpy.create_node("detector")
    # The camera starts when it sees the publisher, so the subscription comes first.
    node.create_subscription(TYPES[IMAGE], IMAGE, answer, 1)
    publisher = node.create_publisher(TYPES[DETECTIONS], DETECTIONS, 10)
    while not stopped() and publisher.get_subscription_count() < listeners:
        time.sleep(_POLL_SECONDS)
    while not stopped():
        rclpy.spin_once(node, timeout_sec=_POLL_SECONDS)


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
        stopped: Stopped,
    ) -> None:
        self._node = node = rclpy.create_node(name)
        self._in_step, self._rate, self._stopped = answers is not None, rate, stopped
        self._publishers = {
            topic: node.create_publisher(
                TYPES[topic], topic, LATCHED if topic == LABEL_INFO else _DEPTH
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
        self.pause_until(time.monotonic() + _SETTLE_SECONDS)  # the other side matches later

    def await_reliable_listener(self, topic: str) -> None:
        """Wait a little for one: the verifier has none until it is ready for images."""
        name, due = self._publishers[topic].topic_name, time.monotonic() + _IMAGE_PROCESS_SECONDS

        def found() -> bool:
            listeners = self._node.get_subscriptions_info_by_topic(name)
            return any(listener.qos_profile.reliability == RELIABLE for listener in listeners)

        self._until(lambda: found() or time.monotonic() > due)

    def keep_time(self, seconds: float) -> None:
        """Wait until a recording's time has come. Time that was lost is not made up in a rush."""
        due = now = time.monotonic()
        if self._last_event:
            last_seconds, last_due = self._last_event
            due = max(last_due + max(seconds - last_seconds, 0) / self._rate, now)
        if self._in_step:  # a recorder would take a long gap for a failure
            due = max(min(due, self._last_frame + _LONGEST_PAUSE), now)
        self._last_event = (seconds, due)
        self.pause_until(due)

    def wait_for_answer(self) -> None:
        """Wait until the last frame has been dealt with."""
        self._until(lambda: self._unanswered <= 0)

    def publish(self, topic: str, message: Any, *, is_frame: bool = False) -> None:
        """Publish a message or its bytes. A frame is a message that is answered."""
        if is_frame:
            if not self._started:  # let what describes the frames arrive before the first
                self.pause_until(time.monotonic() + _SETTLE_SECONDS)
            self.wait_for_answer()
            self._unanswered = int(self._in_step)
            self._started, self._last_frame = True, time.monotonic()
        self._publishers[topic].publish(message)

    def rewind(self) -> None:
        """Pause before a recording starts again, so that a very short one does not flood."""
        self._last_event = None
        self.pause_until(time.monotonic() + _REWIND_SECONDS / self._rate)

    def finish(self) -> None:
        """Wait until everything has arrived, and its answer has had time to follow."""
        self.wait_for_answer()
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked(Duration(seconds=1))
        self.pause_until(time.monotonic() + _SETTLE_SECONDS)

    def _answered(self, _: bytes) -> None:
        self._unanswered -= 1

    def pause_until(self, due: float) -> None:
        """Wait for a time of the steady clock."""
        self._until(lambda: time.monotonic() >= due, due)

    def _until(self, condition: Callable[[], bool], due: float = math.inf) -> None:
        while not self._stopped():
            if condition():
                return
            pause = min(_POLL_SECONDS, max(due - time.monotonic(), 0))
            rclpy.spin_once(self._node, timeout_sec=pause)
        raise StoppedError
