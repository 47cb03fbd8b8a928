"""The options of every command that reads a bag. They mirror the node's parameters."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from ctx_verifier.errors import InputError

if TYPE_CHECKING:
    from ctx_verifier.formats.bag import BagOptions
    from ctx_verifier.frames import Camera


def add_bag_options(parser: argparse.ArgumentParser) -> None:
    """The options that `bag_options` reads."""
    from ctx_verifier.cli.options import image_size  # that module imports this one

    add = parser.add_argument_group("bags").add_argument
    add("--topic", help="the Detection2DArray topic, if there are several")
    add("--camera-topic", metavar="TOPIC", help="the detector's image or camera_info topic")
    add("--class-names", metavar="NAMES", help="for numeric ids: coco80, coco91, voc or a,b,c")
    add("--network-size", type=image_size, metavar="WxH", help="for boxes in network pixels")
    add("--network-fit", metavar="FIT", help="with --network-size: stretch, letterbox or pad")
    add("--frame-per-message", action="store_true", help="message n is the labels' frame n")
    add(
        "--output-namespace",
        default="/ctx_verifier",
        metavar="NAME",
        help="for the topics that verify adds (default: %(default)s)",
    )


def bag_options(args: argparse.Namespace, camera: Camera | None) -> BagOptions:
    """How the user asks for a bag to be read."""
    from ctx_verifier.formats.bag import BagOptions
    from ctx_verifier.formats.class_lists import class_table
    from ctx_verifier.formats.dialect import NETWORK_FITS, NetworkInput
    from ctx_verifier.frames import Camera

    network = None
    if args.network_size or args.network_fit:
        if not args.network_size or args.network_fit not in NETWORK_FITS:
            raise InputError(
                f"network pixels need --network-size and --network-fit {'|'.join(NETWORK_FITS)}"
            )
        network = NetworkInput(Camera(*args.network_size), args.network_fit)
    return BagOptions(
        args.topic,
        args.camera_topic,
        camera,
        class_table(args.class_names or ""),
        network,
        args.frame_per_message,
        args.output_namespace,
    )
