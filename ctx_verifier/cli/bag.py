"""`ctx-verifier bag`: turn a KITTI, MOT or YOLO sequence into a ROS 2 bag."""

from __future__ import annotations

import argparse
from pathlib import Path

from ctx_verifier.cli import options
from ctx_verifier.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("detections", type=Path, metavar="DETECTIONS", help="a sequence's file or folder")
    add("-o", "--output", type=Path, required=True, metavar="BAG", help="a folder, .mcap or .db3")
    add("--images", type=Path, metavar="DIR", help="image_02, or the sequence's folder in it")
    add("--calib", type=Path, metavar="PATH", help="the calibration file, or the folder of them")
    add("--storage", choices=["mcap", "sqlite3"], help="default: mcap")
    add("--sequences", type=options.sequence_list, metavar="3", help="the one to take of a folder")
    add("--image-size", type=options.image_size, metavar="WxH", help="for frames with no image")
    add("--fps", type=options.positive, help="frames a second (default: seqinfo.ini's, or 10)")


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from ctx_verifier.formats.bag import STORAGE_BY_SUFFIX
    from ctx_verifier.formats.bag.kitti import read_projection, write_bag
    from ctx_verifier.formats.kitti.sequence import KittiSequence
    from ctx_verifier.formats.read_options import ReadOptions
    from ctx_verifier.frames import Camera

    storage = STORAGE_BY_SUFFIX.get(args.output.suffix, args.storage or "mcap")
    if args.storage not in (None, storage):
        raise InputError(f"{args.output}: the suffix does not go with --storage {args.storage}")
    camera = Camera(*args.image_size) if args.image_size else None
    wanted = ReadOptions(args.sequences, camera, args.fps)
    sequence = KittiSequence(args.detections, None, args.images, wanted)
    calib = args.calib
    if calib and calib.is_dir():
        calib /= f"{sequence.recording.name}.txt"
    projection = read_projection(calib) if calib else None
    # From the first frame even if it is empty, so that counting frames gives the labels' numbers.
    numbers = range(sequence.first, sequence.numbers.stop)
    shown = tqdm(numbers, unit="frame", leave=False, disable=not options.show_progress())
    write_bag(args.output, map(sequence.shot, shown), projection, storage, sequence.fps)
    print(
        f"{options.plural(len(numbers), 'frame')} with "
        f"{options.plural(len(sequence.images), 'image')}. Wrote {args.output}"
    )
