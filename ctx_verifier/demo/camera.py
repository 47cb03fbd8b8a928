"""The executable `camera_node`: publishes a camera's images, as fast as a detector answers."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from itertools import chain, islice

from ctx_verifier.cli.options import positive
from ctx_verifier.demo.executable import add_playback_options, run_node


def main() -> int:
    """Publish until the source ends, or until SIGINT or SIGTERM."""
    parser = argparse.ArgumentParser(prog="camera_node", description=__doc__)
    parser.add_argument("--source", default="0", help="a device, a video file or an image folder")
    parser.add_argument("--fps", type=positive, default=10.0, help="the frame rate of a folder")
    parser.add_argument("--frames", type=int, help="stop after this many")
    add_playback_options(parser)
    return run_node(parser, _film)


def _film(args: argparse.Namespace, stopped: Callable[[], bool]) -> None:
    from ctx_verifier.demo.footage import is_device, read_footage
    from ctx_verifier.demo.messages import DETECTIONS, IMAGE, RECORDED, camera_messages
    from ctx_verifier.demo.playback import Playback

    live = is_device(args.source)
    footage = read_footage(args.source, args.fps)
    first = next(footage)  # a bad source fails now, not after the detector has loaded
    footage = footage if live else chain([first], footage)
    # The detector takes the images; when recorded, so does the verifier, to draw on them.
    listeners, answers = {IMAGE: 1 + args.recorded}, RECORDED if args.recorded else DETECTIONS
    playback = Playback("camera", listeners, answers, args.rate, stopped)
    while True:
        for seconds, pixels in islice(footage, args.frames):
            if not live:
                playback.keep_time(seconds)
            for topic, message in camera_messages(pixels, round(seconds * 1e9)).items():
                playback.publish(topic, message, is_frame=topic == IMAGE)
            playback.wait_for_answer()  # before the next image is taken, so that it is fresh
        if live or not args.loop:
            return playback.finish()
        playback.rewind()
        footage = read_footage(args.source, args.fps)


if __name__ == "__main__":
    raise SystemExit(main())
