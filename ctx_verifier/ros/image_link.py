"""The node's end of the image process, which runs only while something needs images.

A thread would not do: rclpy holds the GIL while it takes or publishes an image, big messages
crowd small ones out of a DDS participant's buffers, and a broken OpenCV can crash a process.
"""

from __future__ import annotations

import select
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rclpy.qos import QoSProfile

from ctx_verifier.arrays import Floats, Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera
from ctx_verifier.images.overlay import PASSED, Drawing, Mark, marks_of
from ctx_verifier.messages.codec import Message
from ctx_verifier.messages.stream import Answer
from ctx_verifier.ros.diagnostics import Monitor
from ctx_verifier.ros.image_process import Channel, ImageRequest, ImageResult, image_topics
from ctx_verifier.ros.image_ring import RingReader
from ctx_verifier.ros.image_tally import ImageTally
from ctx_verifier.ros.image_transport import image_environment, may_use_discovery_server
from ctx_verifier.ros.subscriptions import BEST_EFFORT, RELIABLE, IdleGroup, subscribe_raw
from ctx_verifier.screening import MAX_BOXES

NO_CAMERA = "the overlay needs images"

_RESTART_SECONDS = 5.0  # after a crash
_SCENE_START_SECONDS = 60.0  # that a scene classifier may take to load
# The child imports from where the node does. It ignores Ctrl-C, and ends with the channel.
_CHILD_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from ctx_verifier.ros.image_process import main; main()"
)


