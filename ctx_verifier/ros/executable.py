"""The shell of a ROS executable: one core, a clean stop on signals, and errors in one line."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable

from ctx_verifier.errors import InputError

Stopped = Callable[[], bool]

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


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
        work()
    finally:
        rclpy.shutdown()
