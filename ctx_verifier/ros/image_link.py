"""The node's end of the image process, which runs only while something needs images.

A thread would not do: rclpy holds the GIL while it takes or publishes an image, big messages
crowd small ones out of a DDS participant's buffers, and a broken OpenCV can crash a process.
"""

from __future__ import annotations

import os
import select
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from rclpy.qos import QoSProfile

from ctx_verifier.arrays import Floats, Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.images.overlay import PASSED, Drawing, Mark, marks_of
from ctx_verifier.messages.answers import Answer
from ctx_verifier.messages.cameras import Cameras, Part
from ctx_verifier.regions import Region
from ctx_verifier.ros.diagnostics import Monitor
from ctx_verifier.ros.image_input import transports
from ctx_verifier.ros.image_process import Channel, ImageRequest, ImageResult
from ctx_verifier.ros.image_ring import RingReader, create_rings
from ctx_verifier.ros.image_tally import ImageTally
from ctx_verifier.ros.image_transport import image_environment, may_use_discovery_server
from ctx_verifier.ros.inbox import subscribe_idly
from ctx_verifier.ros.subscriptions import BEST_EFFORT, RELIABLE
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

    It tells `cameras` the sizes of the images. Images are known by their own frame_id, their
    *source*, which `cameras` pairs with that of the detections.
    """

    def __init__(
        self,
        node: Any,
        overlay: Any,
        monitor: Monitor,
        cameras: Cameras,
        *,
        topics: list[str],
        scene_model: str,
        scene_size: int,
        ring_bytes: int,
        prepare: Callable[[], None],
    ) -> None:
        """`overlay` is the node's publisher of ~/image, which only advertises the topic.

        ring_bytes: the room in which a camera's images wait; 0 if pixels are no evidence.
        prepare: called once before the first of them, when OpenCV is known to load.
        """
        if scene_size and not scene_model:
            raise InputError("the model has a scene term: set scene_model to its ONNX classifier")
        if scene_model and not scene_size:
            raise InputError("scene_model is set, but the model has no scene term")
        self._node, self._overlay, self._monitor, self._cameras = node, overlay, monitor, cameras
        self._ring_bytes, self._prepare, self._prepared = ring_bytes, prepare, False
        self._rings_file: int | None = None
        # By source. The tally of None has the frames that have none.
        self._numbers: dict[str, int] = {}
        self._sources: list[str] = []  # without those that a later one has replaced
        self._rings: dict[str, RingReader] = {}
        self._scenes: dict[str, Floats] = {}
        self._tallies: dict[str | None, ImageTally] = defaultdict(ImageTally)
        self._asked_at = 0.0
        self._request = ImageRequest(
            node.get_namespace(),
            f"_{node.get_name()}_images",
            topics,
            cameras.one_camera,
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

    def image_at(self, frame_id: str, stamp_ns: int) -> Pixels | None:
        """A camera's image with this stamp, if it has come. It may be read until `finish`."""
        if self._rings_file is None or not self._prepared:
            return None
        self._asked_at = time.monotonic()
        source = self._source(frame_id)
        return None if source is None else self._rings[source].borrow(stamp_ns)

    def scene_of(self, frame_id: str) -> Floats | None:
        """The scene probabilities of a camera's latest image that was classified."""
        source = self._cameras.source(frame_id, self._scenes) if self._scenes else None
        return None if source is None else self._scenes[source]

    def finish(self, answer: Answer) -> None:
        """Give an answer's images back, and count them."""
        for ring in self._rings.values():
            ring.release()
        asked_at, self._asked_at = self._asked_at or time.monotonic(), 0.0
        for reading, verdict in answer.frames if self._ring_bytes else ():
            if reading.usable and len(verdict.scores):
                tally = self._tallies[self._cameras.source(reading.part.frame_id, self._sources)]
                tally.add_frame(reading.part.stamp_ns, asked_at, reading.frame.image is not None)

    def draw(self, answer: Answer, regions: Sequence[Region], only: str) -> None:
        """Have an answer drawn if anyone is looking. only: the camera to draw; empty for all."""
        if not (self._watched and self._channel):
            return
        try:
            marked = list(self._marks(answer, only))
        except Exception as error:  # reasons are worked out only now, and may fail like any
            self._monitor.notice(f"the overlay could not be drawn: {error!r}")
            return
        for (frame_id, stamp_ns, _), marks in marked:
            source = self._source(frame_id)
            # Until an image has come, or if all are placeholders, a lone camera has the first feed.
            if source is None and (self._numbers or len(self._cameras.names) > 1):
                continue
            own = [region for region in regions if region.applies_to(frame_id)]
            drawing = Drawing(stamp_ns, marks, self._cameras.size(frame_id), own)
            self._channel.send((0 if source is None else self._numbers[source], drawing))

    def report(self) -> dict[str, object]:
        """The diagnostics' values on pixels as evidence. Warns if many frames miss their image."""
        now, tallies = time.monotonic(), self._tallies.values()
        for source, tally in self._tallies.items() if self._rings else ():
            if problem := tally.problem(now):
                self._monitor.notice(problem, source if len(self._numbers) > 1 else None)
        self._warn_of_unpaired()
        if not self._ring_bytes:
            state = "off"
        elif any(tally.had_images(now) for tally in tallies):
            state = self._monitor.use_of_pixels()
        else:
            state = "no images" if self._channel or self._prepared else "no camera"
        return {
            "appearance": state,
            "images": sum(tally.images for tally in tallies),
            "frames_with_image": sum(tally.with_image for tally in tallies),
            "frames_without_image": sum(tally.without_image for tally in tallies),
        }

    def update(self, needs_size: bool) -> None:
        """Collect results, and start or stop the process as it is needed."""
        self._watched = self._overlay.get_subscription_count() > 0
        if self._channel:
            for problem in self._collect(self._channel):
                self._monitor.notice(problem)
            if not self._channel.open:
                self._crashed_at = time.monotonic()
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

    def _source(self, frame_id: str) -> str | None:
        """The frame_id of a camera's images. Its first may have come since the last update."""
        source = self._cameras.source(frame_id, self._sources)
        if source is None and self._channel:
            for problem in self._collect(self._channel):
                self._monitor.notice(problem)
            return self._cameras.source(frame_id, self._sources)
        return source

    def _marks(self, answer: Answer, only: str) -> Iterator[tuple[Part, list[Mark]]]:
        for reading, verdict in answer.frames:
            if only in ("", reading.part.frame_id):
                yield reading.part, marks_of(verdict)
        if answer.message and not answer.frames:
            for part in self._cameras.parts(answer.message):
                if only in ("", part.frame_id):
                    boxes = answer.message.boxes[slice(None) if part.rows is None else part.rows]
                    yield (
                        part,
                        [Mark(box, PASSED, "not judged") for box in boxes[:MAX_BOXES].tolist()],
                    )

    def _warn_of_unpaired(self) -> None:
        cameras = self._cameras
        lacking = [name for name in cameras.names if cameras.source(name, self._sources) is None]
        spare = [source for source in self._sources if source not in cameras.known]
        if lacking and spare:
            self._monitor.notice(
                f"no image has the frame_id {lacking[0]!r} of some detections, though there are "
                f"images of {spare[0]!r}: give a camera's images and detections one frame_id, or "
                "if there is only one camera, set one_camera"
            )

    def _probe(self, wanted: bool) -> None:
        """Subscribe while waiting for a camera: a discovery server shows it only to subscribers."""
        if wanted and not self._probes:
            qos = QoSProfile(depth=1, reliability=BEST_EFFORT)
            self._probes = [
                subscribe_idly(self._node, kind, topic, qos)
                for topic, kind in self._transports().items()
            ]
        while self._probes and not wanted:
            self._node.destroy_subscription(self._probes.pop())

    def _transports(self) -> dict[str, Any]:
        topics = self._request.image_topics
        return {name: kind for topic in topics for name, kind in transports(topic).items()}

    def _has_images(self) -> bool:
        if any(map(self._node.count_publishers, self._transports())):
            return True
        if self._watched and self._awaiting_camera:
            topic = self._request.image_topics[0]
            self._monitor.notice(f"{NO_CAMERA}, but {topic} has none: remap `image`")
        return False

    def _start(self) -> Channel:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel = Channel(ours)
        self._rings_file = rings = create_rings(self._ring_bytes) if self._ring_bytes else None
        self._channel.send(replace(self._request, rings=rings))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _CHILD_PROGRAM, *sys.path],
                stdin=theirs.fileno(),
                pass_fds=[] if rings is None else [rings],
                env=image_environment(),
            )
        return self._channel

    def _stop(self) -> None:
        if self._channel:
            self._channel.socket.close()
            self._channel = None
        if self._rings_file is not None:
            os.close(self._rings_file)  # the memory goes once no image refers to it
        self._rings_file, self._rings, self._numbers, self._scenes = None, {}, {}, {}
        self._sources = []

    def _collect(self, channel: Channel) -> list[str]:
        results = [item for item in channel.receive() if isinstance(item, ImageResult)]
        for item in results:
            source = item.frame_id
            if item.ready and self._ring_bytes and not self._prepared:
                self._prepare()
                self._prepared = True
            if item.number is not None and source not in self._numbers:
                self._numbers[source] = item.number
                if self._rings_file is not None:
                    self._rings[source] = RingReader(self._rings_file, item.number)
            if item.arrival:
                self._tallies[source].add_image(item.arrival)
            if item.scene is not None:
                self._scenes[source] = item.scene
            self._cameras.take_size(source, item.camera, stated=False)
        if results:
            self._sources = [source for source in self._numbers if not self._was_replaced(source)]
        return [item.problem for item in results if item.problem]

    def _was_replaced(self, source: str) -> bool:
        others = (self._tallies[other] for other in self._numbers)
        gave_way_to = self._tallies[source].gave_way_to
        return source not in self._cameras.names and any(map(gave_way_to, others))

    def _check_scene_model(self) -> None:
        """Wait for the process's first result, so that a bad classifier stops start-up."""
        channel = self._start()
        answered, _, _ = select.select([channel.socket], [], [], _SCENE_START_SECONDS)
        problems = self._collect(channel)
        if problems or not answered or not channel.open:
            self.close()
            raise InputError(f"scene_model: {problems[0] if problems else 'it did not load'}")
