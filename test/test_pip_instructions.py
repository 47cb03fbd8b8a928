"""The manual's pip instructions, as written, on a Python that refuses pip like Ubuntu 24.04's."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

from ctx_verifier.formats.marks import Mark, write_marks
from ctx_verifier.formats.sources import read_recordings
from support.commands import succeed, write_streets
from support.manual import code_blocks, copy_sources

pytestmark = pytest.mark.skipif(
    os.environ.get("CI") != "true", reason="downloads packages, and so runs only under CI=true"
)
ANSWERS = "/ctx_verifier/detections"
# What would let this test's own environment, or its ROS, show through.
HIDDEN = ("PYTHON", "VIRTUAL_ENV", "LD_LIBRARY_PATH", "AMENT_", "COLCON_", "_ROS_WHEELS")
IS_MANAGED = """
import pathlib, sysconfig
assert pathlib.Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists()
"""


@pytest.fixture
def shell(tmp_path):
    """Runs lines in a new shell with the system's Python and an empty home; gives the output."""
    environment = {name: text for name, text in os.environ.items() if not name.startswith(HIDDEN)}
    environment |= {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    environment.setdefault("XDG_CONFIG_HOME", str(Path.home() / ".config"))  # pip's index
    environment.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))

    def run(folder, *lines, status=0):
        command = ["bash", "-ec", "\n".join(lines)]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    run(tmp_path, f"python3 -c '{IS_MANAGED}'")
    return run


def record(capsys, folder, frames):
    """Leaves `my_bag` in the folder, and gives its recordings."""
    found, _ = write_streets(folder / "street", seeds=[0], frames=frames)
    succeed(capsys, "bag", found / "0000.txt", "-o", folder / "my_bag")
    return read_recordings(folder / "my_bag")


def answers_in(bag):
    metadata = yaml.safe_load((bag / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    topics = metadata["topics_with_message_count"]
    return {t["topic_metadata"]["name"]: t["message_count"] for t in topics}[ANSWERS]


def test_the_readme_goes_from_a_checkout_to_a_verified_bag(shell, tmp_path, capsys):
    checkout = copy_sources(tmp_path / "checkout")
    recordings = record(capsys, checkout, frames=320)
    write_marks(checkout / "marks.json", recordings, [Mark(0, [(9, 0)], "real", False)])
    [lines] = (block for block in code_blocks("README.md") if "pip install" in block)
    shell(checkout, lines, "python -c 'import cv2'")
    assert answers_in(checkout / "verified_bag") == 320
    assert not (checkout / ".venv").exists()  # make would refuse one that it has not built


def test_a_workspace_that_is_already_built_learns_to_read_bags(shell, tmp_path, capsys):
    workspace = tmp_path / "workspace"
    copy_sources(workspace / "src/ctx_verifier")
    record(capsys, workspace, frames=10)
    source, verify = "source install/setup.bash", "ctx-verifier verify my_bag -o verified"
    assert "pip install" in shell(workspace, "python3 -m colcon build", source, verify, status=1)

    [lines] = (block for block in code_blocks("docs/install.md") if "-m colcon build" in block)
    shell(workspace, source, lines)
    shell(workspace, source, verify)
    assert answers_in(workspace / "verified") == 10
    # ROS's compiled modules fail beside another NumPy.
    where = "-c 'import numpy; print(numpy.__file__)'"
    assert shell(workspace, f".venv/bin/python {where}") == shell(workspace, f"python3 {where}")
