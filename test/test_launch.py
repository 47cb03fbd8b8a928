"""The launch files, in a workspace that is built by the README's command.

Most tests run twice: on the executables, started with the command lines that a launch file leads
to, and under `ros2 launch`, where that is installed.
"""

import ast
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from support.needs import need, need_ros

need_ros()

import cv2
import numpy as np
from ament_index_python import get_packages_with_prefixes
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from ctx_verifier import InputError, Model, Verifier
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.messages import cdr
from ctx_verifier.ros.launching import DEFAULTS, LAUNCH_FILES, params_file
from ctx_verifier.ros.parameters import SPECS
from support.commands import succeed, write_streets
from support.dds import PATIENCE, Peer, private_dds
from support.manual import ROOT, commands, copy_sources, launch_line
from support.streams import wire
from support.street import street_recording

needs_launch = pytest.mark.skipif(
    not (find_spec("launch_ros") and shutil.which("ros2")), reason="needs ros2 launch"
)
only_ros2_launch = pytest.mark.parametrize(
    "launch", [pytest.param("ros2 launch", marks=needs_launch)], indirect=True
)


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    need("colcon_ros")
    workspace = tmp_path_factory.mktemp("workspace")
    copy_sources(workspace / "src/ctx_verifier")
    build = commands("README.md", "colcon build")[0]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(
        ["bash", "-c", build], cwd=workspace, env=os.environ | {"PATH": path}, check=True
    )
    return workspace / "install"


@pytest.fixture
def peer():
    with private_dds() as context:
        peer = Peer(context)
        yield peer
        peer.close()


def sourced(install, *command):
    return ["bash", "-c", '. "$0/setup.bash" && exec "$@"', install, *command]


def direct_commands(install, file, given):
    prefix = install / "ctx_verifier"
    namespace = ["-r", f"__ns:=/{given.get('namespace', '')}"]
    processes = LAUNCH_FILES[file].processes(DEFAULTS | given, prefix / "share/ctx_verifier/config")
    return [
        [prefix / "lib" / package / executable, *words, "--ros-args", *ros_words, *namespace]
        for executable, words, ros_words, _, package in processes
    ]


def ros2_commands(_install, file, given):
    words = [f"{name}:={value}" for name, value in given.items()]
    return [["ros2", "launch", "--noninteractive", "ctx_verifier", file, *words]]


class Launched:
    """Running commands, and their common log."""

    def __init__(self, commands, folder):
        self._log = folder / "launch.log"
        environment = os.environ | {"ROS_LOG_DIR": str(folder / "ros")}
        with self._log.open("a") as log:
            start = partial(subprocess.Popen, env=environment, stdout=log, stderr=log)
            self.processes = [start(command, start_new_session=True) for command in commands]

    def has_ended(self):
        return any(process.poll() is not None for process in self.processes)

    def log(self):
        return self._log.read_text()

    def assert_clean(self):
        assert {process.returncode for process in self.processes} == {0}
        assert [w for w in ("Traceback", "[ERROR]", "error:") if w in self.log()] == []


@pytest.fixture(params=["direct", pytest.param("ros2 launch", marks=needs_launch)])
def launch(request, install, peer, tmp_path, monkeypatch):
    """Runs a launch file in `tmp_path`, and interrupts it at the end."""
    monkeypatch.chdir(tmp_path)
    commands_of = direct_commands if request.param == "direct" else ros2_commands

    @contextmanager
    def launching(file, **arguments):
        found = commands_of(install, file, {name: str(text) for name, text in arguments.items()})
        launched = Launched([sourced(install, *command) for command in found], tmp_path)
        try:
            yield launched
            for process in launched.processes:
                process.send_signal(signal.SIGINT)
            for process in launched.processes:
                process.wait(PATIENCE)
        finally:
            for process in launched.processes:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            print(launched.log())

    return launching


def answers(peer, namespace=""):
    topic = f"{namespace}/ctx_verifier/detections"
    peer.listen(Detection2DArray, topic, raw=True)
    return peer.heard[topic]


def first_answer(peer, topic, data, namespace=""):
    """Repeats the message, as an answer may go out before the node has found us."""
    heard = answers(peer, namespace)
    publisher = peer.publisher(Detection2DArray, topic)
    peer.until(lambda: heard, lambda: publisher.publish(data))
    return cdr.decode(heard[0])


def parameters(peer, names, namespace=""):
    request = GetParameters.Request(names=list(names))
    return peer.call(GetParameters, f"{namespace}/ctx_verifier/get_parameters", request).values


