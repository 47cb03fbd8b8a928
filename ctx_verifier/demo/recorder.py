"""Records what goes into the verifier and what comes out, and tells the source when to go on."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.serialization import deserialize_message

from ctx_verifier.arrays import Pixels
from ctx_verifier.demo import drives
from ctx_verifier.demo.drives import COMPRESSED, DETECTIONS, IMAGE, RECORDED, TYPES
from ctx_verifier.demo.nodes import LATCHED
from ctx_verifier.demo.transcript import Transcript, read_verdict
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera, Verdict
from ctx_verifier.images.decode import MessageDecoder
from ctx_verifier.images.source import FrameKey, RecentImages
from ctx_verifier.messages import cdr
from ctx_verifier.messages.codec import NANOSECONDS, stamp_of
from ctx_verifier.messages.stream import CAMERA_INFO, LABEL_INFO, DetectionStream
from ctx_verifier.regions import UNUSED
from ctx_verifier.ros.diagnostics import SILENCE
from ctx_verifier.ros.image_input import NO_IMAGE
from ctx_verifier.ros.image_messages import read_message
from ctx_verifier.ros.subscriptions import RELIABLE

DIAGNOSTICS = "diagnostics"  # the demo moves /diagnostics into its namespace
_TOPICS = (DETECTIONS, "ctx_verifier/detections", "ctx_verifier/rejected")
_DEPTH = 30  # of each queue
_POLL_SECONDS = 0.05  # how soon a signal, or a process's end, is noticed
_REPORT_SECONDS = 3.0  # to wait for the diagnostics of the last frame
# Not every frame of a bag has an image, so one is worth only a short wait, a few times.
_IMAGE_SECONDS = 2.0
_IMAGES_MISSED = 3
# The node's remarks on a source that is not up yet, or that waits for a slow detector,
# and one that the demo has made itself.
_EXPECTED = (NO_IMAGE, SILENCE, UNUSED)
_PARAMETER = re.compile(r"\b(class_names|image_size|network_size|network_fit|score_scale)\b")


class Shot(NamedTuple):
    """One frame as it was recorded. The verdict's boxes are in the pixels of `camera`."""

    verdict: Verdict
    image: Pixels | None
    camera: Camera | None
    seconds: float


class _Answered(NamedTuple):
    """A frame's input, kept and rejected messages, which wait until `due` for their image."""

    messages: list[bytes]
    stamp_ns: int
    due: float


