"""The node: one thread that answers detections at once, and does all else on timers."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from os.path import expanduser
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSPolicyKind
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image

from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera, Detections, Frame
from ctx_verifier.messages.dialect import NetworkInput, class_table
from ctx_verifier.messages.stream import (
    CAMERA_INFO,
    DEFAULT_CODEC,
    LABEL_INFO,
    Answer,
    MessageVerifier,
)
from ctx_verifier.model import Model
from ctx_verifier.ros.diagnostics import Monitor
from ctx_verifier.ros.image_link import ImageLink
from ctx_verifier.ros.parameters import SPECS, Parameters, create_node
from ctx_verifier.ros.subscriptions import (
    BEST_EFFORT,
    NO_PUBLISHER_EVENTS,
    RELIABLE,
    DetectionSubscription,
    InfoSubscription,
    message_class,
)
from ctx_verifier.verifier import Verifier

_POLL_SECONDS = 0.125  # how soon a new publisher, viewer, scene result or signal is noticed
_REPORT_SECONDS = 1.0
_LATE = "overload: messages waited longer than max_delay, and passed unchanged to catch up"
_OVERRIDABLE = QoSOverridingOptions(
    (QoSPolicyKind.RELIABILITY, QoSPolicyKind.DURABILITY, QoSPolicyKind.DEPTH)
)

# A sample frame, with a duplicate and a stray box, for the checks at start-up.
_SAMPLE_BOXES = [[100, 150, 180, 210], [104, 152, 184, 214], [400, 20, 410, 28]]
_SAMPLE_SCORES = [0.9, 0.5, 0.25]


class VerifierNode:
    """Answers each message on `detections` with one on `~/detections` and one on `~/rejected`."""

    def __init__(self, argv: list[str]) -> None:
        type_name = DEFAULT_CODEC.message_type
        detections_type = message_class(type_name)
        check_layout(detections_type)
        self._node = node = create_node("ctx_verifier", argv)
        self._parameters = parameters = Parameters(node)
        self._messages = _build_verifier(parameters)
        self._stream, verifier = self._messages.stream, self._messages.verifier
        model = verifier.model
        self._max_delay = parameters["max_delay"]
        self._monitor = Monitor(node.get_logger().warning, parameters["silence_timeout"])

        qos, any_reliability = parameters.input_qos("detections")
        self._verified = self._publisher(detections_type, "~/detections", qos.depth)
        self._rejected = self._publisher(detections_type, "~/rejected", qos.depth)
        overlay = self._publisher(Image, "~/image", 2)
        self._diagnostics = node.create_publisher(
            DiagnosticArray, "/diagnostics", 10, event_callbacks=NO_PUBLISHER_EVENTS
        )
        parameters.check_unknown()  # only now, as the publishers declare their qos_overrides
        outputs = (self._verified.topic_name, self._rejected.topic_name)
        if node.resolve_topic_name("detections") in outputs:
            raise InputError("`detections` is remapped to an output: verdicts would feed back")

        self._images = ImageLink(
            node,
            overlay,
            self._monitor,
            scene_model=parameters["scene_model"],
            scene_size=model.scene_size,
            ring_bytes=parameters["image_buffer_mb"] * 10**6 * verifier.uses_appearance,
            prepare=partial(_warm_up_pixels, model),
        )
        self._camera_info = self._subscribe_info(CAMERA_INFO, "camera_info", BEST_EFFORT)
        self._info = [self._camera_info]
        if self._stream.needs_label_info and message_class(LABEL_INFO):  # since vision_msgs 4.1
            self._info.append(self._subscribe_info(LABEL_INFO, "label_info", RELIABLE))
        # Last, so that a publisher that sees this subscription finds everything ready.
        self._detections = DetectionSubscription(
            node, type_name, "detections", qos, self._answer, any_reliability=any_reliability
        )

        steady = Clock(clock_type=ClockType.STEADY_TIME)  # goes on while a simulation is paused
        node.create_timer(_POLL_SECONDS, self._poll, clock=steady)
        node.create_timer(_REPORT_SECONDS, self._report, clock=steady)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._apply_live_parameters()
        node.get_logger().info(f"verifying {', '.join(model.classes)} on {self._detections.topic}")

    def run(self, stopped: Callable[[], bool]) -> None:
        """Serve until `stopped()`."""
        while not stopped():
            self._executor.spin_once()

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
            answer = self._messages.answer(data, arrival, self._images.scene, self._images.image_at)
        self._verified.publish(answer.verified)
        # The answer is out: nothing below adds to its latency.
        self._monitor.record(answer, start - arrival, time.time() - start)
        self._monitor.counts["late"] += late
        if self._rejected.get_subscription_count():
            self._rejected.publish(self._explained(answer))
        self._images.finish(answer, self._stream.camera)
        self._catch_up()

    def _explained(self, answer: Answer) -> bytes:
        """The message for ~/rejected."""
        try:
            return answer.rejected
        except Exception as error:  # reasons are worked out only now, and must not end the node
            self._monitor.notice(f"rejected boxes lack their reasons after a fault: {error!r}")
            return answer.rejected_without_reasons

    def _catch_up(self) -> None:
        """Between frames, do the work that would otherwise delay the next answer."""
        verifier, start = self._messages.verifier, time.monotonic()
        try:
            verifier.catch_up()
        except Exception as error:  # as in a verification, a fault must not end the node
            verifier.reset()
            self._monitor.notice(f"earlier frames were forgotten after a fault: {error!r}")
        self._monitor.busy += time.monotonic() - start

    def _poll(self) -> None:
        """Follow the publishers of what describes the detections, and the image process."""
        for subscription in self._info:
            subscription.follow_publishers()
        # camera_info gets its chance to give the size, until detections come.
        may_get_info = self._camera_info.has_publisher and not self._monitor.counts["messages"]
        self._images.update(needs_size=self._stream.camera is None and not may_get_info)
        self._stream.take_image_size(self._images.camera)

    def _apply_live_parameters(self) -> None:
        self._parameters.changed = False
        for name, spec in SPECS.items():
            if spec.live:  # each is an attribute of the verifier
                setattr(self._messages.verifier, name, self._parameters[name])

    def _report(self) -> None:
        self._detections.follow_publishers()
        pixels = self._images.report()  # first, as it may add a problem
        report, camera = self._monitor.report(self._detections), self._stream.camera
        values = {
            **report.values,
            **pixels,
            "image_size": f"{camera.width}x{camera.height}" if camera else "unknown",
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

    def _subscribe_info(self, type_name: str, topic: str, reliability: Any) -> InfoSubscription:
        return InfoSubscription(
            self._node, type_name, topic, reliability, self._stream, self._monitor.notice
        )

    def _publisher(self, message_type: Any, topic: str, depth: int) -> Any:
        try:
            return self._node.create_publisher(
                message_type,
                topic,
                depth,
                qos_overriding_options=_OVERRIDABLE,
                event_callbacks=NO_PUBLISHER_EVENTS,
            )
        except Exception as error:  # rclpy has a different type for each kind of bad value
            raise InputError(f"bad qos_overrides for {topic}: {error}") from error


def check_layout(message_type: Any) -> None:
    """Refuse a vision_msgs whose Detection2DArray is not the one that the codec reads."""
    sample = Detections(_SAMPLE_BOXES, _SAMPLE_SCORES, ["car", "pedestrian", ""])
    try:
        message = deserialize_message(DEFAULT_CODEC.encode(sample, 1, "camera"), message_type)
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
    return MessageVerifier(verifier, names, network, parameters.size("image_size"))


def _warm_up(verifier: Verifier) -> None:
    """Pay for lazy imports and caches now, not in the first frames."""
    import_module("scipy.sparse.csgraph")  # QPBO's maximum flow, which only a hard frame needs
    messages = MessageVerifier(verifier, camera=verifier.model.camera)
    sample = Detections(_SAMPLE_BOXES, _SAMPLE_SCORES, verifier.model.classes[:1] * 3, np.zeros(3))
    for frame in range(3):
        messages.answer(DEFAULT_CODEC.encode(sample, frame * 10**8, ""))
    verifier.reset()


def _warm_up_pixels(model: Model) -> None:
    """The same for images. Only once there is a camera, as OpenCV takes much memory."""
    import cv2

    cv2.setNumThreads(1)
    sample = Detections(_SAMPLE_BOXES, _SAMPLE_SCORES, model.classes[:1] * 3, np.zeros(3))
    image = np.tile(np.arange(256, dtype=np.uint8)[:, None], (240, 2, 3))
    Verifier(model).verify(Frame(sample, Camera(512, 240), 0.0, image=image))