def as_parameters(*values):
    return [Parameter("_", value=value).get_parameter_value() for value in values]


def write_images(folder, count):
    folder.mkdir()
    for number in range(count):
        cv2.imwrite(str(folder / f"{number}.png"), np.zeros((140, 80, 3), np.uint8))


def test_the_readmes_command_verifies_a_coco_detector_and_draws_on_its_camera(launch, peer):
    file, arguments = launch_line(commands("README.md", "ros2 launch ctx_verifier")[0])
    frame, heard = street_recording(0, 1).frames[0], answers(peer)
    peer.listen(Image, "/ctx_verifier/image")
    peer.listen(DiagnosticArray, "/diagnostics")
    with launch(file, **arguments) as launched:
        camera = peer.node.create_publisher(Image, arguments["image"], 1)
        detector = peer.publisher(Detection2DArray, arguments["detections"])
        image = Image(width=1242, height=375, step=1242, encoding="mono8", data=bytes(1242 * 375))

        def publish():
            camera.publish(image)
            detector.publish(wire(frame, classes=["2"] * len(frame.detections)))

        def has_judged():
            values = (v for report in peer.heard["/diagnostics"] for v in report.status[0].values)
            return any(pair.key == "kept" and int(pair.value) for pair in values)

        peer.until(lambda: heard and peer.heard["/ctx_verifier/image"] and has_judged(), publish)
    launched.assert_clean()


def test_the_verifier_takes_a_namespace_a_shipped_file_and_a_model_named_like_a_number(
    launch, peer, tmp_path
):
    Model.bundled().save(tmp_path / "0008")
    frame = street_recording(0, 1).frames[0]
    given = {"namespace": "left", "detections": "/yolo", "model": "0008", "params_file": "kitti"}
    with launch("verifier.launch.py", history="false", **given) as launched:
        answer = first_answer(peer, "/yolo", wire(frame), "/left")
        found = parameters(peer, ["image_size", "history"], "/left")
    assert found == as_parameters([1242, 375], False)
    assert answer.scores == pytest.approx(Verifier(history=False).verify(frame).detections.scores)
    launched.assert_clean()


@pytest.mark.parametrize("file", LAUNCH_FILES)
def test_parameters_reach_the_node_from_every_launch_file(launch, peer, tmp_path, file):
    write_images(tmp_path / "images", 1)
    given = {"prune": "false", "rescore": "false", "image_size": "[1242, 375]", "max_delay": 0.5}
    with launch(file, source="images", loop="true", **given) as launched:
        assert parameters(peer, given) == as_parameters(False, False, [1242, 375], 0.5)
    assert "error:" not in launched.log()


@pytest.mark.parametrize("as_bag", [False, True])
def test_kitti_replays_a_drive_and_then_ends(launch, peer, tmp_path, capsys, as_bag):
    found, _ = write_streets(tmp_path, seeds=[7, 8], frames=120)
    arguments = {"drive": found.rename(tmp_path / "-a b: [1]").name, "sequences": "0008"}
    drive = tmp_path / arguments["drive"] / "0008.txt"
    if as_bag:
        need("rosbags")
        succeed(capsys, "bag", drive, "-o", tmp_path / "1e3")
        arguments = {"drive": "1e3", "detections": "/renamed"}
    heard = answers(peer)
    with launch("kitti.launch.py", rate=3, **arguments) as launched:
        peer.until(launched.has_ended)
        peer.spin(0.5)
    verifier = Verifier()
    expected = [verifier.verify(frame).detections for frame in read_recordings(drive)[0].frames]
    assert len(heard) > 10  # nothing waits for this listener, and discovery can take 3 s
    for message, kept in zip(heard, expected[-len(heard) :], strict=True):
        assert cdr.decode(message).scores == pytest.approx(kept.scores)
    launched.assert_clean()


def test_kitti_loops_and_draws_on_the_topic_that_rviz_shows(launch, peer, tmp_path):
    found, _ = write_streets(tmp_path, seeds=[0], frames=5)
    rviz = LAUNCH_FILES["kitti.launch.py"].processes({"rviz": "True"}, ROOT / "config")[0]
    config = yaml.safe_load(Path(rviz.arguments[-1]).read_text())
    [display] = config["Visualization Manager"]["Displays"]
    overlay, heard = f"/car/{display['Topic']['Value']}", answers(peer, "/car")
    peer.listen(Image, overlay)
    with launch("kitti.launch.py", drive=found, loop="true", namespace="car") as launched:
        peer.until(lambda: len(heard) > 12 and peer.heard[overlay])
    assert {cdr.decode(message).stamp_ns / 1e9 for message in heard} == {1e-9, 0.1, 0.2, 0.3, 0.4}
    assert peer.heard[overlay][0].width == 1242
    launched.assert_clean()


