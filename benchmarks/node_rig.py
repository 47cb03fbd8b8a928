"""What the node's benchmarks share: a node as a process, and a raw client that adds little time."""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import rclpy
from node_types import TYPES
from rclpy.impl.implementation_singleton import rclpy_implementation

from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.frames import Camera
from ctx_verifier.messages.layout import installed_class
from ctx_verifier.ros.main import isolate

FPS = 30
PATIENCE = 60
PICTURES = 100  # of a drive, that the camera holds in memory


def verifier_for(camera):
    size = f"image_size:=[{camera.width}, {camera.height}]"
    return ["-m", "ctx_verifier.ros", "--ros-args", "-p", size]


VERIFIER = verifier_for(Camera(1920, 1080))


def to_and_fro(number, pictures=PICTURES):
    """The picture of a frame, so that time runs on without a cut."""
    return abs((number + pictures - 1) % (2 * pictures - 2) - pictures + 1)


def stamp_ns(number, fps=FPS):
    return number * 10**9 // fps


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    parser.add_argument("--data", type=Path, default=os.environ.get("CTX_DATA", default))
    return parser


def crowd(data, sequence="0002"):
    """The detections of each frame of a MOT17 sequence."""
    path = data / "mot17" / "detections" / "yolox" / f"{sequence}.txt"
    (recording,) = read_recordings(path, options=ReadOptions(camera=Camera(1920, 1080), fps=FPS))
    return [frame.detections for frame in recording.frames]


@contextmanager
def private_node():
    """A node in a localhost-only domain, which later child processes share."""
    isolate()
    rclpy.init(args=[])
    try:
        yield rclpy.create_node("benchmark")
    finally:
        rclpy.try_shutdown()


@contextmanager
def started(arguments, namespace, stop=signal.SIGTERM):
    """A Python process, whose arguments end in a `--ros-args` section."""
    process = psutil.Popen(
        [sys.executable, *arguments, "-r", f"__ns:={namespace}", "--log-level", "error"],
        stdin=subprocess.DEVNULL,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            process.send_signal(stop)
        process.wait(PATIENCE)


class Client:
    """Publishes to, and hears from, the node in a namespace.

    It waits as `rclpy.wait_for_message` does, since an executor's own time would be measured too.
    """

    def __init__(self, node, namespace, kind="vision_msgs"):
        self.kind, self._type = kind, installed_class(TYPES[kind])
        self._node, self._topic = node, f"{namespace}/ctx_verifier/detections"
        self.publisher = node.create_publisher(self._type, f"{namespace}/detections", 1000)
        answers = node.create_subscription(self._type, self._topic, lambda _: None, 1000)
        self._answers = answers.handle
        self._wait_set = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, node.context.handle)

    def connect(self):
        deadline = time.monotonic() + PATIENCE
        while not (self.publisher.get_subscription_count() and self._answers.get_publisher_count()):
            if time.monotonic() > deadline:
                raise TimeoutError("the node did not come up")
            time.sleep(0.005)
        time.sleep(0.2)  # the other side matches a moment later

    def receive(self, seconds=PATIENCE):
        """The bytes of the next answer, or None."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._wait_set.clear_entities()
            self._wait_set.add_subscription(self._answers)
            self._wait_set.wait(int(left * 1e9))
            if taken := self._answers.take_message(self._type, True):
                return taken[0]
        return None

    def time_answer(self, data):
        """Seconds from publishing a message to holding its answer."""
        start = time.perf_counter()
        self.publisher.publish(data)
        if self.receive() is None:
            raise TimeoutError("a message was not answered")
        return time.perf_counter() - start


def megabytes(process):
    return process.memory_info().rss / 1e6
