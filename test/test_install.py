"""The package as pip and colcon install it, run from outside the checkout."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from xml.etree import ElementTree

import pytest

import ctx_verifier
from support.commands import succeed, write_streets
from support.manual import ROOT, copy_sources
from support.needs import need, need_ros
from support.streams import BUDGET, assert_answers, drive, verdicts, wire

OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder) for path in files}


def pip(*words):
    run(sys.executable, "-m", "pip", *words, *OFFLINE)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the package in it, from a wheel that was built from a git URL."""
    need("setuptools", "pip", "wheel")
    root = tmp_path_factory.mktemp("pip")
    source = copy_sources(root / "source")
    shutil.copy(ROOT / ".gitignore", source)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    plain = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *words, cwd=source, env=plain)
    pip("wheel", f"git+{source.as_uri()}", "--wheel-dir", root)
    pip("install", *root.glob("*.whl"), "--target", root / "site")
    assert contents(root / "site/ctx_verifier") == contents(source / "ctx_verifier")
    return root / "site"


def run_without(modules, site, script, *words):
    """Run an installed script in a Python where importing these modules fails."""
    launcher = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({modules}))
sys.path.insert(0, {str(site)!r})
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""
    command = [sys.executable, "-c", launcher, site / "bin" / script, *words]
    return subprocess.run(command, capture_output=True, text=True, cwd=site.parent)


def test_a_wheel_verifies_with_its_bundled_model_and_no_ros(site, tmp_path, capsys):
    found = write_streets(tmp_path, seeds=[0])[0] / "0000.txt"
    absent = ["rclpy", "vision_msgs", "cv2", "rosbags", "sklearn"]
    done = run_without(absent, site, "ctx-verifier", "verify", found, "-o", tmp_path / "installed")
    assert done.returncode == 0, done.stderr
    succeed(capsys, "verify", found, "-o", tmp_path / "checkout")
    assert (tmp_path / "installed").read_text() == (tmp_path / "checkout").read_text()


@pytest.mark.parametrize(
    ("module", "words", "advice"),
    [
        ("rosbags", "ctx-verifier verify drive.mcap -o out", "pip install 'rosbags"),
        ("rclpy", "ctx-verifier demo", "ROS 2"),
        ("rclpy", "verifier_node", "ROS 2"),
    ],
)
def test_what_is_missing_is_named_in_one_line(site, module, words, advice):
    done = run_without([module], site, *words.split())
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and advice in line


def requirements(folder):
    """The names of what the package that is installed under a folder always requires."""
    places = [str(path.parent) for path in folder.rglob("ctx_verifier-*-info")]
    [installed] = distributions(name="ctx_verifier", path=places)
    return {re.match(r"[\w-]+", line)[0] for line in installed.requires if "extra" not in line}


def test_pip_is_told_of_what_only_pip_has(site):
    assert {"mcap", "numpy", "pycocotools", "rosbags"} <= requirements(site)


def test_the_manifest_and_the_package_have_one_version():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == ctx_verifier.__version__


def test_after_colcon_the_command_and_the_node_run(tmp_path):
    need_ros()
    need("colcon_ros")
    from support.dds import PATIENCE, Peer, RunningNode, private_dds

    source = copy_sources(tmp_path / "src/ctx_verifier")
    run(sys.executable, "-m", "colcon", "build", cwd=tmp_path)
    prefix = tmp_path / "install/ctx_verifier"
    assert (prefix / "share/ament_index/resource_index/packages/ctx_verifier").exists()
    for folder in ("launch", "config"):
        assert contents(prefix / "share/ctx_verifier" / folder) == contents(source / folder)
    # pkg_resources, which scikit-learn 0.23 imports, would demand each of them of every script.
    assert requirements(prefix) == set()

    sourced = ["bash", "-c", 'source install/setup.bash && exec "$@"', "bash"]
    executables = prefix / "lib/ctx_verifier"  # where `ros2 run` looks
    assert run(*sourced, "which", "ctx-verifier", cwd=tmp_path).startswith(str(executables))
    assert ctx_verifier.__version__ in run(*sourced, "ctx-verifier", "--version", cwd=tmp_path)
    origin = [sys.executable, "-c", "import ctx_verifier; print(ctx_verifier.__file__)"]
    assert run(*sourced, *origin, cwd=tmp_path).startswith(str(prefix))

    command = [*sourced, executables / "verifier_node", "--ros-args", "-r", "__ns:=/built"]
    command += ["-p", f"max_recall_loss:={BUDGET}", "-p", "max_delay:=3600.0"]
    with private_dds() as context, tempfile.TemporaryFile("a+") as log:
        peer = Peer(context)
        process = subprocess.Popen(command, cwd=tmp_path, stdout=log, stderr=log)
        try:
            node = RunningNode(peer, process, "/built", log)
            assert_answers([node.ask(wire(frame))[0][0] for frame in drive()], verdicts(drive()))
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(PATIENCE)
            peer.close()
