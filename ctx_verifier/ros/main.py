"""The executable `verifier_node`."""

from __future__ import annotations

import gc
import os
import sys
from contextlib import closing, suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from ctx_verifier.ros.executable import Stopped, run_executable

_KILTED_RCLPY = 9  # Kilted renamed the profile variable, and warns of the old name
_USER_SETTINGS = (
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "RMW_FASTRTPS_USE_QOS_FROM_XML",
    "RMW_FASTRTPS_PUBLICATION_MODE",  # Fast DDS ignores it when QoS comes from a profile
)
_USER_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")


def main(argv: list[str] | None = None) -> int:
    """Run the node until SIGINT or SIGTERM."""
    with suppress(PackageNotFoundError):  # a missing ROS is reported below
        os.environ.update(memory_profile())
    return run_executable("verifier_node", partial(_serve, argv or sys.argv), argv)


def profile_variable() -> str:
    """The environment variable in which this ROS looks for a Fast DDS profile."""
    renamed = int(version("rclpy").split(".")[0]) >= _KILTED_RCLPY
    return "FASTDDS_DEFAULT_PROFILES_FILE" if renamed else "FASTRTPS_DEFAULT_PROFILES_FILE"


def memory_profile() -> dict[str, str]:
    """The environment that loads our Fast DDS profile; empty if the user has set Fast DDS up."""
    if any(map(os.environ.get, _USER_SETTINGS)) or any(Path(f).exists() for f in _USER_FILES):
        return {}
    return {
        profile_variable(): str(Path(__file__).with_name("fastdds_memory.xml")),
        "RMW_FASTRTPS_USE_QOS_FROM_XML": "1",
    }


def _serve(argv: list[str], stopped: Stopped) -> None:
    from ctx_verifier.ros.node import VerifierNode

    with closing(VerifierNode(argv)) as node:
        gc.freeze()  # a full collection of all that was imported would stall a frame
        node.run(stopped)
