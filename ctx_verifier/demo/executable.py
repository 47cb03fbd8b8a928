"""What the demo's executables share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile

from ctx_verifier.cli.options import positive
from ctx_verifier.ros.executable import Stopped, run_executable


class StoppedError(Exception):
    """A signal has asked the process to end."""


def add_playback_options(parser: argparse.ArgumentParser) -> None:
    """The options of the player and the camera."""
    add = parser.add_argument
    add("--rate", type=positive, default=1.0, help="a factor on the speed of a recording")
    add("--loop", action="store_true", help="start again at the end")
    add("--recorded", action="store_true", help="keep in step with `ctx-verifier demo`")


def run_node(
    parser: argparse.ArgumentParser, work: Callable[[argparse.Namespace, Stopped], None]
) -> int:
    """Call `work(args, stopped)` with ROS initialised, and return the exit status.

    Settings are plain arguments: as ROS parameters, paths and names like 0008 would be numbers.
    """
    args = parser.parse_args(list(takewhile(lambda word: word != "--ros-args", sys.argv[1:])))

    def until_stopped(stopped: Stopped) -> None:
        with suppress(StoppedError):
            work(args, stopped)

    return run_executable(parser.prog, until_stopped)
