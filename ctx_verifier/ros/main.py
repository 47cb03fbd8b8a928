"""The executable `verifier_node`."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import closing

from ctx_verifier.errors import InputError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def main(argv: list[str] | None = None) -> int:
    """Run the node until SIGINT or SIGTERM."""
    # rclpy's own handlers shut the context down in the middle of a take; a flag cannot.
    signals: list[int] = []
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    # Before NumPy loads: on matrices this small a pool only spins other cores.
    os.environ.update(dict.fromkeys(_THREAD_POOLS, "1"))
    try:
        _run(argv, lambda: bool(signals))
    except (InputError, OSError) as error:
        print(f"verifier_node: error: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    finally:
        for number in _STOP_SIGNALS:  # launch sends a second signal while Python exits
            signal.signal(number, signal.SIG_IGN)
    return 0


def _run(argv: list[str] | None, stopped: Callable[[], bool]) -> None:
    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions

        from ctx_verifier.ros.node import VerifierNode
    except ImportError as error:
        raise InputError(
            f"the node needs ROS 2 Humble or later, with vision_msgs: {error}"
        ) from error
    try:
        rclpy.init(args=argv, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"bad ROS arguments: {error}") from error
    try:
        with closing(VerifierNode()) as node:
            gc.freeze()  # a full collection of all that was imported would stall a frame
            node.run(stopped)
    finally:
        rclpy.shutdown()
