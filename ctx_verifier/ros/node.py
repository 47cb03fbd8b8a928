"""The node: one thread that answers detections at once, and does all else in between."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from os.path import expanduser
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import PublisherEventCallbacks  # here on every ROS
from rclpy.qos import QoSPolicyKind
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image

from ctx_verifier.errors import InputError
from ctx_verifier.frames import MAX_CAMERAS, Camera, Detections, Frame
from ctx_verifier.messages import cdr
from ctx_verifier.messages.answers import Answer, MessageVerifier
from ctx_verifier.messages.cameras import Cameras
from ctx_verifier.messages.codec import Codec
from ctx_verifier.messages.detection_types import DETECTION_TYPES, codec_for
from ctx_verifier.messages.dialect import NetworkInput, class_table
from ctx_verifier.messages.layout import installed_class
from ctx_verifier.messages.stream import CAMERA_INFO, LABEL_INFO, camera_namespace
from ctx_verifier.model import Model
from ctx_verifier.regions import cameras_are, unused_names
from ctx_verifier.ros.diagnostics import Monitor
from ctx_verifier.ros.image_link import ImageLink
from ctx_verifier.ros.inbox import Inbox
from ctx_verifier.ros.parameters import SPECS, Parameters, create_node
from ctx_verifier.ros.subscriptions import (
    BEST_EFFORT,
    RELIABLE,
    DetectionSubscription,
    InfoSubscription,
)
from ctx_verifier.verifier import Verifier

# How soon a service call is answered. Above 20 Hz, every chore so follows an answer at once.
_IDLE_SECONDS = 0.05
_POLL_SECONDS = 0.125  # how soon a new publisher, viewer, scene result or signal is noticed
_REPORT_SECONDS = 1.0
_NAMES_KNOWN_AFTER = 2 * MAX_CAMERAS  # messages
_LATE = "overload: messages waited longer than max_delay, and passed unchanged to catch up"
# By default rclpy watches each endpoint for incompatible peers, only to log them.
_NO_EVENTS = PublisherEventCallbacks(use_default_callbacks=False)
_LIVE_IN_VERIFIER = ("prune", "rescore", "max_recall_loss", "ignore_regions")
_OVERRIDABLE = QoSOverridingOptions(
    (QoSPolicyKind.RELIABILITY, QoSPolicyKind.DURABILITY, QoSPolicyKind.DEPTH)
)

# A sample frame, with a duplicate and a stray box, for the checks at start-up.
_SAMPLE_BOXES = [[100, 150, 180, 210], [104, 152, 184, 214], [400, 20, 410, 28]]
_SAMPLE_SCORES = [0.9, 0.5, 0.25]


class VerifierNode:
    """Answers each message on `detections` with one on `~/detections` and one on `~/rejected`."""

    def __init__(self, argv: list[str]) -> None:
        self._node = node = create_node("ctx_verifier", argv)
        self._parameters = parameters = Parameters(node)
        codec = _installed_codec(parameters["message_type"] or cdr.CODEC.message_type)
        self._messages = _build_verifier(parameters)
        self._stream, verifier = self._messages.stream, self._messages.verifier
        self._cameras, model = self._stream.cameras, verifier.model
        self._max_delay = parameters["max_delay"]
        warn, patience = node.get_logger().warning, parameters["silence_timeout"]
        self._monitor = Monitor(warn, patience, self._cameras.names)
        self._behind: dict[str, None] = {}  # the cameras that have yet to catch up, in turn
        self._messages_at_poll = 0
        self._inbox = Inbox(node)

        self._input_qos, self._any_reliability = parameters.input_qos("detections")
        self._advertise(codec)
        overlay = self._publisher(Image, "~/image", 2)
        self._diagnostics = node.create_publisher(
            DiagnosticArray, "/diagnostics", 10, event_callbacks=_NO_EVENTS
        )
        parameters.check_unknown()  # only now, as the publishers declare their qos_overrides
        outputs = (self._verified.topic_name, self._rejected.topic_name)
        if node.resolve_topic_name("detections") in outputs:
            raise InputError("`detections` is remapped to an output: verdicts would feed back")

        image_topics = parameters.topics("image_topics")
        self._images = ImageLink(
            node,
            overlay,
            self._monitor,
            self._cameras,
            topics=image_topics or [node.resolve_topic_name("image")],
            scene_model=parameters["scene_model"],
            scene_size=model.scene_size,
            ring_bytes=parameters["image_buffer_mb"] * 10**6 * verifier.uses_appearance,
            prepare=partial(_warm_up_pixels, model),
        )
        beside = {f"{camera_namespace(topic)}/camera_info" for topic in image_topics}
        topics = ["camera_info", *sorted(beside - {node.resolve_topic_name("camera_info")})]
        self._camera_info = [
            self._subscribe_info(CAMERA_INFO, each, BEST_EFFORT) for each in topics
        ]
        self._info = list(self._camera_info)
        if self._stream.needs_label_info:
            with suppress(InputError):  # vision_msgs has it since 4.1
                self._info.append(self._subscribe_info(LABEL_INFO, "label_info", RELIABLE))
        # Last, so that a publisher that sees this subscription finds everything ready.
        self._detections = self._subscribe()

        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._apply_live_parameters()
        node.get_logger().info(f"verifying {', '.join(model.classes)} on {self._detections.topic}")

    def run(self, stopped: Callable[[], bool]) -> None:
        """Serve until `stopped()`."""
        serve_services = partial(self._executor.spin_once, timeout_sec=0)
        periods: dict[Callable[[], None], float] = {
            serve_services: _IDLE_SECONDS / 2,
            self._poll: _POLL_SECONDS,
            self._report: _REPORT_SECONDS,
        }
        # By the steady clock, which goes on while a simulation is paused.
        due = {chore: time.monotonic() + period for chore, period in periods.items()}
        while not stopped():
            served = self._inbox.serve(0 if self._behind else _IDLE_SECONDS)
            # Cameras often send together, and their answers go before anyone's catching up.
            if self._behind and not served:
                self._catch_up(next(iter(self._behind)))
            for chore, period in periods.items():
                if (now := time.monotonic()) >= due[chore]:
                    due[chore] = max(due[chore] + period, now + period / 2)
                    chore()

    def close(self) -> None:
        """Let the last answers arrive, and release everything."""
        self._images.close()
        self._verified.wait_for_all_acked(Duration(seconds=0.2))
        self._executor.shutdown()
        self._node.destroy_node()

    def _answer(self, data: bytes, received_ns: int) -> None:
        start = time.time()
        arrival = received_ns / 1e9 or start
        late = start - arrival > self._max_delay
        if self._parameters.changed:
            self._apply_live_parameters()
        if late:
            answer = self._messages.pass_on(data, _LATE)
        else:
            answer = self._messages.answer(
                data, arrival, self._images.scene_of, self._images.image_at
            )
        self._verified.publish(answer.verified)
        # The answer is out: nothing below adds to its latency.
        self._monitor.record(answer, start - arrival, time.time() - start)
        self._monitor.counts["late"] += late
        if self._rejected.get_subscription_count():
            self._rejected.publish(self._explained(answer))
        self._between_frames(self._messages.verifier.release_images)
        self._images.finish(answer)
        self._images.draw(answer, self._messages.verifier.ignore_regions, self._overlay_frame_id)
        for reading, _ in answer.frames:
            if reading.frame.image is not None:
                self._behind[reading.part.frame_id] = None

    def _explained(self, answer: Answer) -> bytes:
        """The message for ~/rejected."""
        try:
            return answer.rejected
        except Exception as error:  # reasons are worked out only now, and must not end the node
            self._monitor.notice(f"rejected boxes lack their reasons after a fault: {error!r}")
            return answer.rejected_without_reasons

    def _catch_up(self, frame_id: str) -> None:
        """Between frames, do the work that would otherwise delay a camera's next answer."""
        del self._behind[frame_id]
        self._between_frames(partial(self._messages.verifier.catch_up, frame_id))

    def _between_frames(self, work: Callable[[], None]) -> None:
        start = time.monotonic()
        try:
            work()
        except Exception as error:  # as in a verification, a fault must not end the node
            self._messages.verifier.reset()
            self._monitor.notice(f"earlier frames were forgotten after a fault: {error!r}")
        self._monitor.busy += time.monotonic() - start

    def _poll(self) -> None:
        """Follow the publishers of what describes the detections, and the image process."""
        for subscription in self._info:
            subscription.follow_publishers()
        # camera_info gets its chance to give the size, until detections come.
        has_info = any(subscription.has_publisher for subscription in self._camera_info)
        may_get_info = has_info and not self._monitor.counts["messages"]
        lacks_size = not all(map(self._cameras.size, self._cameras.names or [""]))
        self._images.update(needs_size=lacks_size and not may_get_info)
        messages = self._monitor.counts["messages"]
        if messages == self._messages_at_poll and not self._parameters["message_type"]:
            self._follow_type()
        self._messages_at_poll = messages

    def _follow_type(self) -> None:
        """Change the input and the outputs to the publisher's type, if that is one we can read."""
        offered = [name for name in self._detections.other_types() if name in DETECTION_TYPES]
        if not offered:
            return
        try:
            codec = _installed_codec(offered[0])
        except InputError as error:
            self._monitor.notice(f"{self._detections.topic} cannot be read, as {error}")
            return
        # A topic has one type in a process, so the old must go first.
        self._detections.close()
        self._node.destroy_publisher(self._verified)
        self._node.destroy_publisher(self._rejected)
        self._advertise(codec)
        dropped, self._detections = self._detections.dropped, self._subscribe()
        self._detections.dropped = dropped
        self._node.get_logger().info(f"{self._detections.topic} carries {codec.message_type}")

    def _advertise(self, codec: Codec) -> None:
        self._messages.codec, kind = codec, installed_class(codec.message_type)
        self._verified = self._publisher(kind, "~/detections", self._input_qos.depth)
        self._rejected = self._publisher(kind, "~/rejected", self._input_qos.depth)

    def _subscribe(self) -> DetectionSubscription:
        return DetectionSubscription(
            self._inbox,
            self._messages.codec.message_type,
            "detections",
            self._input_qos,
            self._answer,
            any_reliability=self._any_reliability,
        )

    def _apply_live_parameters(self) -> None:
        self._parameters.changed = False
        for name in _LIVE_IN_VERIFIER:
            setattr(self._messages.verifier, name, self._parameters[name])
        self._overlay_frame_id: str = self._parameters["overlay_frame_id"]

    def _report(self) -> None:
        self._detections.follow_publishers()
        pixels = self._images.report()  # first, as it may add a problem
        self._check_camera_names()
        report = self._monitor.report(self._detections)
        values = {
            **report.values,
            **pixels,
            "message_type": self._messages.codec.message_type,
            "cameras": len(self._cameras.names),
            "image_size": _sizes(self._cameras),
            **{f"problem_{number}": text for number, text in enumerate(report.problems, 1)},
        }
        level = DiagnosticStatus.WARN if report.problems else DiagnosticStatus.OK
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if report.fault else level,
            name=self._node.get_fully_qualified_name().lstrip("/") + ": detections",
            hardware_id=self._detections.topic,
            message="; ".join(report.problems) or "verifying",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._diagnostics.publish(array)

    def _check_camera_names(self) -> None:
        """Report a parameter that names no camera, once all have had time to show."""
        names = self._cameras.names
        if names and self._monitor.counts["messages"] > _NAMES_KNOWN_AFTER:
            for warning in unused_names(self._messages.verifier.ignore_regions, names):
                self._monitor.notice(warning)
            if (name := self._overlay_frame_id) not in ("", *names):
                self._monitor.notice(f"overlay_frame_id is {name!r}, but {cameras_are(names)}")

    def _subscribe_info(self, type_name: str, topic: str, reliability: Any) -> InfoSubscription:
        return InfoSubscription(
            self._inbox, type_name, topic, reliability, self._stream, self._monitor.notice
        )

    def _publisher(self, message_type: Any, topic: str, depth: int) -> Any:
        try:
            return self._node.create_publisher(
                message_type,
                topic,
                depth,
                qos_overriding_options=_OVERRIDABLE,
                event_callbacks=_NO_EVENTS,
            )
        except Exception as error:  # rclpy has a different type for each kind of bad value
            raise InputError(f"bad qos_overrides for {topic}: {error}") from error


