"""The demo's executables: `player_node`, `camera_node` and `detector_node`.

Their settings are plain arguments: as ROS parameters, names like 0008 would be numbers. Each
imports what it needs only once `run_executable` has set up the process.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from pathlib import Path

from ctx_verifier.cli import options
from ctx_verifier.ros.main import Stopped, run_executable


def player() -> int:
    """Publish a drive's images and detections."""
    parser = argparse.ArgumentParser(prog="player_node", description=player.__doc__)
    parser.add_argument("--drive", type=Path, help="a bag or a sequence (default: generated)")
    parser.add_argument("--images", type=Path, help="the images of a KITTI, MOT or YOLO sequence")
    _add_pace_options(parser)
    options.add_input_options(parser)

    def work(args: argparse.Namespace, stopped: Stopped) -> None:
        from ctx_verifier.demo.drives import open_drive
        from ctx_verifier.demo.nodes import Pace, play_drive

        drive = open_drive(args.drive, None, args.images, options.read_options(args))
        play_drive(drive, Pace(args.rate, args.loop, args.recorded), stopped)

    return _run(parser, work)


def camera() -> int:
    """Publish a camera's images, as fast as a detector answers."""
    parser = argparse.ArgumentParser(prog="camera_node", description=camera.__doc__)
    add = parser.add_argument
    add("--source", default="0", help="a device, a video file or an image folder")
    add("--fps", type=options.positive, default=10.0, help="the frame rate of a folder")
    add("--frames", type=int, help="stop after this many")
    _add_pace_options(parser)

    def work(args: argparse.Namespace, stopped: Stopped) -> None:
        from ctx_verifier.demo.nodes import Pace, play_camera

        pace = Pace(args.rate, args.loop, args.recorded)
        play_camera(args.source, args.fps, args.frames, pace, stopped)

    return _run(parser, work)


def detector() -> int:
    """Answer each image with a Detection2DArray of the same stamp."""
    parser = argparse.ArgumentParser(prog="detector_node", description=detector.__doc__)
    parser.add_argument(
        "--detector", default="hog", help="hog, a YOLO's .onnx file, or a Hugging Face model"
    )
    parser.add_argument("--class-names", help="an .onnx file's: coco80, voc, a,b,c or a file")
    parser.add_argument("--min-score", type=float, default=0.3, help="the lowest score to publish")
    parser.add_argument("--listeners", type=int, default=1, help="subscribers to wait for")
    environment = os.environ.copy()

    def work(args: argparse.Namespace, stopped: Stopped) -> None:
        os.environ.clear()  # unlike the other nodes, a network may use every core
        os.environ.update(environment)
        from ctx_verifier.demo.detectors import load_detector
        from ctx_verifier.demo.nodes import serve_detector

        detect = load_detector(args.detector, args.min_score, options.class_names(args))
        serve_detector(detect, args.listeners, stopped)

    return _run(parser, work)


def _add_pace_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--rate", type=options.positive, default=1.0, help="a factor on the speed of a recording")
    add("--loop", action="store_true", help="start again at the end")
    add("--recorded", action="store_true", help="keep in step with `ctx-verifier demo`")


def _run(
    parser: argparse.ArgumentParser, work: Callable[[argparse.Namespace, Stopped], None]
) -> int:
    """Call `work(args, stopped)` with ROS initialised, and return the exit status."""
    args = parser.parse_args(list(takewhile(lambda word: word != "--ros-args", sys.argv[1:])))
    return run_executable(parser.prog, partial(work, args))


if __name__ == "__main__":  # as `ctx-verifier demo` starts them
    executables = {"player": player, "camera": camera, "detector": detector}
    sys.exit(executables[sys.argv.pop(1)]())
