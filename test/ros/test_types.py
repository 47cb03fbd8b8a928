"""The types of yolo_ros and Autoware over real DDS, in packages that ROS's generators build."""

import sys
from pathlib import Path

import pytest

from support.needs import need_ros

need_ros()

from rclpy.serialization import deserialize_message, serialize_message

from support import bags, foreign

# isort: split
from ctx_verifier.formats.bag.files import Topic
from ctx_verifier.formats.bag.layouts import layout_of
from ctx_verifier.messages.detection_types import codec_for
from ctx_verifier.messages.layout import installed_class
from ctx_verifier.ros.launching import LAUNCH_FILES
from support.commands import succeed
from support.dds import failed_start, running_node
from support.manual import ROOT, commands, launch_line
from support.streams import BUDGET, assert_answers, drive, verdicts, wire

RECIPES = {
    foreign.YOLO: ("yolo_ros", "/yolo/detections"),
    foreign.AUTOWARE: ("autoware", "/perception/object_recognition/detection/rois0"),
}
SETTINGS = {"max_recall_loss": BUDGET, "max_delay": 3600}
WITHOUT_YOLO = """
import sys
from ctx_verifier.ros.main import main
sys.modules["yolo_msgs"] = None
sys.exit(main())
"""


def assert_answered_in_kind(node, kind, publisher=None):
    frames = foreign.whole_pixels()
    # As objects, so that the installed type support is what writes and reads the bytes.
    sent = [
        deserialize_message(foreign.wire(kind, frame), installed_class(kind)) for frame in frames
    ]
    for answers, rejected in zip(node.ask(*sent, publisher=publisher), (False, True), strict=True):
        taken = [
            serialize_message(deserialize_message(data, installed_class(kind))) for data in answers
        ]
        foreign.assert_answers(kind, taken, frames, verdicts(frames), rejected)


@pytest.mark.parametrize("kind", foreign.TYPES)
def test_the_node_finds_the_type_of_its_topic(dds, foreign_packages, kind):
    with running_node(dds, **SETTINGS) as node:
        node.change_type(installed_class(kind))
        assert_answered_in_kind(node, kind)
        assert node.status()[1]["message_type"] == kind


@pytest.mark.parametrize("kind", foreign.TYPES)
def test_a_stacks_recipe_has_its_type_from_the_start(dds, foreign_packages, kind):
    name, topic = RECIPES[kind]
    lines = map(launch_line, commands("docs/stacks.md", "ros2 launch ctx_verifier"))
    [(file, given)] = [line for line in lines if line[1].get("params_file") == name]
    [process] = LAUNCH_FILES[file].processes(given, ROOT / "config")
    with running_node(dds, *process.ros_arguments, **SETTINGS, kind=installed_class(kind)) as node:
        assert_answered_in_kind(node, kind, node.peer.publisher(installed_class(kind), topic))


def test_a_missing_package_stops_the_start_with_one_line(dds):
    line = failed_start(message_type="yolov8_msgs/msg/DetectionArray")
    assert "source the workspace that has the package yolov8_msgs" in line


def test_a_topic_whose_package_is_missing_is_named_once_and_the_node_goes_on(dds, foreign_packages):
    with running_node(dds, program=["-c", WITHOUT_YOLO], **SETTINGS) as node:
        topic = f"{node.namespace}/detections"
        publisher = node.peer.node.create_publisher(installed_class(foreign.YOLO), topic, 1)
        node.says("source the workspace that has the package yolo_msgs")
        node.status()
        assert node.log().count("yolo_msgs/msg") == 1
        node.peer.node.destroy_publisher(publisher)
        node.peer.spin(0.1)
        assert_answers(node.ask(*map(wire, drive()))[0], verdicts(drive()))


@pytest.mark.parametrize("kind", foreign.TYPES)
def test_a_bag_without_definitions_takes_the_installed_ones(
    tmp_path, capsys, foreign_packages, kind
):
    source, frames = (
        bags.as_humble(foreign.record(tmp_path / "in", kind, "sqlite3")),
        foreign.whole_pixels(),
    )
    succeed(capsys, "verify", source, "-o", tmp_path / "out", "--max-recall-loss", BUDGET)
    answers = bags.payloads(tmp_path / "out", "/ctx_verifier/detections")
    foreign.assert_answers(kind, answers, frames, verdicts(frames))


def test_definitions_that_a_bag_records_as_idl_are_read(foreign_packages, monkeypatch):
    kind, frame = foreign.AUTOWARE, foreign.whole_pixels()[0]
    files = [*foreign_packages.glob("share/tier4*/msg/*.idl")]
    for name in [
        "std_msgs/msg/Header",
        "builtin_interfaces/msg/Time",
        "sensor_msgs/msg/RegionOfInterest",
    ]:
        files.append(Path(sys.prefix, "share", f"{name}.idl"))
    text = "".join(f"{'=' * 80}\nIDL: {file.stem}\n{file.read_text()}" for file in files)
    monkeypatch.setitem(sys.modules, "tier4_perception_msgs.msg", None)
    codec = codec_for(kind, lambda _: layout_of(Topic(kind, "ros2idl", text.encode())))
    message = codec.decode(foreign.wire(kind, frame))
    assert message.boxes.tolist() == frame.detections.boxes.tolist()
    assert message.class_ids == [name.lower().encode() for name in frame.detections.classes]