def test_the_camera_chain_answers_each_image(launch, peer, tmp_path):
    write_images(tmp_path / "0000", 3)
    heard = answers(peer)
    given = {"source": "0000", "fps": 20, "min_score": 0.5, "image": "/front", "loop": "true"}
    with launch("camera.launch.py", **given) as launched:
        peer.until(lambda: len(heard) > 6 and peer.node.count_publishers("/front"))
    assert {cdr.decode(message).stamp_ns / 1e9 for message in heard} == {1e-9, 0.05, 0.1}
    launched.assert_clean()


def test_a_file_at_the_path_beats_a_shipped_name_and_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kitti").mkdir()
    assert params_file("kitti", ROOT / "config") == ROOT / "config/kitti.yaml"
    assert params_file("kitti.yaml", ROOT / "config") == ROOT / "config/kitti.yaml"
    (tmp_path / "kitti.yaml").touch()
    assert params_file("kitti.yaml", ROOT / "config").samefile(tmp_path / "kitti.yaml")


BAD_ARGUMENTS = [
    ("params_file", r"^params_file must be a file or one of .*\bkitti\b.*, not 'wrong'$"),
    ("loop", "^loop must be true or false, not 'wrong'$"),
]


@pytest.mark.parametrize(("name", "message"), BAD_ARGUMENTS)
def test_a_bad_argument_is_one_line(name, message):
    with pytest.raises(InputError, match=message):
        LAUNCH_FILES["kitti.launch.py"].processes({name: "wrong"}, ROOT / "config")


def test_the_manual_gives_only_arguments_that_exist():
    """`ros2 launch` ignores any other without a word."""
    pages = ["README.md", *ROOT.glob("docs/*.md")]
    lines = [line for page in pages for line in commands(page, "ros2 launch ctx_verifier")]
    assert lines
    for file, given in map(launch_line, lines):
        assert set(given) <= set(LAUNCH_FILES[file].arguments), given
        assert LAUNCH_FILES[file].processes(given, ROOT / "config")


def test_each_launch_file_is_described_and_finds_what_it_imports():
    """All that can be checked of this code without `launch`; mypy checks the rest."""
    source = (ROOT / "ctx_verifier/ros/launch_actions.py").read_text()
    defined = {node.name for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}
    files = list(ROOT.glob("launch/*.launch.py"))
    assert {file.name for file in files} == set(LAUNCH_FILES)
    for file in files:
        [imported] = (n for n in ast.parse(file.read_text()).body if isinstance(n, ast.ImportFrom))
        assert imported.module == "ctx_verifier.ros.launch_actions"
        assert {alias.name for alias in imported.names} <= defined


@needs_launch
def test_every_launch_file_shows_every_parameter(install):
    for file in LAUNCH_FILES:
        command = sourced(install, "ros2", "launch", "--show-args", "ctx_verifier", file)
        shown = subprocess.check_output(command, text=True)
        assert [name for name in SPECS if f"'{name}':" not in shown] == []


@only_ros2_launch
@pytest.mark.parametrize(
    ("file", "argument", "words"),
    [
        ("kitti.launch.py", "model", "error: gone: "),
        ("kitti.launch.py", "drive", "error: gone: "),
        ("camera.launch.py", "source", "error: gone: "),
        ("kitti.launch.py", "params_file", "params_file must be a file or one of "),
    ],
)
def test_a_node_that_cannot_start_ends_the_launch(launch, peer, file, argument, words):
    with launch(file, **{argument: "gone"}) as launched:
        peer.until(launched.has_ended)
    assert words in launched.log()
    assert "Traceback" not in launched.log()


@only_ros2_launch
@pytest.mark.skipif("rviz2" in get_packages_with_prefixes(), reason="RViz is installed")
def test_a_missing_rviz_is_named_and_leaves_no_node_running(launch, peer):
    with launch("kitti.launch.py", rviz="true") as launched:
        peer.until(launched.has_ended)
        with pytest.raises(ProcessLookupError):
            os.killpg(launched.processes[0].pid, 0)
    assert "'rviz2' not found" in launched.log()