class ImageLink:
    """Starts and stops the image process, sends it verdicts and keeps its latest results.

    camera: the size of the latest image.
    scene: the scene probabilities of the latest image that was classified.
    """

    def __init__(
        self,
        node: Any,
        overlay: Any,
        monitor: Monitor,
        *,
        scene_model: str,
        scene_size: int,
        ring_bytes: int,
        prepare: Callable[[], None],
    ) -> None:
        """`overlay` is the node's publisher of ~/image, which only advertises the topic.

        ring_bytes: the room for images that wait for their detections; 0 if pixels are no evidence.
        prepare: called once before the first of them, when OpenCV is known to load.
        """
        if scene_size and not scene_model:
            raise InputError("the model has a scene term: set scene_model to its ONNX classifier")
        if scene_model and not scene_size:
            raise InputError("scene_model is set, but the model has no scene term")
        self.camera: Camera | None = None
        self.scene: Floats | None = None
        self._node, self._overlay, self._monitor = node, overlay, monitor
        self._ring_bytes, self._prepare, self._prepared = ring_bytes, prepare, False
        self._ring: RingReader | None = None
        self._tally = ImageTally()
        self._asked_at, self._had_image = 0.0, False
        self._request = ImageRequest(
            node.get_namespace(),
            f"_{node.get_name()}_images",
            node.resolve_topic_name("image"),
            overlay.topic_name,
            overlay.qos_profile.reliability == RELIABLE,
            scene_model,
            scene_size,
        )
        self._channel: Channel | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._probes: list[Any] = []
        self._needs_probes = may_use_discovery_server()  # elsewhere they would only add latency
        self._watched = self._awaiting_camera = False
        self._crashed_at = -_RESTART_SECONDS
        if scene_size:
            self._check_scene_model()

    def image_at(self, stamp_ns: int) -> Pixels | None:
        """The image with this stamp, if it has come. It may be read until `finish`."""
        if not (self._ring and self._prepared):
            return None
        self._asked_at = time.monotonic()
        pixels = self._ring.borrow(stamp_ns)
        self._had_image = pixels is not None
        return pixels

    def finish(self, answer: Answer, camera: Camera | None) -> None:
        """Give an answer's image back, and have the answer drawn if anyone is looking."""
        if self._ring:
            self._ring.release()
        if self._ring_bytes and answer.message and answer.verdict and len(answer.verdict.scores):
            asked_at = self._asked_at or time.monotonic()
            self._tally.add_frame(answer.message.stamp_ns, asked_at, self._had_image)
        self._asked_at, self._had_image = 0.0, False
        if self._watched and self._channel and answer.message:
            try:
                marks = marks_of(answer.verdict) if answer.verdict else _unjudged(answer.message)
            except Exception as error:  # reasons are worked out only now, and may fail like any
                self._monitor.notice(f"the overlay could not be drawn: {error!r}")
            else:
                self._channel.send(Drawing(answer.message.stamp_ns, marks, camera))

    def report(self) -> dict[str, object]:
        """The diagnostics' values on pixels as evidence. Warns if many frames miss their image."""
        now, tally = time.monotonic(), self._tally
        if self._ring and (problem := tally.problem(now)):
            self._monitor.notice(problem)
        if not self._ring_bytes:
            state = "off"
        elif tally.had_images(now):
            state = self._monitor.use_of_pixels()
        else:
            state = "no images" if self._ring or self._prepared else "no camera"
        return {
            "appearance": state,
            "images": tally.images,
            "frames_with_image": tally.with_image,
            "frames_without_image": tally.without_image,
        }

    def update(self, needs_size: bool) -> None:
        """Collect results, and start or stop the process as it is needed."""
        self._watched = self._overlay.get_subscription_count() > 0
        if self._channel:
            for problem in self._collect(self._channel):
                self._monitor.notice(problem)
            if not self._channel.open:
                self._crashed_at, self.scene = time.monotonic(), None
                self._stop()
        if self._process and not self._channel and self._process.poll() is not None:
            self._process = None
        needed = bool(self._watched or self._request.scene_size or self._ring_bytes or needs_size)
        crashed = time.monotonic() - self._crashed_at < _RESTART_SECONDS
        if not needed:
            self._stop()
        elif crashed:
            self._monitor.notice("the image process crashed: check that cv2 imports")
        elif not self._process and self._has_images():
            self._start()
        self._awaiting_camera = needed and not self._process and not crashed
        self._probe(self._awaiting_camera and self._needs_probes)

    def close(self) -> None:
        """End the process."""
        self._stop()
        if self._process:
            try:
                self._process.wait(1)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()

    def _probe(self, wanted: bool) -> None:
        """Subscribe while waiting for a camera: a discovery server shows it only to subscribers."""
        if wanted and not self._probes:
            qos, idle = QoSProfile(depth=1, reliability=BEST_EFFORT), IdleGroup()
            self._probes = [
                subscribe_raw(self._node, kind, topic, lambda _: None, qos, callback_group=idle)
                for topic, kind in image_topics(self._request.image_topic).items()
            ]
        while self._probes and not wanted:
            self._node.destroy_subscription(self._probes.pop())

    def _has_images(self) -> bool:
        topic = self._request.image_topic
        if any(map(self._node.count_publishers, image_topics(topic))):
            return True
        if self._watched and self._awaiting_camera:
            self._monitor.notice(f"{NO_CAMERA}, but {topic} has none: remap `image`")
        return False

    def _start(self) -> Channel:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel = Channel(ours)
        self._ring = RingReader(self._ring_bytes) if self._ring_bytes else None
        ring = self._ring.descriptor if self._ring else None
        self._channel.send(replace(self._request, ring=ring))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _CHILD_PROGRAM, *sys.path],
                stdin=theirs.fileno(),
                pass_fds=[] if ring is None else [ring],
                env=image_environment(),
            )
        return self._channel

    def _stop(self) -> None:
        if self._channel:
            self._channel.socket.close()
            self._channel = None
        if self._ring:
            self._ring.close()
            self._ring = None

    def _collect(self, channel: Channel) -> list[str]:
        results = [item for item in channel.receive() if isinstance(item, ImageResult)]
        for item in results:
            if item.ready and self._ring and not self._prepared:
                self._prepare()
                self._prepared = True
            if item.arrival:
                self._tally.add_image(item.arrival)
            self.camera = item.camera or self.camera
            self.scene = self.scene if item.scene is None else item.scene
        return [item.problem for item in results if item.problem]

    def _check_scene_model(self) -> None:
        """Wait for the process's first result, so that a bad classifier stops start-up."""
        channel = self._start()
        answered, _, _ = select.select([channel.socket], [], [], _SCENE_START_SECONDS)
        problems = self._collect(channel)
        if problems or not answered or not channel.open:
            self.close()
            raise InputError(f"scene_model: {problems[0] if problems else 'it did not load'}")


def _unjudged(message: Message) -> list[Mark]:
    """The boxes as they came, which shows at a glance if they are in the wrong pixels."""
    return [Mark(box, PASSED, "not judged") for box in message.boxes[:MAX_BOXES].tolist()]
