"""A camera's pixels as evidence in the node: real pictures over real DDS."""

import array
import os
import re
import signal
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from support.needs import need, need_ros

need_ros()
need("cv2", "psutil")

import cv2
import psutil
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CompressedImage, Image

from ctx_verifier import Verifier
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.frames import KITTI_CAMERA
from ctx_verifier.images.decode import MessageDecoder
from ctx_verifier.messages import cdr
from ctx_verifier.ros import image_tally, image_transport, main
from ctx_verifier.ros.image_messages import PLACEHOLDER, header_at, read_message
from support.dds import BEST_EFFORT, RELIABLE, running_node
from support.streams import BUDGET, wire

SETTINGS = {"max_recall_loss": BUDGET, "image_size": [1242, 375], "max_delay": 3600}
ENCODINGS = ["bgr8", "rgb8", "mono8", "bayer_rggb8", "bgra8", "mono16"]


@pytest.fixture(scope="module")
def frames(data):
    """The start of a real drive with its pictures, a minute after the epoch."""
    kitti = data / "kitti-tracking"
    (recording,) = read_recordings(kitti / "detections/yolox/0001.txt")
    return [
        replace(
            frame,
            camera=KITTI_CAMERA,
            stamp=60 + frame.stamp,
            image=cv2.imread(str(kitti / f"image_02/0001/{int(name):06}.jpg")),
        )
        for name, frame in zip(recording.frame_names[:12], recording.frames, strict=False)
    ]


