"""The overlay and the image process, over real DDS."""

import array
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from importlib.metadata import version

import numpy as np
import pytest

from support.needs import lacking, need, need_ros

need_ros()
need("cv2", "psutil")

import cv2
import psutil
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from ctx_verifier import Camera, InputError, Verifier
from ctx_verifier.images.decode import MessageDecoder
from ctx_verifier.messages.answers import MessageVerifier
from ctx_verifier.messages.cameras import Cameras
from ctx_verifier.ros.image_messages import image_message
from support.dds import BEST_EFFORT, PATIENCE, node_command, parse, running_node
from support.streams import BUDGET, assert_answers, drive, verdicts, wire
from support.verdicts import draw_verdict

CAMERA = Camera(1242, 375)
SETTINGS = {"max_recall_loss": BUDGET, "image_size": [1242, 375], "max_delay": 3600}


def grey(level, height=375, width=1242):
    return np.full((height, width, 3), level, np.uint8)


def header_of(frame):
    return parse(wire(frame)).header


def watch(node):
    """Subscribe to the overlay, and give the list that it arrives in."""
    subscription = node.peer.listen(Image, f"{node.name}/image")
    return subscription, node.peer.heard[subscription.topic]


def children(node):
    return psutil.Process(node.process.pid).children()


def test_the_overlay_is_drawn_only_while_watched_and_never_holds_up_detections(dds):
    with running_node(dds, appearance=False, **SETTINGS) as node:
        camera = node.peer.node.create_publisher(Image, f"{node.namespace}/image", 5)
        node.status()
        assert camera.get_subscription_count() == 0 and not children(node)

        subscription, overlays = watch(node)
        node.peer.until(lambda: camera.get_subscription_count())
        node.peer.until(lambda: subscription.get_publisher_count() == 2)
        node.peer.spin(0.3)
        frames, expected = drive()[:8], verdicts(drive(), CAMERA)
        messages = MessageVerifier(Verifier(max_recall_loss=BUDGET), cameras=Cameras(CAMERA))
        drawn = [messages.answer(wire(frame)).verdict for frame in frames]
        for number, frame in enumerate(frames):
            camera.publish(image_message(grey(number), header_of(frame)))
            camera.publish(image_message(grey(99), header_of(drive()[20 + number])))
            node.peer.spin(0.1)
            node.ask(wire(frame))
        node.peer.until(lambda: overlays)
        for overlay in overlays:
            number = overlay.header.stamp.nanosec // 10**8
            if overlay.header.stamp.sec == 0:
                pixels = np.array(overlay.data, np.uint8).reshape(375, 1242, 3)
                assert np.array_equal(pixels, draw_verdict(grey(number), drawn[number]))
        assert any(overlay.header.stamp.sec == 0 for overlay in overlays)

        (child,) = children(node)
        child.suspend()
        try:  # enough to fill the channel to a process that no longer reads it
            node.ask(*map(wire, drive()[8:]))
            node.ask(*map(wire, drive() * 10))
        finally:
            child.send_signal(signal.SIGKILL)
        assert_answers(node.verified[:40], expected)
        node.says("image process crashed")
        node.peer.node.destroy_subscription(subscription)
        node.peer.until(lambda: not children(node))


def test_compressed_images_with_other_stamps_give_the_size_and_an_overlay(dds):
    with running_node(dds, appearance=False) as node:
        topic = f"{node.namespace}/image/compressed"
        camera = node.peer.publisher(CompressedImage, topic, BEST_EFFORT)
        jpeg = array.array("B", cv2.imencode(".jpg", grey(128, 360, 1280))[1].tobytes())
        image = CompressedImage(format="jpeg", data=jpeg)
        image.header.stamp.sec = 77
        node.status(lambda _, v: v["image_size"] == "1280x360", lambda: camera.publish(image))
        node.peer.until(lambda: not children(node))

        def play():
            camera.publish(image)
            node.ask(wire(drive()[0]))

        overlay = node.peer.until(watch(node)[1].copy, play)[0]
        assert (overlay.width, overlay.header) == (1280, image.header)
        assert set(overlay.data) != {128}

        image.data = jpeg[:20]
        node.says("'jpeg' cannot be read", play)
        (child,) = children(node)
    assert not child.is_running()


