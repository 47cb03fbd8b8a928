"""Starting, configuring and stopping the node."""

import signal
import subprocess
from pathlib import Path

import pytest

from support.needs import need_ros

need_ros()

from rcl_interfaces.srv import DescribeParameters, GetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from ctx_verifier import InputError
from ctx_verifier.frames import KITTI_CAMERA
from ctx_verifier.ros import main
from ctx_verifier.ros.launching import ros_arguments
from ctx_verifier.ros.node import check_layout
from ctx_verifier.ros.parameters import SPECS
from ctx_verifier.ros.subscriptions import BEST_EFFORT as LOSSY
from support.dds import BEST_EFFORT, PATIENCE, failed_start, node_command, running_node
from support.streams import BUDGET, assert_answers, drive, verdicts, wire

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"model": "missing.npz"}, "missing.npz"),
        ({"model": "~/missing.npz"}, str(Path.home() / "missing.npz")),
        ({"model": __file__}, "test_main.py"),
        ({"max_recall_loss": 7.0}, "max_recall_loss must be a number from 0 to"),
        ({"network_size": [640, 640]}, "network_fit"),
        ({"scene_model": "places.onnx"}, "no scene term"),
        ({"max_recal_loss": 0.0}, "did you mean max_recall_loss"),
        ({"class_names": []}, "list"),
        ({"prun": "false"}, "did you mean prune"),
        ({"use_simtime": "true"}, "did you mean use_sim_time"),
        ({"wheel.base": 2.7}, "wheel.base: if it is another node's, set allow_unknown_parameters"),
        ({"qos_overrides./ctx_verifier/detections.publisher.reliability": "x"}, "qos_overrides"),
    ],
)
def test_a_bad_start_is_one_line(dds, parameters, words):
    assert words in failed_start(**parameters)


def test_a_bad_value_for_a_parameter_of_ros_stops_start_up_too(dds):
    command = node_command(use_sim_time=3)
    run = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert run.returncode == 1 and run.stderr.endswith("must be true or false, not 3\n")


SHARED_FILE = """
/**:
  ros__parameters:
    use_sim_time: true
    start_type_description_service: false
    qos_overrides: {/tf: {publisher: {depth: 5}}}
%s:
  ros__parameters: {wheel_base: 2.7}
"""


@pytest.mark.parametrize(
    ("owner", "parameters"), [("/planner", {}), ("/*/*", {"allow_unknown_parameters": "true"})]
)
def test_a_file_may_be_shared_with_other_nodes(dds, tmp_path, owner, parameters):
    (tmp_path / "shared.yaml").write_text(SHARED_FILE % owner)
    with running_node(dds, "--params-file", tmp_path / "shared.yaml", **parameters) as node:
        node.status()
        assert ("wheel_base" in node.log()) == bool(parameters)


def test_launch_arguments_reach_the_node_with_their_types_and_mask_nothing_else(dds, tmp_path):
    cases = {
        "prune": ("false", False),
        "rescore": ("False", False),
        "history": ("", True),
        "max_recall_loss": ("0.02", 0.02),
        "class_names": ("[car, person]", ["car", "person"]),
        "image_size": ("", [1242, 375]),
        "network_size": ("640x480", [640, 480]),
        "ignore_regions": ("[(0,0), (200,40)]", "[(0,0), (200,40)]"),
        "network_fit": ("pad", "pad"),
        "use_sim_time": ("true", True),
    }
    arguments = ros_arguments({"rviz": "true"} | {name: case[0] for name, case in cases.items()})
    file = tmp_path / "own_section.yaml"
    own = "/*/ctx_verifier: {ros__parameters: {prune: true}}"
    file.write_text((ROOT / "config/kitti.yaml").read_text() + own)
    with running_node(dds, "--params-file", file, *arguments) as node:
        request = GetParameters.Request(names=list(cases))
        found = node.peer.call(GetParameters, f"{node.name}/get_parameters", request).values
    assert found == [Parameter("_", value=v).get_parameter_value() for _, v in cases.values()]
    assert "error: 0008: " in failed_start(*ros_arguments({"model": "0008"}))


