"""The commands in the README and the manual, so that tests run them as written."""

import re
import shlex
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD_INPUTS = "ctx_verifier config launch resource colcon.pkg package.xml pyproject.toml setup.*"


def code_blocks(page):
    """The text of each fenced block, with continued lines joined."""
    text = (ROOT / page).read_text().replace("\\\n", " ")
    return re.findall(r"^```\w*\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(page, start):
    return [
        line for block in code_blocks(page) for line in block.splitlines() if line.startswith(start)
    ]


def launch_line(line):
    """The file and the arguments of a `ros2 launch ctx_verifier` command."""
    file, *words = shlex.split(line, comments=True)[3:]
    return file, dict(word.split(":=", 1) for word in words if not word.startswith("--"))


def copy_sources(target):
    """Builds litter their source folder, so they get a copy."""
    target.mkdir(parents=True)
    for path in (path for pattern in BUILD_INPUTS.split() for path in ROOT.glob(pattern)):
        (shutil.copytree if path.is_dir() else shutil.copy)(path, target / path.name)
    return target
