"""Imports point one way, from the shells to the core."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "ctx_verifier"
LAYERS = [
    {"arrays", "atomic", "errors", "frames", "geometry", "recordings"}
    | {"notices", "reasons", "regions", "workers"},
    {"decision", "evidence"},
    {"screening"},
    {"papers"},
    {"model", "verifier"},
    {"images", "messages"},
    {"evaluation", "formats", "training"},
    {"ros"},
    {"demo"},
    {"cli", "__init__"},
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}
ROS = ["rclpy", "rcl_interfaces", "diagnostic_msgs", "sensor_msgs", "vision_msgs"]
USERS = {name: {"ros", "demo"} for name in ROS}
USERS |= {name: {"formats"} for name in ("mcap", "rosbags", "zstandard")}
USERS |= {name: {"training", "demo"} for name in ("torch", "huggingface_hub", "safetensors")}
USERS["sklearn"] = {"evidence", "papers", "training"}  # Verifying must still run without it.


def imports_in(source):
    """Every dotted name that a module imports, in functions and for type checking too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


def is_allowed(part, name):
    library, inside, *_ = [*name.split("."), None]
    if library == "ctx_verifier":
        return LEVELS.get(inside, LEVELS["__init__"]) <= LEVELS[part]
    return library != "" and part in USERS.get(library, LEVELS)


def test_no_module_imports_from_a_layer_above_it():
    sources = {path.relative_to(PACKAGE): path.read_text() for path in PACKAGE.rglob("*.py")}
    parts = {path: Path(path.parts[0]).stem for path in sources}
    assert set(parts.values()) == set(LEVELS), "give each top-level module its place in LAYERS"
    wrong = [
        f"{path} imports {name}"
        for path, source in sources.items()
        for name in imports_in(source)
        if not is_allowed(parts[path], name)
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("part", "source"),
    [
        ("evidence", "from ctx_verifier.model import Model"),
        ("decision", "from ctx_verifier.papers.inoue import method"),
        ("frames", "def f():\n    from ctx_verifier import evidence"),
        ("training", "from ctx_verifier import Model"),
        ("decision", "from ..model import Model"),
        ("formats", "import rclpy.node"),
        ("demo", "from ctx_verifier.cli.options import positive"),
        ("messages", "from ctx_verifier.formats import bag"),
        ("ros", "import zstandard"),
        ("verifier", "from sklearn.svm import SVC"),
    ],
)
def test_the_rule_catches(part, source):
    assert not all(is_allowed(part, name) for name in imports_in(source))


def test_only_messages_knows_the_layout_of_another_stacks_type():
    users = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        if any(".messages.foreign" in name for name in imports_in(path.read_text()))
    }
    assert users == {"messages"}


def test_verifying_needs_only_numpy_and_scipy():
    absent = [*USERS, "cv2", "joblib", "pycocotools", "threadpoolctl", "torch", "tqdm", "yaml"]
    script = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))  # importing any of them now fails
from ctx_verifier import Detections, Frame, Verifier
boxes = Detections([[300, 170, 450, 290], [600, 170, 660, 220]], [0.9, 0.5], ["Car", "Car"])
assert Verifier().verify(Frame(boxes, stamp=0.0)).judged.all()
import numpy
verdict = Verifier().verify(Frame(boxes, image=numpy.zeros((375, 1242, 3), numpy.uint8)))
assert verdict.judged.all() and "needs OpenCV" in str(verdict.notices[0])
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=PACKAGE.parent)
