"""The executable `detector_node`: answers each image with a Detection2DArray of the same stamp."""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

from ctx_verifier.demo.executable import run_node

_POLL_SECONDS = 0.05


def main() -> int:
    """Detect until SIGINT or SIGTERM."""
    parser = argparse.ArgumentParser(prog="detector_node", description=__doc__)
    parser.add_argument("--detector", default="hog", help="hog, or a Hugging Face model")
    parser.add_argument("--min-score", type=float, default=0.3, help="the lowest score to publish")
    parser.add_argument("--listeners", type=int, default=1, help="subscribers to wait for")
    environment = os.environ.copy()

    def work(args: argparse.Namespace, stopped: Callable[[], bool]) -> None:
        os.environ.clear()  # unlike the other nodes, a network may use every core
        os.environ.update(environment)
        _detect(args, stopped)

    return run_node(parser, work)


def _detect(args: argparse.Namespace, stopped: Callable[[], bool]) -> None:
    import rclpy

    from ctx_verifier.demo.detectors import load_detector
    from ctx_verifier.demo.messages import DETECTIONS, IMAGE, TYPES, stamp_of
    from ctx_verifier.messages import cdr
    from ctx_verifier.ros.pictures import Converter

    detect, converter = load_detector(args.detector, args.min_score), Converter()

    def answer(image: Any) -> None:
        found = detect(converter.pixels(image))
        publisher.publish(cdr.encode(found, stamp_of(image), image.header.frame_id))

    node = rclpy.create_node("detector")
    # The camera starts when it sees the publisher, so the subscription comes first.
    node.create_subscription(TYPES[IMAGE], IMAGE, answer, 1)
    publisher = node.create_publisher(TYPES[DETECTIONS], DETECTIONS, 10)
    while not stopped() and publisher.get_subscription_count() < args.listeners:
        time.sleep(_POLL_SECONDS)
    while not stopped():
        rclpy.spin_once(node, timeout_sec=_POLL_SECONDS)


if __name__ == "__main__":
    raise SystemExit(main())
