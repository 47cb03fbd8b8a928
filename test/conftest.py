"""The environment that every test, and every process that a test starts, runs in."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

TESTS = Path(__file__).resolve().parent
sys.path.append(str(TESTS))
pytest.register_assert_rewrite("support")

from support.needs import lacking, need_ros

for wider_discovery in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
    os.environ.pop(wider_discovery, None)
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
# Off the default domain, and apart from another run. Ids above 101 clash with ephemeral ports.
os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 101)
# Without this, rclpy silently corrupts an int that is put in a float field.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
# ROS from wheels keeps its package index in the virtual environment.
os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real labels and detections."""
    folder = Path(os.environ.get("CTX_DATA") or TESTS.parent.parent / "shared" / "data")
    if not folder.is_dir():
        lacking(f"the real data, which is not at {folder}: set CTX_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def street_model():
    """The default method, trained on generated drives from KITTI's camera."""
    from support.models import trained

    return trained("context")


@pytest.fixture(scope="session", params=["context", "cautious", "mrf"])
def any_model(request):
    """Each method in turn, trained on the same drives."""
    from support.models import trained

    return trained(request.param)


@pytest.fixture(scope="session")
def foreign_packages(tmp_path_factory):
    """From here on, this process and its children have stand-ins for other stacks' messages."""
    need_ros()
    if not (Path(sys.prefix) / "share/rosidl_generator_c").is_dir():
        lacking("ROS from wheels, whose generators build message packages")
    from support.foreign import build_packages

    folder = build_packages(tmp_path_factory.mktemp("messages"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield folder.parent
