"""The refusals of `make setup`. That it works is shown by this suite running at all."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[1] / "tools/make_venv.py"


def refusal(folder, *python, **environment):
    command = [*(python or [sys.executable]), SCRIPT, folder]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    return line


def test_a_folder_that_make_did_not_build_is_left_alone(tmp_path):
    (tmp_path / "mine.txt").write_text("precious")
    assert "was not built by make" in refusal(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_ros_that_this_python_cannot_import_is_named(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    python = tmp_path / "bare/bin/python"
    line = refusal(tmp_path / "venv", python, ROS_DISTRO="noetic", PYTHONPATH="")
    assert "ROS_DISTRO is noetic" in line
    assert not (tmp_path / "venv").exists()
