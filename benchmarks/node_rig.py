"""What the node's benchmarks share: a node as a process, and a raw client that adds little time."""

import argparse
import os
import subprocess
import sys
import time
from collections import deque
from contextlib import contextmanager
from pathlib import Path

import psutil
import rclpy
from rclpy.executors import SingleThreadedExecutor
from vision_msgs.msg import Detection2DArray

from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.frames import Camera
from ctx_verifier.ros.isolation import isolate

VERIFIER = ["-m", "ctx_verifier.ros", "--ros-args", "-p", "image_size:=[1920, 1080]"]
FPS = 30
PATIENCE = 60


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
        node = rclpy.create_node("benchmark", start_parameter_services=False)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        yield node
    finally:
        rclpy.try_shutdown()


@contextmanager
def started(arguments, namespace):
    """A Python process, whose arguments end in a `--ros-args` section."""
    process = psutil.Popen(
        [sys.executable, *arguments, "-r", f"__ns:={namespace}", "--log-level", "error"],
        stdin=subprocess.DEVNULL,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            process.terminate()
        process.wait(PATIENCE)


class Client:
    """Publishes to, and hears from, the node in a namespace."""

    def __init__(self, node, namespace):
        self._node, self._topic = node, f"{namespace}/ctx_verifier/detections"
        self.publisher = node.create_publisher(Detection2DArray, f"{namespace}/detections", 1000)
        self._answers = deque()
        node.create_subscription(Detection2DArray, self._topic, self._hear, 1000, raw=True)

    def connect(self):
        deadline = time.monotonic() + PATIENCE
        while not (
            self.publisher.get_subscription_count() and self._node.count_publishers(self._topic)
        ):
            if time.monotonic() > deadline:
                raise TimeoutError("the node did not come up")
            time.sleep(0.005)
        time.sleep(0.2)  # the other side matches a moment later

    def receive(self, seconds=PATIENCE):
        """The bytes of the next answer, or None."""
        deadline = time.monotonic() + seconds
        while not self._answers:
            self._node.executor.spin_once(timeout_sec=max(deadline - time.monotonic(), 0))
            if time.monotonic() > deadline:
                break
        return self._answers.popleft() if self._answers else None

    def time_answer(self, data):
        """Seconds from publishing a message to holding its answer."""
        start = time.perf_counter()
        self.publisher.publish(data)
        if self.receive() is None:
            raise TimeoutError("a message was not answered")
        return self._heard_at - start

    def _hear(self, data):
        self._heard_at = time.perf_counter()
        self._answers.append(data)


def megabytes(process):
    return process.memory_info().rss / 1e6
