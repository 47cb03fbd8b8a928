"""The node's child process: it alone receives and decodes images, and draws the overlay."""

from __future__ import annotations

import os
import pickle
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image

from ctx_verifier.arrays import Floats
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera
from ctx_verifier.images.decode import MessageDecoder
from ctx_verifier.images.overlay import Drawing, DrawingQueue
from ctx_verifier.images.scene import SceneClassifier
from ctx_verifier.images.source import RecentImages
from ctx_verifier.messages.codec import stamp_of
from ctx_verifier.ros.image_messages import (
    PLACEHOLDER,
    PackedImage,
    RawImage,
    image_message,
    read_message,
)
from ctx_verifier.ros.image_ring import RingWriter
from ctx_verifier.ros.image_tally import Arrival, advice_on_loss
from ctx_verifier.ros.image_transport import return_spare_memory

_MAX_ITEM_BYTES = 1 << 18  # enough for the marks of the largest frame

_POLL_SECONDS = 0.01  # how soon a drawing is noticed
_GRAPH_SECONDS = 0.2  # how soon a new camera is
_SILENCE_SECONDS = 2.0  # without an image, before the node warns
_TRIM_SECONDS = 4.0  # between returns of spare memory; each slows the next large image by 10 ms
_DEPTH = 5  # of the queues of images and overlays

NO_IMAGE = "no image arrives"


@dataclass(frozen=True)
class ImageRequest:
    """The image process's job. Topic names are fully resolved.

    ring: the inherited descriptor of the memory for decoded images, if the node wants them.
    """

    namespace: str
    name: str
    image_topic: str
    overlay_topic: str
    overlay_reliable: bool
    scene_model: str
    scene_size: int
    ring: int | None = None


@dataclass(frozen=True)
class ImageResult:
    """What the image process has found. `ready` comes first, if it can decode images."""

    ready: bool = False
    arrival: Arrival | None = None
    camera: Camera | None = None
    scene: Floats | None = None
    problem: str = ""


class Channel:
    """One end of the private socket pair between the node and the image process.

    It never blocks: what the other end has no room for is dropped.
    """

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self.open = True
        end.setblocking(False)

    def send(self, item: object) -> None:
        """Send one item, if there is room."""
        with suppress(OSError):
            self.socket.send(pickle.dumps(item))

    def receive(self) -> Iterator[object]:
        """The waiting items. Clears `open` when the other process has gone."""
        try:
            while data := self.socket.recv(_MAX_ITEM_BYTES):
                yield pickle.loads(data)
        except BlockingIOError:
            return
        except ConnectionError:
            pass
        self.open = False


@dataclass(frozen=True)
class _Source:
    """One way to subscribe to images."""

    topic: str
    message_type: Any
    reliability: Any


