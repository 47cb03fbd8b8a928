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

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image

from ctx_verifier.arrays import Floats, Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.frames import MAX_CAMERAS, Camera
from ctx_verifier.images.decode import MessageDecoder
from ctx_verifier.images.overlay import Drawing, DrawingQueue
from ctx_verifier.images.scene import SceneClassifier
from ctx_verifier.images.source import RecentImages
from ctx_verifier.messages.codec import stamp_of
from ctx_verifier.ros.image_input import DEPTH, ImageInput
from ctx_verifier.ros.image_messages import PLACEHOLDER, PackedImage, RawImage, image_message
from ctx_verifier.ros.image_ring import RingWriter
from ctx_verifier.ros.image_tally import Arrival
from ctx_verifier.ros.image_transport import return_spare_memory
from ctx_verifier.ros.subscriptions import BEST_EFFORT, RELIABLE

_MAX_ITEM_BYTES = 1 << 19  # enough for the marks of the largest frame, and its regions

_POLL_SECONDS = 0.01  # how soon a drawing is noticed
_GRAPH_SECONDS = 0.2  # how soon a new camera is
_TRIM_SECONDS = 4.0  # between returns of spare memory; each slows the next large image by 10 ms

TOO_MANY_CAMERAS = (
    f"images have over {MAX_CAMERAS} frame_ids, and those with the later ones are not used: if all "
    "are of one camera, set one_camera"
)


@dataclass(frozen=True)
class ImageRequest:
    """The image process's job. Topic names are fully resolved.

    rings: the inherited descriptor of the memory for decoded images, if the node wants them.
    """

    namespace: str
    name: str
    image_topics: list[str]
    one_camera: bool
    overlay_topic: str
    overlay_reliable: bool
    scene_model: str
    scene_size: int
    rings: int | None = None


@dataclass(frozen=True)
class ImageResult:
    """What the image process has found. `ready` comes first, if it can decode images.

    frame_id: of the images that it is about.
    number: that of their ring and their overlay; it comes with their size, and each arrival.
    """

    frame_id: str = ""
    number: int | None = None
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


class _Feed:
    """One camera's images: for the node, and for drawing on."""

    def __init__(self, number: int, rings: int | None, decoder: MessageDecoder) -> None:
        self.ring = None if rings is None else RingWriter(rings, number)
        self.images = RecentImages(decoder.pixels)
        self.drawings = DrawingQueue(self.images)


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
        reliability = RELIABLE if request.overlay_reliable else BEST_EFFORT
        qos = QoSProfile(depth=DEPTH, reliability=reliability)
        self._overlay = self._node.create_publisher(Image, request.overlay_topic, qos)
        self._inputs = [
            ImageInput(self._node, topic, self._take, self._warn) for topic in request.image_topics
        ]
        self._feeds = [_Feed(0, request.rings, decoder)]
        self._numbers: dict[str, int] = {}  # of the feeds, by frame_id
        self._sizes: dict[str, Camera] = {}
        self._latest: dict[str, RawImage | PackedImage] = {}  # of this round, to be classified
        self._watched = False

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
                if self._latest:  # only the newest are classified
                    for _ in range(DEPTH * len(self._feeds)):
                        executor.spin_once(timeout_sec=0)
                    self._classify_latest()
            except InputError as error:
                self._warn(str(error))
        self._node.destroy_node()

    def _warn(self, problem: str) -> None:
        self._channel.send(ImageResult(problem=problem))

    def _follow_graph(self) -> None:
        self._watched = self._overlay.get_subscription_count() > 0
        for each in self._inputs:
            if each.follow_publishers():
                self._receive_drawings()
                # The images of the drawings that have queued up so far will never come.
                for feed in (self._feeds[number] for number in each.cameras or [0]):
                    feed.images.messages.clear()
                    feed.drawings = DrawingQueue(feed.images)
        for feed in () if self._watched else self._feeds:
            feed.images.messages.clear()

    def _take(self, image: RawImage | PackedImage) -> int:
        """Returns the number of the image's feed."""
        stamp_ns, frame_id = stamp_of(image), image.header.frame_id
        is_evidence = frame_id != PLACEHOLDER
        if self._request.one_camera and is_evidence:
            frame_id = ""
        number = self._number_of(frame_id) if is_evidence else 0
        feed = self._feeds[number]
        if self._overlay.get_subscription_count():
            feed.images.add(stamp_ns, image, len(image.data))
            feed.drawings.image_arrived(stamp_ns)
        if self._classify:
            self._latest[frame_id] = image
        if isinstance(image, RawImage) and image.width and image.height:
            self._report_size(frame_id, Camera(image.width, image.height))
        if feed.ring or frame_id not in self._sizes:
            pixels = self._decode(frame_id, image)
            if feed.ring and is_evidence:
                unique = feed.ring.add(stamp_ns, pixels)
                arrival = Arrival(stamp_ns, time.monotonic(), unique)
                self._channel.send(ImageResult(frame_id, number, arrival=arrival))
        return number

    def _number_of(self, frame_id: str) -> int:
        if frame_id not in self._numbers:
            if (number := len(self._numbers)) == MAX_CAMERAS:
                raise InputError(TOO_MANY_CAMERAS)
            if number:
                self._feeds.append(_Feed(number, self._request.rings, self._decoder))
            self._numbers[frame_id] = number
        return self._numbers[frame_id]

    def _decode(self, frame_id: str, image: RawImage | PackedImage) -> Pixels:
        pixels = self._decoder.pixels(image)
        self._report_size(frame_id, Camera(pixels.shape[1], pixels.shape[0]))
        return pixels

    def _classify_latest(self) -> None:
        while self._latest and self._classify:
            frame_id, image = self._latest.popitem()
            scene = self._classify(self._decode(frame_id, image))
            self._channel.send(ImageResult(frame_id, scene=scene))

    def _report_size(self, frame_id: str, camera: Camera) -> None:
        if camera != self._sizes.get(frame_id):
            self._sizes[frame_id] = camera
            self._channel.send(ImageResult(frame_id, self._numbers.get(frame_id), camera=camera))

    def _receive_drawings(self) -> None:
        for item in self._channel.receive():
            match item:
                case (int(number), Drawing() as drawing):
                    self._feeds[number].drawings.add(drawing, time.monotonic())

    def _draw_next(self) -> bool:
        """Draw at most one overlay of each camera. False if none was ready."""
        self._receive_drawings()
        drawn = False
        for feed in self._feeds:
            if ready := feed.drawings.next_ready(time.monotonic()):
                frame, drawing = ready
                overlay = drawing.draw_on(feed.images.image_at(frame))
                header = feed.images.messages[frame.stamp_ns].header
                self._overlay.publish(image_message(overlay, header))
                drawn = True
        return drawn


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
