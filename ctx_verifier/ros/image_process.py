"""The node's child process: it alone receives images, classifies scenes and draws the overlay."""

from __future__ import annotations

import os
import socket
import sys
import time
from dataclasses import replace
from typing import Any

import rclpy
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image

from ctx_verifier.context.scene import SceneClassifier
from ctx_verifier.errors import InputError
from ctx_verifier.formats.cdr import NANOSECONDS
from ctx_verifier.formats.overlay import draw_marks
from ctx_verifier.frames import Camera
from ctx_verifier.ros.channel import Channel, Drawing, News, Orders
from ctx_verifier.ros.inlet import BEST_EFFORT, RELIABLE, Inlet, Waiter
from ctx_verifier.ros.pairing import Pairing
from ctx_verifier.ros.pictures import Converter, image_message

_POLL_SECONDS = 0.01
_GRAPH_SECONDS = 0.2
_SILENCE_SECONDS = 2.0
_DEPTH = 5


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
        self._inlet: Inlet | None = None
        self._pairing: Pairing[Any] = Pairing()
        self._last_image = time.monotonic()
        self._camera: Camera | None = None

    def run(self) -> None:
        """Take images, and draw the verdicts that the node sends."""
        waiter = Waiter(self._node)
        last_look = 0.0
        while self._channel.open:
            if time.monotonic() - last_look > _GRAPH_SECONDS:
                last_look = time.monotonic()
                self._follow_graph()
            try:
                drew = self._draw_next()
                if self._inlet is None:
                    time.sleep(_POLL_SECONDS)
                elif waiter.wait([self._inlet], 0 if drew else _POLL_SECONDS):
                    self._take_images(self._inlet)
            except InputError as error:
                self._channel.send(News(problem=str(error)))
        self._node.destroy_node()

    def _follow_graph(self) -> None:
        """Listen to raw images if there are any, else to compressed ones."""
        topic = self._orders.image_topic
        if self._inlet and time.monotonic() - self._last_image > _SILENCE_SECONDS:
            problem = (
                f"no image arrives on {self._inlet.topic}: its publisher is silent, or its images "
                "are too big for best-effort delivery"
            )
            self._channel.send(News(problem=problem))
        for name in (topic, f"{topic}/compressed"):
            if publishers := self._node.get_publishers_info_by_topic(name):
                break
        else:
            return
        kind = CompressedImage if publishers[0].topic_type.endswith("CompressedImage") else Image
        if self._inlet and (self._inlet.topic, self._inlet.message_type) == (name, kind):
            self._inlet.follow_publishers()
            return
        if self._inlet:
            self._inlet.close()
        self._receive_drawings()
        self._pairing = Pairing()  # the images of what has queued up so far will never come
        reliable = any(p.qos_profile.reliability == RELIABLE for p in publishers)
        qos = QoSProfile(depth=_DEPTH, reliability=RELIABLE if reliable else BEST_EFFORT)
        self._inlet, self._last_image = Inlet(self._node, kind, name, qos), time.monotonic()

    def _take_images(self, inlet: Inlet) -> None:
        image = None
        for _ in range(_DEPTH):
            if not (taken := inlet.take()):
                break
            self._last_image = time.monotonic()
            try:
                image = deserialize_message(taken[0], inlet.message_type)
            except (RuntimeError, ValueError) as error:
                raise InputError(f"a message on {inlet.topic} is not an image") from error
            stamp_ns = image.header.stamp.sec * NANOSECONDS + image.header.stamp.nanosec
            self._pairing.add_image(stamp_ns, image, len(taken[0]))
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
