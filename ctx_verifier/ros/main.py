"""The executable `verifier_node`, and what any of our ROS processes needs to start and stop.

This file loads neither NumPy nor rclpy until it has set their environment.
"""

from __future__ import annotations

import gc
import os
import random
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from ctx_verifier.errors import InputError, what_is_missing

MEMORY_PROFILE = Path(__file__).with_name("fastdds_memory.xml")

_KILTED_RCLPY = 9  # Kilted renamed the profile variable, and warns of the old name
# With any of these variables or files, the user has set Fast DDS up.
_USER_SETTINGS = (
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "RMW_FASTRTPS_USE_QOS_FROM_XML",
    "RMW_FASTRTPS_PUBLICATION_MODE",  # Fast DDS ignores it when QoS comes from a profile
)
_USER_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")

Stopped = Callable[[], bool]

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

_FIRST_PORT, _PORTS_PER_DOMAIN = 7400, 250  # fixed by the DDS wire protocol
_DOMAINS = range(20, 101)  # above those that people pick, below the ephemeral ports
# What could take DDS traffic beyond this machine.
_DISCOVERY_SETTINGS = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_SUPER_CLIENT",
    "ROS_LOCALHOST_ONLY",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "CYCLONEDDS_URI",
)
_claims: list[socket.socket] = []


class StoppedError(Exception):
    """Raised by work that has seen `stopped()`, to end from deep inside. It is no failure."""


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
    return {profile_variable(): str(MEMORY_PROFILE), "RMW_FASTRTPS_USE_QOS_FROM_XML": "1"}


def _serve(argv: list[str], stopped: Stopped) -> None:
    from ctx_verifier.ros.node import VerifierNode

    with closing(VerifierNode(argv)) as node:
        gc.freeze()  # a full collection of all that was imported would stall a frame
        node.run(stopped)


def run_executable(
    name: str, work: Callable[[Stopped], None], argv: list[str] | None = None
) -> int:
    """Run `work(stopped)` with rclpy initialised, and return the exit status.

    `work` should import what it needs itself, and return soon after `stopped()` turns true.
    """
    # rclpy's own handlers shut the context down in the middle of a take; a flag cannot.
    signals: list[int] = []
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    # Before NumPy loads: on matrices this small a pool only spins other cores.
    os.environ.update(dict.fromkeys(_THREAD_POOLS, "1"))
    try:
        _with_rclpy(lambda: work(lambda: bool(signals)), argv)
    except ModuleNotFoundError as error:
        problem = what_is_missing(error)
    except ImportError as error:
        problem = f"this needs ROS 2 Humble or later, with vision_msgs 4.1 or later: {error}"
    except (InputError, OSError) as error:
        problem = str(error)
    else:
        return 0
    finally:
        for number in _STOP_SIGNALS:  # launch sends a second signal while Python exits
            signal.signal(number, signal.SIG_IGN)
    print(f"{name}: error: {' '.join(problem.split())}", file=sys.stderr)
    return 1


def _with_rclpy(work: Callable[[], None], argv: list[str] | None) -> None:
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    try:
        rclpy.init(args=argv, signal_handler_options=SignalHandlerOptions.NO)
    except Exception as error:  # rclpy has a different type for each kind of bad argument
        raise InputError(f"bad ROS arguments: {error}") from error
    try:
        with suppress(StoppedError):
            work()
    finally:
        rclpy.shutdown()


def isolate() -> int:
    """Confine this process and its later children to localhost and an unused domain; return its id.

    For demos, tests and benchmarks. Changes `os.environ`, so call it before `rclpy.init`.
    """
    for name in _DISCOVERY_SETTINGS:
        os.environ.pop(name, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    domain = _claim_domain()
    os.environ["ROS_DOMAIN_ID"] = str(domain)
    return domain


def _claim_domain() -> int:
    """Hold, until exit, a port of a domain's range that DDS does not use, so no two runs meet."""
    for domain in random.SystemRandom().sample(_DOMAINS, len(_DOMAINS)):
        claim = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", _FIRST_PORT + _PORTS_PER_DOMAIN * domain + 9))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return domain
    raise OSError("every ROS domain id is taken by another demo, test or benchmark")
