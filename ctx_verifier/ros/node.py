"""The node: one thread that answers detections at once, and does all else on timers."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSPolicyKind
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from ctx_verifier.errors import InputError
from ctx_verifier.ros.diagnostics import Monitor
from ctx_verifier.ros.image_link import ImageLink
from ctx_verifier.ros.info_topics import InfoTopics
from ctx_verifier.ros.inlet import NO_PUBLISHER_EVENTS, Inlet
from ctx_verifier.ros.parameters import Parameters, create_node
from ctx_verifier.ros.startup import build_verifier, check_layout

_TEND_SECONDS = 0.125  # how soon a new publisher, viewer, scene result or signal is noticed
_REPORT_SECONDS = 1.0
_LATE = "overload: messages waited longer than max_delay, and passed unchanged to catch up"
_OVERRIDABLE = QoSOverridingOptions(
    (QoSPolicyKind.RELIABILITY, QoSPolicyKind.DURABILITY, QoSPolicyKind.DEPTH)
)


class VerifierNode:
    """Answers each message on `detections` with one on `~/detections` and one on `~/rejected`."""

    def __init__(self, argv: list[str]) -> None:
        check_layout(Detection2DArray)
        self._node = node = create_node("ctx_verifier", argv)
        self._parameters = parameters = Parameters(node)
        self._messages = build_verifier(parameters)
        self._max_delay = parameters["max_delay"]
        self._monitor = Monitor(node.get_logger().warning, parameters["silence_timeout"])
        qos, any_reliability = parameters.input_qos("detections")
        self._verified = self._publisher(Detection2DArray, "~/detections", qos.depth)
        self._rejected = self._publisher(Detection2DArray, "~/rejected", qos.depth)
        overlay = self._publisher(Image, "~/image", 2)
        self._diagnostics = node.create_publisher(
            DiagnosticArray, "/diagnostics", 10, event_callbacks=NO_PUBLISHER_EVENTS
        )
        parameters.check_unknown()
        outputs = (self._verified.topic_name, self._rejected.topic_name)
        if node.resolve_topic_name("detections") in outputs:
            raise InputError("`detections` is remapped to an output: verdicts would feed back")
        scene = self._messages.verifier.model.scene_size
        self._images = ImageLink(node, overlay, parameters["scene_model"], scene, self._monitor)
        self._info = InfoTopics(node, self._messages.reader, parameters, self._monitor)
        # Last, so that a publisher that sees this subscription finds everything ready.
        self._detections = Inlet(
            node, "detections", qos, self._answer, any_reliability=any_reliability
        )
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # goes on while a simulation is paused
        node.create_timer(_TEND_SECONDS, self._tend, clock=steady)
        node.create_timer(_REPORT_SECONDS, self._report, clock=steady)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        classes = ", ".join(self._messages.verifier.model.classes)
        node.get_logger().info(f"verifying {classes} on {self._detections.topic}")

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
        self._apply_live_parameters()
        if late:
            answer = self._messages.pass_on(data, _LATE)
        else:
            answer = self._messages.answer(data, arrival, self._images.scene)
        self._verified.publish(answer.verified)
        # The answer is out: nothing below adds to its latency.
        self._monitor.record(answer, start - arrival, time.time() - start)
        self._monitor.counts["late"] += late
        if self._rejected.get_subscription_count():
            self._rejected.publish(answer.rejected)
        self._images.draw(answer, self._messages.reader.camera)

    def _tend(self) -> None:
        self._info.follow_publishers()
        self._images.tend(self._info.needs_image_size(self._monitor.counts["messages"] > 0))
        self._info.saw_image(self._images.camera)

    def _apply_live_parameters(self) -> None:
        verifier = self._messages.verifier
        for name in ("prune", "rescore", "max_recall_loss"):
            if getattr(verifier, name) != self._parameters[name]:
                setattr(verifier, name, self._parameters[name])

    def _report(self) -> None:
        self._detections.follow_publishers()
        camera = self._messages.reader.camera
        size = f"{camera.width}x{camera.height}" if camera else "unknown"
        name = self._node.get_fully_qualified_name().lstrip("/") + ": detections"
        array = DiagnosticArray(
            status=[self._monitor.report(name, self._detections, {"image_size": size})]
        )
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._diagnostics.publish(array)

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
