"""What the demo's executables share."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from ctx_verifier.cli.options import positive
from ctx_verifier.errors import InputError

_Work = Callable[[argparse.Namespace, Callable[[], bool]], None]


class StoppedError(Exception):
    """A signal has asked the process to end."""


def add_playback_options(parser: argparse.ArgumentParser) -> None:
    """The options of the player and the camera."""
    add = parser.add_argument
    add("--rate", type=positive, default=1.0, help="a factor on the speed of a recording")
    add("--loop", action="store_true", help="start again at the end")
    add("--recorded", action="store_true", help="keep in step with `ctx-verifier demo`")


def run_node(parser: argparse.ArgumentParser, work: _Work, *, one_thread: bool = True) -> int:
    """Call `work(args, stopped)` with ROS initialised, and return the exit status.

    Settings are plain arguments: as ROS parameters, paths and names like 0008 would be numbers.
    """
    own = sys.argv[1 : sys.argv.index("--ros-args") if "--ros-args" in sys.argv else None]
    args = parser.parse_args(own)
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    if one_thread:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        with suppress(StoppedError):
            work(args, lambda: bool(signals))
    except (InputError, OSError) as error:
        print(f"{parser.prog}: error: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    finally:
        rclpy.shutdown()
    return 0