def _sizes(cameras: Cameras) -> str:
    """For the diagnostics; with several cameras, each after its frame_id."""
    sizes = {name: cameras.size(name) for name in cameras.names or [""]}
    return ", ".join(
        f"{name}: " * (len(sizes) > 1) + (f"{size.width}x{size.height}" if size else "unknown")
        for name, size in sizes.items()
    )


def _installed_codec(type_name: str) -> Codec:
    """Raises InputError if the type's package is missing, or of a version that cannot be read."""
    codec = codec_for(type_name)
    if codec is cdr.CODEC:  # the others have just been made from the installed package
        check_layout(installed_class(type_name))
    return codec


def check_layout(message_type: Any) -> None:
    """Refuse a vision_msgs whose Detection2DArray is not the one that the codec reads."""
    sample = Detections(_SAMPLE_BOXES, _SAMPLE_SCORES, ["car", "pedestrian", ""])
    try:
        message = deserialize_message(cdr.encode(sample, 1, "camera"), message_type)
        found = [
            (d.results[0].hypothesis.score, d.bbox.center.position.x, d.bbox.size_y, d.id)
            for d in message.detections
        ]
    except (AttributeError, IndexError, RuntimeError):
        found = []
    if found != [(0.9, 140, 60, ""), (0.5, 144, 62, ""), (0.25, 405, 8, "")]:
        raise InputError(
            "the installed vision_msgs has another Detection2DArray layout, as ROS 2 Foxy's and "
            "Galactic's do: install vision_msgs 4 (Humble or later)"
        )


