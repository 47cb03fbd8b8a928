"""The executable `player_node`: publishes a drive's images and detections."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

from ctx_verifier.cli.options import add_input_options, read_options
from ctx_verifier.demo.executable import add_playback_options, run_node


def main() -> int:
    """Play until the drive ends, or until SIGINT or SIGTERM."""
    parser = argparse.ArgumentParser(prog="player_node", description=__doc__)
    parser.add_argument("--drive", type=Path, help="a bag or KITTI detections (default: generated)")
    parser.add_argument("--images", type=Path, help="the images of KITTI detections")
    add_playback_options(parser)
    add_input_options(parser)
    return run_node(parser, _play)


def _play(args: argparse.Namespace, stopped: Callable[[], bool]) -> None:
    from ctx_verifier.demo.drives import open_drive
    from ctx_verifier.demo.messages import DETECTIONS, RECORDED
    from ctx_verifier.demo.playback import Playback

    drive = open_drive(args.drive, None, args.images, read_options(args))
    # When recorded, the verifier's two subscriptions and the recorder take the detections.
    listeners = {DETECTIONS: 3 if args.recorded else 1, drive.image_topic: int(args.recorded)}
    playback = Playback(
        "player", listeners, RECORDED if args.recorded else None, args.rate, stopped
    )
    while True:
        for seconds, topic, message in drive.events():
            playback.keep_time(seconds)
            playback.publish(topic, message, is_frame=topic == DETECTIONS)
        if not args.loop:
            return playback.finish()
        playback.rewind()


if __name__ == "__main__":
    raise SystemExit(main())
