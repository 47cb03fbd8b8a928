"""Records what goes into the verifier and what comes out, and tells the source when to go on."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TextIO

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray

from ctx_verifier.arrays import Pixels
from ctx_verifier.demo.drives import COMPRESSED, DETECTIONS, IMAGE, RECORDED, TYPES
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Detections, Verdict
from ctx_verifier.images.decode import MessageDecoder
from ctx_verifier.messages.codec import NANOSECONDS, stamp_of
from ctx_verifier.messages.stream import DEFAULT_CODEC
from ctx_verifier.recordings import Recording
from ctx_verifier.ros.diagnostics import SILENCE
from ctx_verifier.ros.image_link import NO_CAMERA
from ctx_verifier.ros.image_process import NO_IMAGE
from ctx_verifier.ros.subscriptions import RELIABLE

DIAGNOSTICS = "diagnostics"  # the demo moves /diagnostics into its namespace
_TOPICS = (DETECTIONS, "ctx_verifier/detections", "ctx_verifier/rejected")
_OVERLAY = "ctx_verifier/image"
_DEPTH = 30  # of each queue
_POLL_SECONDS = 0.05  # how soon a signal, or a process's end, is noticed
_REPORT_SECONDS = 3.0  # to wait for the diagnostics of the last frame
# Not every frame of a bag has an image, so an overlay is worth only a short wait, a few times.
_OVERLAY_SECONDS = 2.0
_OVERLAYS_MISSED = 3
# The node's remarks on a source that is not up yet, or that waits for a slow detector.
_EXPECTED = (NO_CAMERA, NO_IMAGE, SILENCE)
_PARAMETER = re.compile(r"\b(class_names|image_size|network_size|network_fit|score_scale)\b")

# What KITTI files hold in place of an unknown angle and 3D box.
_NO_POSE, _NO_3D_BOX = -10.0, "-1 -1 -1 -1000 -1000 -1000 -10"
_NOTHING = Detections([], [], [])


class _Receipt(NamedTuple):
    """What tells the source to go on. It is sent once the overlay has come, or when due."""

    message: bytes
    due: float


class Recorder:
    """Hands on the bytes of each frame's input, kept and rejected boxes, and each overlay.

    image_listeners: how many processes take the images; the source starts once all are in sight.
    problems: what the verifier's diagnostics have reported, each once.
    """

    def __init__(
        self,
        on_answer: Callable[[bytes, bytes, bytes], None],
        on_overlay: Callable[[Pixels, float], None],
        image_listeners: int,
    ) -> None:
        self.sent = self.answered = 0
        self.problems: list[str] = []
        self._reported = 0  # frames that the diagnostics have covered
        self._verifier_heard = False
        self._on_answer, self._on_overlay = on_answer, on_overlay
        self._decoder = MessageDecoder()
        self._node = node = rclpy.create_node("recorder")
        self._queues: list[deque[bytes]] = [deque() for _ in _TOPICS]
        for topic, queue in zip(_TOPICS, self._queues, strict=True):
            node.create_subscription(TYPES[DETECTIONS], topic, _into(queue), _DEPTH, raw=True)
        node.create_subscription(TYPES[IMAGE], _OVERLAY, self._take_overlay, _DEPTH)
        node.create_subscription(DiagnosticArray, DIAGNOSTICS, self._take_diagnostics, _DEPTH)
        self._image_listeners = image_listeners
        self._recorded: Any = None
        self._receipt: _Receipt | None = None
        self._drawn, self._missed = False, 0

    def listen(self) -> None:
        """Deal with one message, or wait a moment for one."""
        rclpy.spin_once(self._node, timeout_sec=_POLL_SECONDS)
        if self._recorded is None:
            # Until the verifier has discovered the recorder, its answers would be lost.
            if self._verifier_heard and self._count_image_listeners() >= self._image_listeners:
                self._recorded = self._node.create_publisher(TYPES[DETECTIONS], RECORDED, _DEPTH)
            return
        self.sent = self.answered + len(self._queues[0])
        if all(self._queues):
            sent, kept, rejected = (queue.popleft() for queue in self._queues)
            self._on_answer(sent, kept, rejected)
            self.answered += 1
            patience = _OVERLAY_SECONDS if self._missed < _OVERLAYS_MISSED else 0
            self._receipt = _Receipt(kept, time.monotonic() + patience)
        heard = self._recorded.get_subscription_count()
        if self._receipt and heard and (self._drawn or time.monotonic() > self._receipt.due):
            self._recorded.publish(self._receipt.message)
            self._missed = 0 if self._drawn else self._missed + 1
            self._receipt, self._drawn = None, False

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
                    problem = _with_options(pair.value)
                    if problem not in self.problems:
                        self.problems.append(problem)

    def _take_overlay(self, image: Any) -> None:
        self._drawn = True
        self._on_overlay(self._decoder.pixels(image), stamp_of(image) / NANOSECONDS)


def _into(queue: deque[bytes]) -> Callable[[bytes], None]:
    """rclpy inspects a callback's signature, which `queue.append` itself does not have."""
    return lambda data: queue.append(data)


