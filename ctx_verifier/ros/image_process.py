"""The node's child process: it alone receives images, classifies scenes and draws the overlay."""

from __future__ import annotations

import os
import socket
import sys
import time
from dataclasses import dataclass, replace
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image

from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera
from ctx_verifier.images.overlay import draw_marks
from ctx_verifier.images.scene import SceneClassifier
from ctx_verifier.messages.cdr import NANOSECONDS
from ctx_verifier.ros.channel import Channel, Drawing, News, Orders
from ctx_verifier.ros.inlet import BEST_EFFORT, RELIABLE
from ctx_verifier.ros.pairing import Pairing
from ctx_verifier.ros.pictures import Converter, image_message, image_topics

_POLL_SECONDS = 0.01
_GRAPH_SECONDS = 0.2
_SILENCE_SECONDS = 2.0
_DEPTH = 5


@dataclass(frozen=True)
class _Source:
    """One way to subscribe to images."""

    topic: str
    message_type: Any
    reliability: Any


class ImageWorker:
    """Serves one node until it closes the channel."""

    def __init__(
        self, channel: Channel, orders: Orders, converter: Converter, scene: SceneClassifier | None
    ) -> None:
        self._channel, self._orders = channel, orders
        self._converter, self._classify = converter, scene
        self._node = rclpy.create_node(
            orders.name,
            namespace=orders.namespace,
            enable_rosout=False,
            start_parameter_services=False,
        )
        qos = QoSProfile(
            depth=_DEPTH, reliability=RELIABLE if orders.overlay_reliable else BEST_EFFORT
        )
        self._overlay = self._node.create_publisher(Image, orders.overlay_topic, qos)
        self._subscriptions: dict[_Source, Any] = {}
        self._arrived: list[tuple[_Source, bytes]] = []
        self._pairing: Pairing[Any] = Pairing()
        self._last_image = time.monotonic()
        self._camera: Camera | None = None

    def run(self) -> None:
        """Take images, and draw the verdicts that the node sends."""
        executor = SingleThreadedExecutor()
        executor.add_node(self._node)
        last_look = 0.0
        while self._channel.open:
            if time.monotonic() - last_look > _GRAPH_SECONDS:
                last_look = time.monotonic()
                self._follow_graph()
            try:
                executor.spin_once(timeout_sec=0 if self._draw_next() else _POLL_SECONDS)
                for _ in range(_DEPTH if self._arrived else 0):  # only the newest is classified
                    executor.spin_once(timeout_sec=0)
                self._read_images()
            except InputError as error:
                self._channel.send(News(problem=str(error)))
        self._node.destroy_node()

    def _follow_graph(self) -> None:
        sources = self._sources()
        if sources != list(self._subscriptions):
            for subscription in self._subscriptions.values():
                self._node.destroy_subscription(subscription)
            self._receive_drawings()
            self._pairing = Pairing()  # the images of what has queued up so far will never come
            self._subscriptions = {source: self._subscribe(source) for source in sources}
            self._last_image = time.monotonic()
        elif time.monotonic() - self._last_image > _SILENCE_SECONDS:
            problem = (
                f"no image arrives on {sources[0].topic}: its publisher is silent or missing, or "
                "its images are too big for best-effort delivery"
            )
            self._channel.send(News(problem=problem))

    def _sources(self) -> list[_Source]:
        """Raw images if there are any, else compressed ones.

        Both while neither is in sight, as a discovery server shows publishers only to subscribers.
        """
        topics = image_topics(self._orders.image_topic)
        for topic in topics:
            if publishers := self._node.get_publishers_info_by_topic(topic):
                compressed = publishers[0].topic_type.endswith("CompressedImage")
                reliable = all(p.qos_profile.reliability == RELIABLE for p in publishers)
                kind = CompressedImage if compressed else Image
                return [_Source(topic, kind, RELIABLE if reliable else BEST_EFFORT)]
        return [_Source(topic, kind, BEST_EFFORT) for topic, kind in topics.items()]

    def _subscribe(self, source: _Source) -> Any:
        return self._node.create_subscription(
            source.message_type,
            source.topic,
            lambda data: self._arrived.append((source, data)),
            QoSProfile(depth=_DEPTH, reliability=source.reliability),
            raw=True,
        )

    def _read_images(self) -> None:
        arrived, self._arrived = self._arrived, []
        image = None
        for source, data in arrived:
            self._last_image = time.monotonic()
            try:
                image = deserialize_message(data, source.message_type)
            except (RuntimeError, ValueError) as error:
                raise InputError(f"a message on {source.topic} is not an image") from error
            stamp_ns = image.header.stamp.sec * NANOSECONDS + image.header.stamp.nanosec
            self._pairing.add_image(stamp_ns, image, len(data))
        if isinstance(image, Image) and image.width and image.height:
            self._tell_size(Camera(image.width, image.height))
        if image is not None and (self._classify or self._camera is None):
            pixels = self._converter.pixels(image)
            self._tell_size(Camera(pixels.shape[1], pixels.shape[0]))
            if self._classify:
                self._channel.send(News(scene=self._classify(pixels)))

    def _tell_size(self, camera: Camera) -> None:
        if camera != self._camera:
            self._camera = camera
            self._channel.send(News(camera=camera))

    def _receive_drawings(self) -> None:
        for drawing in self._channel.receive():
            if isinstance(drawing, Drawing):
                self._pairing.add_drawing(drawing, time.monotonic())

    def _draw_next(self) -> bool:
        self._receive_drawings()
        if not (pair := self._pairing.next_pair(time.monotonic())):
            return False
        image, drawing = pair
        pixels, marks = self._converter.pixels(image), drawing.marks
        if drawing.camera:  # a preview stream may be smaller than the detector's images
            zoom = [pixels.shape[1] / drawing.camera.width, pixels.shape[0] / drawing.camera.height]
            marks = [
                replace(mark, box=[side * zoom[i % 2] for i, side in enumerate(mark.box)])
                for mark in marks
            ]
        self._overlay.publish(image_message(draw_marks(pixels, marks), image.header))
        return True


def _load_classifier(orders: Orders, converter: Converter) -> SceneClassifier | None:
    if not orders.scene_size:
        return None
    if converter.problem:
        raise InputError(converter.problem)
    classifier = SceneClassifier(orders.scene_model)
    if classifier.size != orders.scene_size:
        raise InputError(
            f"{orders.scene_model} has {classifier.size} classes, but the model was trained with a "
            f"classifier of {orders.scene_size}"
        )
    return classifier


def main() -> None:
    """Run on the channel that the node passes as standard input."""
    channel = Channel(socket.socket(fileno=sys.stdin.fileno()))
    orders = next(channel.receive(), None)
    if not isinstance(orders, Orders):
        return
    converter = Converter()
    try:
        classifier = _load_classifier(orders, converter)
    except (InputError, OSError) as error:
        channel.send(News(problem=str(error)))
        return
    channel.send(News(problem=converter.problem))
    os.nice(10)  # where cores are short, detections go first
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    ImageWorker(channel, orders, converter, classifier).run()
    rclpy.shutdown()