def _build_verifier(parameters: Parameters) -> MessageVerifier:
    """Load the model and describe the detector to it."""
    # No shell expands `model:=~/my.npz`. Path.expanduser would raise on an unknown `~name`.
    path = expanduser(parameters["model"])  # noqa: PTH111
    model = Model.load(path) if path else Model.bundled()
    verifier = Verifier(
        model,
        prune=parameters["prune"],
        rescore=parameters["rescore"],
        history=parameters["history"],
        appearance=parameters["appearance"],
        max_recall_loss=parameters.declare(
            "max_recall_loss", SPECS["max_recall_loss"], float(model.budget.default)
        ),
        score_scale=parameters["score_scale"] or None,
    )
    size, fit = parameters.size("network_size"), parameters["network_fit"]
    if fit and not size:
        raise InputError("network_fit needs network_size, the [width, height] of the network")
    network = NetworkInput(size, fit) if size else None
    names = class_table(parameters["class_names"])
    _warm_up(verifier)
    verifier.holds_images = True
    cameras = Cameras(parameters.size("image_size"), parameters["one_camera"])
    return MessageVerifier(verifier, names, network, cameras)


def _warm_up(verifier: Verifier) -> None:
    """Pay for lazy imports and caches now, not in the first frames."""
    import_module("scipy.sparse.csgraph")  # QPBO's maximum flow, which only a hard frame needs
    messages = MessageVerifier(verifier, cameras=Cameras(verifier.model.camera))
    sample = Detections(_SAMPLE_BOXES, _SAMPLE_SCORES, verifier.model.classes[:1] * 3, np.zeros(3))
    for frame in range(3):
        messages.answer(cdr.encode(sample, frame * 10**8, ""))
    verifier.reset()


def _warm_up_pixels(model: Model) -> None:
    """The same for images. Only once there is a camera, as OpenCV takes much memory."""
    import cv2

    cv2.setNumThreads(1)
    sample = Detections(_SAMPLE_BOXES, _SAMPLE_SCORES, model.classes[:1] * 3, np.zeros(3))
    image = np.tile(np.arange(256, dtype=np.uint8)[:, None], (240, 2, 3))
    Verifier(model).verify(Frame(sample, Camera(512, 240), 0.0, image=image))