def message_of(pixels, stamp, encoding="bgr8", frame_id="camera"):
    header = header_at(round(stamp * 1e9), frame_id)
    if encoding == "jpeg":
        data = array.array("B", cv2.imencode(".jpg", pixels)[1].tobytes())
        return CompressedImage(header=header, format=encoding, data=data)
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    mosaic = pixels[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = pixels[::2, ::2, 2], pixels[1::2, 1::2, 0]
    values = {
        "bgr8": pixels,
        "rgb8": pixels[..., ::-1],
        "bgra8": np.dstack([pixels, grey]),
        "mono8": grey,
        "mono16": grey.astype(np.uint16) * 257,
        "bayer_rggb8": mosaic,
    }[encoding]
    height, width = grey.shape
    message = Image(header=header, height=height, width=width, encoding=encoding)
    message.step, message.data = values[0].nbytes, array.array("B", values.tobytes())
    return message


class Camera:
    """Publishes to a node, and knows when an image has reached it."""

    def __init__(self, node, compressed=False, qos=RELIABLE):
        self.node = node
        kind, topic = (CompressedImage, "image/compressed") if compressed else (Image, "image")
        self.publisher = node.peer.publisher(kind, f"{node.namespace}/{topic}", qos)
        self._received = 0
        stamps, tiny = count(1), np.zeros((4, 4, 3), np.uint8)
        encoding = "jpeg" if compressed else "bgr8"
        node.status(
            lambda _, values: int(values["images"]),
            lambda: self.publisher.publish(message_of(tiny, next(stamps) / 1000, encoding)),
        )
        node.status()
        self._received = int(node.status()[1]["images"])

    def show(self, *messages):
        for message in messages:
            self.publisher.publish(message)
            self.node.peer.spin(0.05)
        self._received += len(messages)
        self.node.status(lambda _, values: int(values["images"]) >= self._received)


def scores_of(frames):
    verifier = Verifier(max_recall_loss=BUDGET)
    return [verdict.scores[verdict.keep] for verdict in map(verifier.verify, frames)]


def blind(frames):
    return [replace(frame, image=None) for frame in frames]


def assert_answers_as_python(node, frames):
    answers = [cdr.decode(data).scores for data in node.ask(*map(wire, frames))[0]]
    for answer, expected in zip(answers, scores_of(frames), strict=True):
        np.testing.assert_allclose(answer, expected, atol=1e-5)


def test_the_pictures_change_the_answers(frames):
    seeing, unseeing = (np.concatenate(scores_of(each)) for each in (frames, blind(frames)))
    assert len(seeing) != len(unseeing) or np.abs(seeing - unseeing).max() > 0.01


@pytest.mark.parametrize("encodings", [ENCODINGS, ["jpeg"]], ids=["raw", "compressed"])
def test_with_images_the_node_answers_as_python_does(dds, frames, encodings):
    images = [message_of(f.image, f.stamp, e) for f, e in zip(frames, encodings * 12, strict=False)]
    decoded = [
        replace(frame, image=MessageDecoder().pixels(image))
        for frame, image in zip(frames, images, strict=True)
    ]
    with running_node(dds, **SETTINGS) as node:
        compressed = encodings == ["jpeg"]
        Camera(node, compressed).show(*images)
        assert_answers_as_python(node, decoded)
        _, values = node.status(lambda _, values: values["messages"] == "12")
        assert (values["appearance"], values["frames_with_image"]) == ("in use", "12")
        assert "without their image" not in node.log()


def test_a_frame_gets_the_picture_of_its_own_moment_or_none(dds, frames):
    def image(number, picture=None, **options):
        pixels = frames[number if picture is None else picture].image
        return message_of(pixels, frames[number].stamp, **options)

    unreadable = image(4)
    unreadable.encoding = "h264"
    early = message_of(frames[1].image, frames[1].stamp - 1e-6)
    with running_node(dds, **SETTINGS) as node:
        camera = Camera(node)
        camera.publisher.publish(unreadable)
        node.says("'h264' cannot be read")
        camera.publisher.publish(image(5, frame_id=PLACEHOLDER))
        camera.show(image(0), early, image(2), image(2, picture=11), image(3), image(6))
        seen = [f if n in (0, 3, 6) else replace(f, image=None) for n, f in enumerate(frames[:8])]
        assert_answers_as_python(node, seen)

        # The bag loops, and this time the detections come first.
        node.ask(*map(wire, frames[:4]))
        _, values = node.status(lambda _, values: values["messages"] == "12")
        assert (values["frames_with_image"], values["frames_without_image"]) == ("3", "9")
        camera.show(image(4), image(5))
        node.ask(*map(wire, frames[4:7]))
        _, values = node.status(lambda _, values: values["messages"] == "15")
        assert values["frames_with_image"] == "5"


def test_a_stuck_or_crashed_image_process_costs_only_the_pixels_and_comes_back(dds, frames):
    with running_node(dds, **SETTINGS) as node:
        camera = Camera(node)
        (child,) = psutil.Process(node.process.pid).children()
        child.suspend()
        try:
            assert_answers_as_python(node, blind(frames))
        finally:
            child.send_signal(signal.SIGKILL)
        node.says("image process crashed")
        stamps = count(100)

        def play():
            stamp = next(stamps)
            camera.publisher.publish(message_of(frames[0].image, stamp))
            node.ask(wire(frames[0], stamp - 2))

        node.status(lambda _, values: int(values["frames_with_image"]), play)


def test_a_broken_opencv_costs_only_the_pixels(dds, frames, tmp_path):
    (tmp_path / "cv2.py").write_text("raise AttributeError('_ARRAY_API not found')")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with running_node(dds, env={"PYTHONPATH": path}, **SETTINGS) as node:
        camera = node.peer.publisher(Image, f"{node.namespace}/image")
        images = [message_of(frame.image, frame.stamp) for frame in frames]
        node.says("does not load", lambda: camera.publish(images[0]))
        for image in images:
            camera.publish(image)
        assert_answers_as_python(node, blind(frames))


@pytest.mark.parametrize(
    ("lead", "problem"),
    [(0.5, image_tally.UNMATCHED), (-1, image_tally.LATE)],
    ids=["other", "late"],
)
def test_images_that_flow_in_vain_get_a_warning_with_the_cause(dds, frames, lead, problem):
    with running_node(dds, **SETTINGS) as node:
        camera, stamps = Camera(node, qos=BEST_EFFORT), count(100)

        def play():
            stamp = next(stamps)
            node.ask(wire(frames[0], stamp))
            camera.publisher.publish(message_of(frames[0].image[:9, :9], stamp + lead))

        node.says(problem, play)


@pytest.mark.parametrize(
    ("state", "spoil", "advice"),
    [
        ("unfit", lambda image: image[::2, ::2], "at full size"),
        ("blind", lambda image: image[::-1], "encoding"),
    ],
    ids=["preview", "upside down"],
)
def test_pixels_that_cannot_be_used_are_reported(dds, frames, state, spoil, advice):
    with running_node(dds, **SETTINGS) as node:
        camera, numbers, image = Camera(node), count(), spoil(frames[0].image)

        def play():
            stamp = 100 + next(numbers) / 10
            camera.publisher.publish(message_of(image, stamp))
            node.ask(wire(frames[0], stamp - 0.2))

        node.status(lambda s, values: values["appearance"] == state and advice in s.message, play)


@pytest.mark.parametrize(("appearance", "state"), [(True, "no camera"), (False, "off")])
def test_with_no_camera_or_appearance_off_nothing_is_started_or_said(
    dds, frames, appearance, state
):
    with running_node(dds, appearance=appearance, silence_timeout=3600, **SETTINGS) as node:
        if not appearance:
            node.peer.node.create_publisher(Image, f"{node.namespace}/image", 1)
        assert_answers_as_python(node, blind(frames))
        status, values = node.status()
        assert values["appearance"] == state and "image" not in status.message
        process = psutil.Process(node.process.pid)
        assert not process.children()
        assert not any("cv2" in part.path for part in process.memory_maps())


@pytest.mark.parametrize("env", [{}, {"ROS_LOCALHOST_ONLY": "1"}])
def test_large_best_effort_images_arrive(dds, env):
    size = (1080, 1920, 3)
    if 2 * image_transport.allowed_buffer_bytes() < np.prod(size):
        pytest.skip("net.core.rmem_max is too small for an image")
    with running_node(dds, env=env, **SETTINGS) as node:
        camera = Camera(node, qos=BEST_EFFORT)
        for stamp in range(1, 4):
            camera.show(message_of(np.zeros(size, np.uint8), stamp))


def test_the_image_profile_yields_to_the_user_and_keeps_humble_on_localhost(monkeypatch):
    def profile():
        return Path(image_transport.image_environment()[main.profile_variable()])

    for name in ("FASTDDS_BUILTIN_TRANSPORTS", "ROS_LOCALHOST_ONLY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(main.profile_variable(), "theirs.xml")
    assert profile().name == "theirs.xml"
    monkeypatch.setenv(main.profile_variable(), str(main.MEMORY_PROFILE))
    usual = profile().read_text()
    assert f">{image_transport.WANTED_BUFFER_BYTES}<" in usual and "127.0.0.1" not in usual
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    confined = profile().read_text()
    without_list = re.sub(r" *<interfaceWhiteList><address>127.0.0.1<.*\n", "", confined)
    assert without_list != confined and without_list.split("-->")[1] == usual.split("-->")[1]
    monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "LARGE_DATA")
    assert profile() == main.MEMORY_PROFILE


@pytest.mark.parametrize("encoding", ["jpeg", "mono8", "bayer_rggb8"])
@pytest.mark.parametrize("frame_id", ["", "a", "left", "caméra"])
def test_an_image_is_read_from_its_bytes_as_rclpy_reads_it(encoding, frame_id):
    pixels = np.arange(45, dtype=np.uint8).reshape(3, 5, 3)
    message, compressed = message_of(pixels, -1.25, encoding, frame_id), encoding == "jpeg"
    data = serialize_message(message)
    ours, theirs = (
        read_message(data, compressed=compressed),
        deserialize_message(data, type(message)),
    )
    assert vars(ours) == {field: getattr(theirs, field) for field in vars(ours)}
    for end in range(0, len(data) - 4, 3):
        with pytest.raises(ValueError, match=r"layout|cut short"):
            read_message(data[:end], compressed=compressed)