# Publishes images until diagnostics show their size. It has a process of its own, as Fast DDS
# remembers a discovery server for every later node of a process.
CAMERA_UNTIL_SEEN = """
import sys, cv2, numpy, rclpy
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CompressedImage, Image
pixels = numpy.zeros((36, 128), numpy.uint8)
image = Image(height=36, width=128, step=128, encoding="mono8", data=pixels.tobytes())
if sys.argv[1].endswith("compressed"):
    image = CompressedImage(format="png", data=cv2.imencode(".png", pixels)[1].tobytes())
rclpy.init()
node, reports = rclpy.create_node("camera"), []
camera = node.create_publisher(type(image), sys.argv[1], 5)
node.create_subscription(DiagnosticArray, "/diagnostics", lambda m: reports.append(m), 5)
while "128x36" not in str(reports):
    camera.publish(image)
    rclpy.spin_once(node, timeout_sec=0.1)
"""


@pytest.mark.parametrize("topic", ["image", "image/compressed"])
def test_images_arrive_through_a_discovery_server(dds, topic):
    path = os.pathsep.join([f"{sys.prefix}/bin", os.environ["PATH"]])
    server = shutil.which("fast-discovery-server", path=path) or lacking("fast-discovery-server")
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    env = os.environ | {"ROS_DISCOVERY_SERVER": f"127.0.0.1:{port}"}
    # Fast DDS 3, from Kilted on, takes the number of a command where 2 took a server id.
    role = ["42"] if int(version("rclpy").split(".")[0]) >= 9 else ["-i", "0"]
    with ExitStack() as stack:
        for command in ([server, *role, "-l", "127.0.0.1", "-p", port], node_command()):
            stack.callback(stack.enter_context(subprocess.Popen(command, env=env)).terminate)
        camera = [sys.executable, "-c", CAMERA_UNTIL_SEEN, topic]
        assert subprocess.run(camera, env=env, timeout=PATIENCE).returncode == 0


def test_a_broken_opencv_costs_only_the_overlay(dds, tmp_path):
    (tmp_path / "cv2.py").write_text("raise AttributeError('_ARRAY_API not found')")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with running_node(dds, env={"PYTHONPATH": path}, **SETTINGS) as node:
        watch(node)
        node.says("the overlay needs images")
        node.peer.publisher(Image, f"{node.namespace}/image")
        assert_answers(node.ask(*map(wire, drive()))[0], verdicts(drive(), CAMERA))
        assert "OpenCV does not load" in node.peer.until(
            lambda: "OpenCV" in node.log() and node.log()
        )


@pytest.mark.parametrize(
    ("encoding", "row", "bgr"),
    [
        ("bgr8", [1, 2, 3] * 2, [1, 2, 3]),
        ("rgb8", [1, 2, 3] * 2 + [0, 0], [3, 2, 1]),
        ("mono8", [7, 7, 0, 0], [7, 7, 7]),
        ("8UC1", [7, 7], [7, 7, 7]),
        ("8UC3", [1, 2, 3] * 2, [1, 2, 3]),
        ("8UC4", [1, 2, 3, 4] * 2, [1, 2, 3]),
    ],
)
def test_encodings_and_padded_rows_are_read(encoding, row, bgr):
    image = Image(height=3, width=2, encoding=encoding, step=len(row), data=row * 3)
    assert MessageDecoder().pixels(image).tolist() == [[bgr] * 2] * 3


@pytest.mark.parametrize("encoding", ["nv12", "no such encoding", "bgr8"])
def test_an_unreadable_image_is_named(encoding):
    image = Image(header=Header(), height=4, width=4, encoding=encoding, step=4, data=[0] * 5)
    with pytest.raises(InputError, match=encoding):
        MessageDecoder().pixels(image)
