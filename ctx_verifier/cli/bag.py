"""`ctx-verifier bag`: turn a KITTI sequence into a ROS 2 bag."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from ctx_verifier.cli import options
from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag_paths import STORAGE_BY_SUFFIX

if TYPE_CHECKING:
    from ctx_verifier.recordings import Recording

# Every frame up to the last gets its messages, so a stray huge number must not fill the disk.
MAX_FRAMES = 1_000_000
_MAX_SECONDS = 2**31 - 1

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("detections", type=Path, metavar="DETECTIONS", help="a KITTI tracking file or folder")
    add("-o", "--output", type=Path, required=True, metavar="BAG", help="a folder, .mcap or .db3")
    add("--images", type=Path, metavar="DIR", help="image_02, or the sequence's folder in it")
    add("--calib", type=Path, metavar="PATH", help="the calibration file, or the folder of them")
    add("--storage", choices=list(STORAGE_BY_SUFFIX.values()), help="default: mcap")
    add("--sequences", type=options.sequence_list, metavar="3", help="the one to take of a folder")
    add("--image-size", type=options.image_size, metavar="WxH", help="for frames with no image")
    add("--fps", type=options.positive, default=10.0, help="frames a second (default: 10)")


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from ctx_verifier.formats.bag_calibration import read_projection
    from ctx_verifier.formats.bag_kitti import write_bag
    from ctx_verifier.formats.images import read_image
    from ctx_verifier.frames import Camera, Detections, Frame

    storage = STORAGE_BY_SUFFIX.get(args.output.suffix, args.storage or "mcap")
    if args.storage not in (None, storage):
        raise InputError(f"{args.output}: the suffix does not go with --storage {args.storage}")
    recording = _read_sequence(args)
    calib = args.calib
    if calib and calib.is_dir():
        calib /= f"{recording.name}.txt"
    projection = read_projection(calib) if calib else None
    found = dict(zip(map(int, recording.frame_names or ()), recording.frames, strict=True))
    images = _find_images(args.images, recording.name) if args.images else {}
    count = max([*found, *images], default=-1) + 1
    if not 0 < count <= min(MAX_FRAMES, _MAX_SECONDS * args.fps):
        raise InputError(
            f"{args.detections}: has {count:,} frames at {args.fps:g} a second; a bag takes 1 to "
            f"{MAX_FRAMES:,}, within ROS's range of time"
        )
    if 0 < len(images) < count:
        _log.warning("%s: %d of %d frames have no image", args.images, count - len(images), count)

    camera = next((frame.camera for frame in recording.frames), None)
    if images:
        height, width = read_image(images[min(images)]).shape[:2]
        camera = Camera(width, height)
    nothing = Detections([], [], [])
    frames = (
        (
            Frame(found[n].detections if n in found else nothing, camera, n / args.fps),
            read_image(images[n]) if n in images else None,
        )
        for n in tqdm(range(count), unit="frame", leave=False, disable=not options.show_progress())
    )
    write_bag(args.output, frames, projection, storage)
    print(
        f"{options.plural(count, 'frame')} with {options.plural(len(images), 'image')}. "
        f"Wrote {args.output}"
    )


def _read_sequence(args: argparse.Namespace) -> Recording:
    from ctx_verifier.formats.bag_paths import is_bag
    from ctx_verifier.formats.kitti_tracking import KittiTracking
    from ctx_verifier.formats.read_options import ReadOptions
    from ctx_verifier.formats.sources import open_files
    from ctx_verifier.frames import Camera

    camera = Camera(*args.image_size) if args.image_size else None
    wanted = ReadOptions(args.sequences, camera, args.fps)
    files = None if is_bag(args.detections) else open_files(args.detections, None, wanted)
    if not isinstance(files, KittiTracking):
        raise InputError(f"{args.detections}: a bag is made from a KITTI tracking sequence")
    if len(files.recordings) != 1:
        raise InputError(f"{args.detections}: holds several sequences; pick one with --sequences")
    return files.recordings[0]


def _find_images(root: Path, sequence: str) -> dict[int, Path]:
    from ctx_verifier.formats.images import IMAGE_SUFFIXES

    folder = root / sequence if (root / sequence).is_dir() else root
    images = {
        int(file.stem): file
        for file in sorted(folder.iterdir())
        if file.stem.isdecimal() and file.suffix.lower() in IMAGE_SUFFIXES
    }
    if not images:
        raise InputError(f"{folder}: has no images of {sequence} named by frame, like 000000.png")
    return images