def _with_options(problem: str) -> str:
    """The node's advice, with the demo's options in place of its parameters."""
    problem = re.sub(r"network_size to \[(\d+), (\d+)\]", r"network_size to \1x\2", problem)
    return _PARAMETER.sub(lambda name: "--" + name[0].replace("_", "-"), problem)


class Transcript:
    """Writes the input and the kept boxes in KITTI's tracking format, from frame number `first`.

    labelled: the recording that is being played, if `verdicts` will be asked for.
    """

    def __init__(self, sent: TextIO, kept: TextIO, first: int, labelled: Recording | None) -> None:
        self.boxes = self.kept = self.rejected = 0
        self._files, self._number, self._labelled = (sent, kept), first, labelled
        self._answers: list[Verdict] = []

    def add(self, *messages: bytes) -> None:
        """Take one frame's input, kept and rejected messages."""
        sent, kept, rejected = map(_boxes_in, messages)
        self.boxes += len(sent)
        self.kept += len(kept)
        self.rejected += len(rejected)
        for file, found in zip(self._files, (sent, kept), strict=True):
            file.writelines(_rows(self._number, found))
        self._number += 1
        if self._labelled and len(sent):
            self._answers.append(_verdict(sent, kept, rejected))

    def verdicts(self) -> list[Verdict]:
        """The node's verdict on each frame of the labelled recording, with its class names."""
        answers = iter(self._answers)
        verdicts = []
        for frame in self._labelled.frames if self._labelled else ():
            found = frame.detections
            answer = next(answers, None) if len(found) else _verdict(_NOTHING, _NOTHING, _NOTHING)
            if answer is None or len(answer.input) != len(found):
                raise InputError("the frames that were played are not those that the labels count")
            verdicts.append(replace(answer, input=found))
        return verdicts


def _boxes_in(data: bytes) -> Detections:
    """The detections that a file can hold: those with a score and a box."""
    try:
        message = DEFAULT_CODEC.decode(data)
    except InputError:  # the node passes such a message on, and warns of it
        return _NOTHING
    names = ["_".join(name.decode(errors="replace").split()) or "_" for name in message.class_ids]
    found = Detections(message.boxes, message.scores, names, message.poses())
    return found.select(np.isfinite(found.scores) & np.isfinite(found.boxes).all(axis=1))


def _rows(number: int, found: Detections) -> Iterator[str]:
    poses = np.full(len(found), np.nan) if found.poses is None else found.poses
    for name, pose, box, score in zip(
        found.classes, np.nan_to_num(poses, nan=_NO_POSE), found.boxes, found.scores, strict=True
    ):
        corners = " ".join(f"{corner:.2f}" for corner in box)
        yield f"{number} -1 {name} -1 -1 {pose:g} {corners} {_NO_3D_BOX} {float(score)!r}\n"


def _verdict(sent: Detections, kept: Detections, rejected: Detections) -> Verdict:
    """Both answers keep the input's order, so each input box is the next of one of them."""
    keep, scores = np.zeros(len(sent), dtype=bool), np.empty(len(sent))
    taken = 0
    for row, (box, name) in enumerate(zip(sent.boxes, sent.classes, strict=True)):
        keep[row] = (
            taken < len(kept) and name == kept.classes[taken] and (box == kept.boxes[taken]).all()
        )
        taken += int(keep[row])
    if taken != len(kept) or len(kept) + len(rejected) != len(sent):
        raise InputError("the verifier's kept and rejected boxes are not those that it was sent")
    scores[keep], scores[~keep] = kept.scores, rejected.scores
    unknown = np.full(len(sent), np.nan)  # Messages carry no probability.
    return Verdict(sent, scores, unknown, scores != sent.scores, ~keep, keep)
