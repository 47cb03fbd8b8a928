"""The shipped parameter files, and the recipes of docs/stacks.md with each stack's messages."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import yaml

from support.needs import need_ros

need_ros()

from rcl_interfaces.srv import GetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import CameraInfo, Image
from vision_msgs.msg import Detection2DArray

from ctx_verifier import Camera
from ctx_verifier.frames import KITTI_CAMERA
from ctx_verifier.messages.layout import installed_class
from ctx_verifier.ros.launching import LAUNCH_FILES
from support.dds import parse, running_node
from support.manual import ROOT, commands, launch_line
from support.streams import BUDGET, assert_answers, drive, verdicts, wire

CONFIG = ROOT / "config"


def launched(dds, file, given, kind=Detection2DArray):
    [process] = LAUNCH_FILES[file].processes(given, CONFIG)
    return running_node(dds, *process.ros_arguments, kind=kind)


@pytest.mark.parametrize("name", sorted(path.stem for path in CONFIG.glob("*.yaml")))
def test_the_node_starts_with_a_shipped_file_and_takes_its_values(dds, foreign_packages, name):
    wanted = yaml.safe_load((CONFIG / f"{name}.yaml").read_text())["/**"]["ros__parameters"]
    wanted = {key: value for key, value in wanted.items() if not isinstance(value, dict)}
    kind = installed_class(wanted.get("message_type", "vision_msgs/msg/Detection2DArray"))
    with launched(dds, "verifier.launch.py", {"params_file": name}, kind) as node:
        request = GetParameters.Request(names=list(wanted))
        found = node.peer.call(GetParameters, f"{node.name}/get_parameters", request).values
    assert found == [Parameter("_", value=value).get_parameter_value() for value in wanted.values()]


class Stack(NamedTuple):
    """What a stack publishes. Its boxes are those in the image, times `zoom`, plus `shift`."""

    recipe: str  # words that only its command has
    detections: str
    size_topic: str
    class_ids: tuple[str, str]  # of a car and of a person
    zoom: tuple[float, float] = (1, 1)
    shift: tuple[float, float] = (0, 0)
    ids: tuple[str, str] = ("", "")
    frame_id: str = "camera"
    camera: Camera = KITTI_CAMERA
    arguments: tuple[tuple[str, str], ...] = ()


ISAAC, OAK = "/detections_output", "/oak/nn/detections"
COCO, VOC = ("2", "0"), ("7", "15")
FITTED, BARS = (640 / 1242, 640 / 1242), (0, (640 - 375 * 640 / 1242) / 2)
YOLOV8 = Stack("isaac_ros_yolov8", ISAAC, "/camera_info_rect", COCO, FITTED, BARS)
MOBILENET = Stack(":=depthai_ros", OAK, "/oak/rgb/camera_info", VOC, (300 / 1242, 300 / 375))
STACKS = {
    "Isaac ROS YOLOv8": YOLOV8._replace(frame_id=""),
    "Isaac ROS RT-DETR": Stack("coco80 detections:=/detections_", ISAAC, "/camera_info_rect", COCO),
    "Isaac ROS RT-DETR, padded": Stack("network_fit:=pad", ISAAC, "/camera_info", COCO, FITTED),
    "depthai-ros 2": MOBILENET._replace(ids=VOC),
    "depthai-ros 2, YOLO": MOBILENET._replace(
        class_ids=COCO,
        ids=COCO,
        zoom=(416 / 1242, 416 / 375),
        arguments=(("class_names", "coco80"), ("network_size", "416x416")),
    ),
    "depthai-ros 3": Stack(
        "passthrough",
        OAK,
        "/oak/nn/passthrough/image_raw",
        ("car", "person"),
        ids=COCO,
        camera=Camera(512, 288),
    ),
}


def as_published(frame, stack):
    """A frame as the stack's message, and the same boxes in image pixels and with names."""
    found, zoom, shift = frame.detections, np.tile(stack.zoom, 2), np.tile(stack.shift, 2)
    in_image = found.boxes * stack.camera.width / 1242
    boxes = np.trunc(in_image * zoom + shift)  # most of them publish whole pixels
    message = parse(wire(frame, boxes=boxes))
    message.header.frame_id = stack.frame_id
    for detection, name in zip(message.detections, found.classes, strict=True):
        kind = ("Car", "Pedestrian").index(name)
        detection.header.frame_id, detection.id = stack.frame_id, stack.ids[kind]
        detection.results[0].hypothesis.class_id = stack.class_ids[kind]
    return message, replace(frame, detections=replace(found, boxes=(boxes - shift) / zoom))


def tell_the_size(node, stack):
    width, height = stack.camera.width, stack.camera.height
    message = CameraInfo(width=width, height=height)
    if "image" in stack.size_topic:
        pixels = bytes(3 * width * height)
        message = Image(width=width, height=height, step=3 * width, encoding="bgr8", data=pixels)
    publisher = node.peer.node.create_publisher(type(message), stack.size_topic, 10)
    node.status(
        lambda _, values: values.get("image_size") == f"{width}x{height}",
        lambda: publisher.publish(message),
    )


@pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)
def test_a_recipe_gives_the_verdicts_of_image_pixels_and_names(dds, street_model, tmp_path, stack):
    street_model.save(tmp_path / "model.npz")  # unlike the bundled one, it minds where a box is
    recipes = commands("docs/stacks.md", "ros2 launch ctx_verifier")
    [(file, given)] = [
        launch_line(line) for line in recipes if stack.recipe in " ".join(line.split())
    ]
    given |= dict(stack.arguments, model=str(tmp_path / "model.npz"))
    given |= {"max_recall_loss": str(BUDGET), "max_delay": "3600"}
    messages, plain = zip(*(as_published(frame, stack) for frame in drive()), strict=True)
    with launched(dds, file, given) as node:
        tell_the_size(node, stack)
        publisher = node.peer.publisher(Detection2DArray, stack.detections)
        verified, rejected = node.ask(*messages, publisher=publisher)
    expected = verdicts(plain, stack.camera, street_model)
    assert_answers(verified, expected, rejected)
    for message, data, verdict in zip(messages, verified, expected, strict=True):
        kept = [d for d, keep in zip(message.detections, verdict.keep, strict=True) if keep]
        assert list(map(unscored, parse(data).detections)) == list(map(unscored, kept))


def unscored(detection):
    return detection.header, detection.id, detection.bbox, detection.results[0].hypothesis.class_id