class ImageWorker:
    """Serves one node until it closes the channel."""

    def __init__(
        self,
        channel: Channel,
        request: ImageRequest,
        decoder: MessageDecoder,
        scene: SceneClassifier | None,
    ) -> None:
        self._channel, self._request = channel, request
        self._decoder, self._classify = decoder, scene
        self._node = rclpy.create_node(
            request.name,
            namespace=request.namespace,
            enable_rosout=False,
            start_parameter_services=False,
        )
        qos = QoSProfile(depth=_DEPTH, reliability=_reliability(request.overlay_reliable))
        self._overlay = self._node.create_publisher(Image, request.overlay_topic, qos)
        self._subscriptions: dict[_Source, Any] = {}
        self._ring = None if request.ring is None else RingWriter(request.ring)
        self._latest: RawImage | PackedImage | None = None  # of this round, to be classified
        self._watched = False
        self._images = RecentImages(decoder.pixels)
        self._drawings = DrawingQueue(self._images)
        self._last_image = time.monotonic()
        self._camera: Camera | None = None

    def run(self) -> None:
        """Take images, and draw the verdicts that the node sends."""
        executor = SingleThreadedExecutor()
        executor.add_node(self._node)
        # This thread then never interrupts a verification on its core. Unlike niceness, that does
        # not starve it beside a busy detector, and DDS's own threads stay prompt.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        graph_checked = trimmed = 0.0
        while self._channel.open:
            if time.monotonic() - trimmed > _TRIM_SECONDS:
                trimmed = time.monotonic()
                return_spare_memory()
            if time.monotonic() - graph_checked > _GRAPH_SECONDS:
                graph_checked = time.monotonic()
                self._follow_graph()
            try:
                pause = _POLL_SECONDS if self._watched else _GRAPH_SECONDS
                executor.spin_once(timeout_sec=0 if self._draw_next() else pause)
                for _ in range(_DEPTH if self._latest else 0):  # only the newest is classified
                    executor.spin_once(timeout_sec=0)
                self._classify_latest()
            except InputError as error:
                self._channel.send(ImageResult(problem=str(error)))
        self._node.destroy_node()

    def _follow_graph(self) -> None:
        self._watched = self._overlay.get_subscription_count() > 0
        if not self._watched:
            self._images.messages.clear()
        sources = self._sources()
        if sources != list(self._subscriptions):
            for subscription in self._subscriptions.values():
                self._node.destroy_subscription(subscription)
            self._receive_drawings()
            # The images of the drawings that have queued up so far will never come.
            self._images.messages.clear()
            self._drawings = DrawingQueue(self._images)
            self._subscriptions = {source: self._subscribe(source) for source in sources}
            self._last_image = time.monotonic()
        elif time.monotonic() - self._last_image > _SILENCE_SECONDS:
            problem = (
                f"{NO_IMAGE} on {sources[0].topic}: its publisher is silent or missing, or "
                f"its images are lost for their size; if so, {advice_on_loss()}"
            )
            self._channel.send(ImageResult(problem=problem))

    def _sources(self) -> list[_Source]:
        """Raw images if there are any, else compressed ones.

        Both while neither is in sight, as a discovery server shows publishers only to subscribers.
        """
        topics = image_topics(self._request.image_topic)
        for topic in topics:
            if publishers := self._node.get_publishers_info_by_topic(topic):
                compressed = publishers[0].topic_type.endswith("CompressedImage")
                reliable = all(
                    p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in publishers
                )
                kind = CompressedImage if compressed else Image
                return [_Source(topic, kind, _reliability(reliable))]
        return [
            _Source(topic, kind, ReliabilityPolicy.BEST_EFFORT) for topic, kind in topics.items()
        ]

    def _subscribe(self, source: _Source) -> Any:
        return self._node.create_subscription(
            source.message_type,
            source.topic,
            lambda data: self._receive(source, data),
            QoSProfile(depth=_DEPTH, reliability=source.reliability),
            raw=True,
        )

    def _receive(self, source: _Source, data: bytes) -> None:
        self._last_image = time.monotonic()
        try:
            self._take(read_message(data, compressed=source.message_type is CompressedImage))
        except InputError as error:
            self._channel.send(ImageResult(problem=str(error)))
        except ValueError:
            self._channel.send(ImageResult(problem=f"a message on {source.topic} is not an image"))

    def _take(self, image: RawImage | PackedImage) -> None:
        stamp_ns = stamp_of(image)
        if self._overlay.get_subscription_count():
            self._images.add(stamp_ns, image, len(image.data))
            self._drawings.image_arrived(stamp_ns)
        if self._classify:
            self._latest = image
        if isinstance(image, RawImage) and image.width and image.height:
            self._report_size(Camera(image.width, image.height))
        if self._ring or self._camera is None:
            pixels = self._decoder.pixels(image)
            self._report_size(Camera(pixels.shape[1], pixels.shape[0]))
            if self._ring and image.header.frame_id != PLACEHOLDER:
                unique = self._ring.add(stamp_ns, pixels)
                self._channel.send(ImageResult(arrival=Arrival(stamp_ns, time.monotonic(), unique)))

    def _classify_latest(self) -> None:
        image, self._latest = self._latest, None
        if image and self._classify:
            pixels = self._decoder.pixels(image)
            self._report_size(Camera(pixels.shape[1], pixels.shape[0]))
            self._channel.send(ImageResult(scene=self._classify(pixels)))

    def _report_size(self, camera: Camera) -> None:
        if camera != self._camera:
            self._camera = camera
            self._channel.send(ImageResult(camera=camera))

    def _receive_drawings(self) -> None:
        for drawing in self._channel.receive():
            if isinstance(drawing, Drawing):
                self._drawings.add(drawing, time.monotonic())

    def _draw_next(self) -> bool:
        self._receive_drawings()
        if not (ready := self._drawings.next_ready(time.monotonic())):
            return False
        frame, drawing = ready
        overlay = drawing.draw_on(self._images.image_at(frame))
        self._overlay.publish(image_message(overlay, self._images.messages[frame.stamp_ns].header))
        return True


def _reliability(reliable: bool) -> Any:
    return ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT


def _load_classifier(request: ImageRequest, decoder: MessageDecoder) -> SceneClassifier | None:
    if not request.scene_size:
        return None
    if decoder.problem:
        raise InputError(decoder.problem)
    classifier = SceneClassifier(request.scene_model)
    if classifier.size != request.scene_size:
        raise InputError(
            f"{request.scene_model} has {classifier.size} classes, but the model was trained "
            f"with a classifier of {request.scene_size}"
        )
    return classifier


def main() -> None:
    """Run on the channel that the node passes as standard input."""
    channel = Channel(socket.socket(fileno=sys.stdin.fileno()))
    request = next(channel.receive(), None)
    if not isinstance(request, ImageRequest):
        return
    decoder = MessageDecoder()
    try:
        classifier = _load_classifier(request, decoder)
    except (InputError, OSError) as error:
        channel.send(ImageResult(problem=str(error)))
        return
    channel.send(ImageResult(ready=not decoder.problem, problem=decoder.problem))
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    ImageWorker(channel, request, decoder, classifier).run()
    rclpy.shutdown()


def image_topics(topic: str) -> dict[str, Any]:
    """Where a camera's images may be, best first, and their usual type there."""
    return {topic: Image, f"{topic}/compressed": CompressedImage}
