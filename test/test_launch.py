"""The launch files, run by `ros2 launch` from a colcon workspace."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml

from support.needs import need, need_ros

pytest.importorskip("launch_ros")
if not (shutil.which("ros2") and shutil.which("colcon")):
    pytest.skip("needs ros2 and colcon", allow_module_level=True)
need_ros()

import cv2
import numpy as np
from ament_index_python import get_packages_with_prefixes
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from ctx_verifier import Model, Verifier
from ctx_verifier.demo.street import street_recording
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.messages import cdr
from ctx_verifier.ros.parameters import SPECS
from support.commands import succeed, write_streets
from support.dds import PATIENCE, Peer, private_dds

CHECKOUT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")
    subprocess.run(["colcon", "build", "--paths", CHECKOUT], cwd=workspace, check=True)
    return workspace / "install"


@pytest.fixture
def peer():
    with private_dds() as context:
        peer = Peer(context)
        yield peer
        peer.close()


@pytest.fixture
def launch(install, peer, tmp_path):
    """Runs a launch file in `tmp_path`, where it leaves launch.log."""

    @contextmanager
    def launched(file, **arguments):
        script = '. "$0/setup.bash" && exec ros2 launch --noninteractive ctx_verifier "$@"'
        words = [f"{name}:={value}" for name, value in arguments.items()]
        with (tmp_path / "launch.log").open("w") as log:
            process = subprocess.Popen(
                ["bash", "-c", script, install, file, *words],
                cwd=tmp_path,
                env=os.environ | {"ROS_LOG_DIR": str(tmp_path / "ros")},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            yield process
            process.send_signal(signal.SIGINT)
            process.wait(PATIENCE)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print((tmp_path / "launch.log").read_text())

    return launched


def answers(peer, namespace=""):
    topic = f"{namespace}/ctx_verifier/detections"
    peer.listen(Detection2DArray, topic, raw=True)
    return peer.heard[topic]


def assert_clean(folder):
    log = (folder / "launch.log").read_text()
    assert "process has finished cleanly" in log
    assert "Traceback" not in log
    assert "[ERROR]" not in log


def test_the_verifier_takes_a_namespace_a_topic_and_a_model_named_like_a_number(
    launch, peer, tmp_path
):
    Model.bundled().save(tmp_path / "0008")
    frame, heard = street_recording(0, 1).frames[0], answers(peer, "/left")
    config = CHECKOUT / "config/kitti.yaml"
    arguments = {"namespace": "left", "detections": "/yolo", "model": "0008", "params_file": config}
    with launch("verifier.launch.py", **arguments):
        publisher = peer.publisher(Detection2DArray, "/yolo")
        peer.until(lambda: peer.node.count_publishers("/left/ctx_verifier/detections"))
        peer.spin(0.5)
        publisher.publish(cdr.encode(frame.detections, 0))
        peer.until(lambda: heard)
    assert cdr.decode(heard[0]).scores == pytest.approx(Verifier().verify(frame).detections.scores)
    assert_clean(tmp_path)


@pytest.mark.parametrize("file", sorted(path.name for path in CHECKOUT.glob("launch/*.launch.py")))
def test_every_parameter_is_an_argument_of_every_launch_file(launch, install, peer, tmp_path, file):
    script = '. "$0/setup.bash" && ros2 launch --show-args ctx_verifier "$1"'
    shown = subprocess.check_output(["bash", "-c", script, install, file], text=True)
    assert [name for name in SPECS if f"'{name}':" not in shown] == []

    (tmp_path / "images").mkdir()
    cv2.imwrite(str(tmp_path / "images/0.png"), np.zeros((140, 80, 3), np.uint8))
    given = {"prune": "false", "rescore": "false", "image_size": "[1242, 375]", "max_delay": 0.5}
    with launch(file, source="images", loop="true", **given):
        request = GetParameters.Request(names=list(given))
        found = peer.call(GetParameters, "/ctx_verifier/get_parameters", request).values
    expected = [False, False, [1242, 375], 0.5]
    assert found == [Parameter("_", value=value).get_parameter_value() for value in expected]
    assert "error:" not in (tmp_path / "launch.log").read_text()


@pytest.mark.parametrize("as_bag", [False, True])
def test_kitti_replays_a_drive_and_then_ends(launch, peer, tmp_path, capsys, as_bag):
    found, _ = write_streets(tmp_path, seeds=[7, 8], frames=120)
    arguments = {"drive": found.rename(tmp_path / "-a b: [1]").name, "sequences": "0008"}
    drive = tmp_path / arguments["drive"] / "0008.txt"
    if as_bag:
        need("rosbags")
        succeed(capsys, "bag", drive, "-o", tmp_path / "1e3")
        arguments = {"drive": "1e3"}
    heard = answers(peer)
    with launch("kitti.launch.py", rate=2, **arguments) as process:
        peer.until(lambda: process.poll() is not None)
    verifier = Verifier()
    expected = [verifier.verify(frame).detections for frame in read_recordings(drive)[0].frames]
    assert len(heard) > 10  # nothing waits for this listener, and discovery can take 3 s
    for message, kept in zip(heard, expected[-len(heard) :], strict=True):
        assert cdr.decode(message).scores == pytest.approx(kept.scores)
    assert_clean(tmp_path)


def test_kitti_loops_and_draws_on_the_topic_that_rviz_shows(launch, peer, tmp_path):
    found, _ = write_streets(tmp_path, seeds=[0], frames=5)
    config = yaml.safe_load((CHECKOUT / "config/overlay.rviz").read_text())
    [display] = config["Visualization Manager"]["Displays"]
    overlay, heard = f"/car/{display['Topic']['Value']}", answers(peer, "/car")
    peer.listen(Image, overlay)
    with launch("kitti.launch.py", drive=found, loop="true", namespace="car"):
        peer.until(lambda: len(heard) > 12 and peer.heard[overlay])
    assert {cdr.decode(message).stamp_ns / 1e9 for message in heard} == {0, 0.1, 0.2, 0.3, 0.4}
    assert peer.heard[overlay][0].width == 1242
    assert_clean(tmp_path)


def test_the_camera_chain_answers_each_image(launch, peer, tmp_path):
    (tmp_path / "0000").mkdir()
    for number in range(3):
        cv2.imwrite(str(tmp_path / f"0000/{number}.png"), np.zeros((140, 80, 3), np.uint8))
    heard = answers(peer)
    with launch("camera.launch.py", source="0000", fps=20, loop="true"):
        peer.until(lambda: len(heard) > 6)
    assert {cdr.decode(message).stamp_ns / 1e9 for message in heard} == {0, 0.05, 0.1}
    assert_clean(tmp_path)


@pytest.mark.parametrize(
    ("file", "argument"),
    [("kitti.launch.py", "model"), ("kitti.launch.py", "drive"), ("camera.launch.py", "source")],
)
def test_a_node_that_cannot_start_ends_the_launch(launch, tmp_path, file, argument):
    with launch(file, **{argument: "gone"}) as process:
        process.wait(PATIENCE)
    log = (tmp_path / "launch.log").read_text()
    assert "error: gone: " in log
    assert "Traceback" not in log


@pytest.mark.skipif("rviz2" in get_packages_with_prefixes(), reason="RViz is installed")
def test_a_missing_rviz_is_named_and_leaves_no_node_running(launch, tmp_path):
    with launch("kitti.launch.py", rviz="true") as process:
        process.wait(PATIENCE)
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)
    assert "'rviz2' not found" in (tmp_path / "launch.log").read_text()