@pytest.mark.parametrize(
    ("rclpy", "name"), [("3.3.15", "RTPS"), ("7.1.6", "RTPS"), ("10.0.1", "DDS")]
)
def test_the_memory_profile_is_named_as_each_ros_wants_and_yields_to_the_user(
    dds, monkeypatch, rclpy, name
):
    monkeypatch.delenv("RMW_FASTRTPS_PUBLICATION_MODE", raising=False)
    monkeypatch.setattr(main, "version", lambda _: rclpy)
    [variable] = [key for key in main.memory_profile() if key.endswith("_FILE")]
    assert variable == f"FAST{name}_DEFAULT_PROFILES_FILE"
    monkeypatch.setenv("RMW_FASTRTPS_PUBLICATION_MODE", "ASYNCHRONOUS")
    assert main.memory_profile() == {}


def test_the_output_cannot_be_fed_back(dds):
    assert "feed back" in failed_start("-r", "detections:=ctx_verifier/detections")


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("image_size", [[1242, 375], [0, 0]], [[1242], [0, 375], [-1, -1], [1.5, 2.0], "1242x375"]),
        ("class_names", ["voc", ["car", "person"]], [[1, 2], 80, None]),
        ("network_fit", ["", "pad"], ["crop", 1]),
        ("max_recall_loss", [0, 0.05], [True, -0.1, float("nan"), "0.1"]),
        ("prune", [False], [0, "false"]),
    ],
)
def test_values_are_checked(name, good, bad):
    assert not any(map(SPECS[name].expects, good))
    assert all(map(SPECS[name].expects, bad))


def test_the_manual_lists_every_parameter():
    manual = (ROOT / "docs" / "node.md").read_text()
    assert [name for name in SPECS if f"| `{name}` |" not in manual] == []


def test_another_message_layout_is_refused_by_name():
    check_layout(Detection2DArray)
    with pytest.raises(InputError, match="Foxy"):
        check_layout(Image)


def test_the_kitti_file_configures_a_node_that_sigterm_ends_in_mid_burst(dds):
    config = str(ROOT / "config" / "kitti.yaml")
    with running_node(dds, "--params-file", config, max_recall_loss=BUDGET, max_delay=99) as node:
        assert_answers(node.ask(*map(wire, drive()))[0], verdicts(drive(), KITTI_CAMERA))
        request = DescribeParameters.Request(names=list(SPECS))
        described = node.peer.call(DescribeParameters, f"{node.name}/describe_parameters", request)
        live = {d.name for d in described.descriptors if d.description and not d.read_only}
        assert live == {"prune", "rescore", "max_recall_loss", "ignore_regions", "overlay_frame_id"}
        publisher = node.connect()
        for frame in drive() * 10:
            publisher.publish(wire(frame))
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGINT):
            node.process.send_signal(number)
        assert node.process.wait(PATIENCE) == 0


def test_qos_can_be_overridden_and_a_mismatch_is_reported(dds):
    overrides = {
        "qos_overrides./qos/detections.subscription.reliability": "reliable",
        "qos_overrides./qos/ctx_verifier/image.publisher.reliability": "best_effort",
    }
    with running_node(dds, namespace="/qos", silence_timeout=0.1, **overrides) as node:
        (overlay,) = node.peer.until(
            lambda: node.peer.node.get_publishers_info_by_topic("/qos/ctx_verifier/image")
        )
        assert overlay.qos_profile.reliability == LOSSY
        node.peer.node.create_publisher(Detection2DArray, "/qos/detections", BEST_EFFORT)
        node.says("QoS does not match")


def test_a_detector_with_a_message_of_its_own_is_reported(dds):
    with running_node(dds, silence_timeout=0.1) as node:
        node.peer.node.create_publisher(String, f"{node.namespace}/detections", 1)
        node.says("it carries std_msgs/msg/String")


def test_under_overload_the_queue_is_bounded_and_diagnostics_say_so(dds):
    depth = {"qos_overrides./busy/detections.subscription.depth": 20}
    with running_node(dds, namespace="/busy", max_delay=0.001, **depth) as node:
        publisher = node.connect()
        node.status()
        node.ask(wire(drive()[0]), publisher=publisher)
        node.status()
        stream = [wire(drive()[i % 40], stamp=1 + i / 10) for i in range(2000)]
        for data in stream:
            publisher.publish(data)
        status, values = node.status(lambda _, v: int(v["messages"]) + int(v["dropped"]) == 2001)
        assert int(values["dropped"]) > 0 and int(values["late"]) > 0
        assert "dropped" in status.message and "max_delay" in status.message
        assert node.verified[-1][:12] == stream[-1][:12]