class Recorder:
    """Writes each frame's messages to a transcript, and hands the frame on with its image.

    stream: reads the detections as the verifier does, all as one camera's.
    image_listeners: how many take the images; the source starts once all are in sight.
    problems: what the verifier's diagnostics have reported, each once.
    """

    def __init__(
        self,
        transcript: Transcript,
        on_shot: Callable[[Shot], None],
        stream: DetectionStream,
        image_topic: str,
        image_listeners: int,
    ) -> None:
        self.sent = self.answered = 0
        self.problems: list[str] = []
        self._reported = 0  # frames that the diagnostics have covered
        self._verifier_heard = False
        self._transcript, self._on_shot, self._stream = transcript, on_shot, stream
        self._images = RecentImages(MessageDecoder().pixels)
        self._node = node = rclpy.create_node("recorder")
        self._queues: list[deque[bytes]] = [deque() for _ in _TOPICS]
        for topic, queue in zip(_TOPICS, self._queues, strict=True):
            node.create_subscription(TYPES[DETECTIONS], topic, _into(queue), _DEPTH, raw=True)
        take_image = partial(self._take_image, image_topic == COMPRESSED)
        node.create_subscription(TYPES[image_topic], image_topic, take_image, _DEPTH, raw=True)
        self._follow(drives.CAMERA_INFO, CAMERA_INFO, _DEPTH)
        if stream.needs_label_info:
            self._follow(drives.LABEL_INFO, LABEL_INFO, LATCHED)
        node.create_subscription(DiagnosticArray, DIAGNOSTICS, self._take_diagnostics, _DEPTH)
        self._image_listeners = image_listeners
        self._recorded: Any = None
        self._waiting: _Answered | None = None
        self._stamps_match, self._missed = False, 0

    def listen(self) -> None:
        """Deal with one message, or wait a moment for one."""
        rclpy.spin_once(self._node, timeout_sec=_POLL_SECONDS)
        if self._recorded is None:
            # Until the verifier has discovered the recorder, its answers would be lost.
            if self._verifier_heard and self._count_image_listeners() >= self._image_listeners:
                self._recorded = self._node.create_publisher(TYPES[DETECTIONS], RECORDED, _DEPTH)
            return
        if self._waiting is None and all(self._queues):
            messages = [queue.popleft() for queue in self._queues]
            stamp_ns, patience = 0, 0.0
            with suppress(InputError):  # damaged detections name no image
                stamp_ns = cdr.decode(messages[0]).stamp_ns
                patience = _IMAGE_SECONDS if self._missed < _IMAGES_MISSED else 0
            self._waiting = _Answered(messages, stamp_ns, time.monotonic() + patience)
        frame = self._waiting
        heard = self._recorded.get_subscription_count()
        if (
            frame
            and heard
            and (FrameKey(frame.stamp_ns) in self._images or time.monotonic() > frame.due)
        ):
            self._record(frame)
            self._waiting = None
        self.sent = self.answered + len(self._queues[0])

    def _record(self, frame: _Answered) -> None:
        sent, kept, rejected = frame.messages
        cameras = self._stream.cameras
        if (image := self._image_at(frame.stamp_ns)) is not None:
            cameras.take_size("", Camera(image.shape[1], image.shape[0]), stated=False)
        verdict = read_verdict(self._stream, sent, kept, rejected)
        self._transcript.add(sent, kept)
        self._on_shot(Shot(verdict, image, cameras.size(""), frame.stamp_ns / NANOSECONDS))
        self.answered += 1
        self._recorded.publish(kept)

    def _image_at(self, stamp_ns: int) -> Pixels | None:
        """The image with that stamp or, behind a detector that does not copy stamps, the latest."""
        if FrameKey(stamp_ns) in self._images:
            self._stamps_match, self._missed = True, 0
        else:
            self._missed += 1
            if self._stamps_match or not self._images.messages:
                return None  # it was lost; on another image the boxes would mislead
            stamp_ns = next(reversed(self._images.messages))
        try:
            return self._images.image_at(FrameKey(stamp_ns))
        except InputError as error:
            self._note(str(error))
            return None

    def _take_image(self, compressed: bool, data: bytes) -> None:
        with suppress(ValueError):  # the verifier warns of a damaged one
            image = read_message(data, compressed=compressed)
            self._images.add(stamp_of(image), image, len(data))

    def _follow(self, topic: str, type_name: str, qos: Any) -> None:
        def take(data: bytes) -> None:
            self._stream.take_info(
                type_name, data, lambda it: deserialize_message(it, TYPES[topic])
            )

        self._node.create_subscription(TYPES[topic], topic, take, qos, raw=True)

    def _note(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)

    def await_diagnostics(self) -> None:
        """Listen until `problems` covers every frame that was answered."""
        deadline = time.monotonic() + _REPORT_SECONDS
        while self._reported < self.answered and time.monotonic() < deadline:
            rclpy.spin_once(self._node, timeout_sec=_POLL_SECONDS)

    def close(self) -> None:
        """Stop listening."""
        self._node.destroy_node()

    def _count_image_listeners(self) -> int:
        """Only reliable ones: the verifier subscribes best-effort until it has found the camera."""
        return sum(
            listener.qos_profile.reliability == RELIABLE
            for topic in map(self._node.resolve_topic_name, (IMAGE, COMPRESSED))
            for listener in self._node.get_subscriptions_info_by_topic(topic)
        )

    def _take_diagnostics(self, report: Any) -> None:
        self._verifier_heard = True
        for status in report.status:
            for pair in status.values:
                if pair.key == "messages":
                    self._reported = int(pair.value)
                elif pair.key.startswith("problem_") and not pair.value.startswith(_EXPECTED):
                    self._note(_with_options(pair.value))


def _into(queue: deque[bytes]) -> Callable[[bytes], None]:
    """rclpy inspects a callback's signature, which `queue.append` itself does not have."""
    return lambda data: queue.append(data)


def _with_options(problem: str) -> str:
    """The node's advice, with the demo's options in place of its parameters."""
    problem = re.sub(r"network_size to \[(\d+), (\d+)\]", r"network_size to \1x\2", problem)
    return _PARAMETER.sub(lambda name: "--" + name[0].replace("_", "-"), problem)
