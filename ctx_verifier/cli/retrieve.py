"""`ctx-verifier retrieve`: find and draw the pairs of boxes arranged most like a given pair."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ctx_verifier.cli import options
from ctx_verifier.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ctx_verifier.images.overlay import Tile
    from ctx_verifier.papers.inoue.retrieval import Hit, Pair
    from ctx_verifier.recordings import Recording

_MAX_TOP = 300  # The most pairs on one contact sheet, which is built in memory.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("detections", type=Path, metavar="DETECTIONS", help=options.DETECTIONS_HELP)
    add("--model", required=True, help="a model trained with --method mrf")
    add("--query", required=True, metavar="[SEQUENCE/]FRAME", help="a frame number or image name")
    add(
        "--boxes", type=_box_pair, metavar="I,J", help="its boxes, from 0 (default: the two surest)"
    )
    add("-o", "--output", type=Path, metavar="SHEET", help="the contact sheet, .png or .jpg")
    add("--top", type=int, default=11, metavar="N", help="how many pairs (default: 11)")
    add("--any-class", action="store_true", help="also rank pairs of other classes")
    add(
        "--min-probability",
        type=_share,
        default=0.5,
        metavar="P",
        help="leave out boxes less likely to be true than this (default: 0.5)",
    )
    add(
        "--scene-weight",
        type=_share,
        metavar="W",
        help="the scene's share of the distance (default: 0.5 with --scene-model, else 0)",
    )
    options.add_input_options(parser)
    options.add_image_options(parser)


def run(args: argparse.Namespace) -> None:
    """Print the ranking, and write the contact sheet if one is asked for."""
    from ctx_verifier.formats.sources import read_recordings
    from ctx_verifier.papers.inoue.retrieval import retrieve
    from ctx_verifier.screening import Screen

    _check_options(args)
    model = options.load_model(args)
    recordings = read_recordings(args.detections, None, options.read_options(args))
    query = _query(recordings, args.query, args.boxes)
    weight = args.scene_weight
    if weight is None:
        weight = 0.5 if args.scene_model else 0.0
    hits = retrieve(
        model.method,
        Screen(model.classes, model.score_scale),
        options.add_scenes(args, recordings) if weight else recordings,
        query,
        scene_weight=weight,
        min_probability=args.min_probability,
        any_class=args.any_class,
    )[: args.top]
    if args.output:
        from ctx_verifier.images.overlay import write_contact_sheet

        write_contact_sheet(args.output, _tiles(recordings, query, hits))
    print(f"query           {_describe(recordings, query)}")
    for rank, hit in enumerate(hits, 1):
        print(f"{rank:5}  {hit.distance:.5f}  {_describe(recordings, hit.pair)}")
    if not hits:
        print("no other frame has such a pair; try --any-class or a lower --min-probability")


def _box_pair(text: str) -> tuple[int, int]:
    numbers = re.fullmatch(r"(\d{1,9}), ?(\d{1,9})", text.strip())
    if numbers is None:
        raise argparse.ArgumentTypeError(f"expected two box numbers, such as 0,2, not {text!r}")
    return int(numbers[1]), int(numbers[2])


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")
    return float(text)


def _check_options(args: argparse.Namespace) -> None:
    from ctx_verifier.formats.outputs import check_output_file

    if not 1 <= args.top <= _MAX_TOP:
        raise InputError(f"--top is from 1 to {_MAX_TOP}, not {args.top}")
    if args.scene_weight and not args.scene_model:
        raise InputError("--scene-weight needs --images and --scene-model")
    if args.output:
        if args.output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise InputError(f"{args.output}: a contact sheet is a .png or .jpg file")
        check_output_file(args.output, *options.input_paths(args))
        if (
            args.images
            and args.output.exists()
            and args.output.resolve().is_relative_to(args.images.resolve())
        ):
            raise InputError(f"{args.output}: the sheet would overwrite one of the images")


def _frame_name(recording: Recording, index: int) -> str:
    return recording.frame_names[index] if recording.frame_names else str(index)


def _query(recordings: list[Recording], text: str, boxes: tuple[int, int] | None) -> Pair:
    from ctx_verifier.formats.read_options import unpadded
    from ctx_verifier.papers.inoue.retrieval import Pair

    def key(name: str) -> tuple[str, ...]:
        return tuple(unpadded(part) for part in re.sub(r"\.[A-Za-z]+$", "", name).split("/"))

    wanted = key(text)
    found = [
        (drive, index)
        for drive, recording in enumerate(recordings)
        for index in range(len(recording.frames))
        if key(f"{recording.name}/{_frame_name(recording, index)}")[-len(wanted) :] == wanted
    ]
    if len(found) != 1:
        cause = "is in several sequences: write SEQUENCE/FRAME" if found else "has no detections"
        raise InputError(f"--query: the frame {text} {cause}")
    drive, index = found[0]
    detections = recordings[drive].frames[index].detections
    chosen = boxes or (-detections.scores).argsort(kind="stable")[:2].tolist()
    if len(chosen) < 2 or max(chosen) >= len(detections):
        raise InputError(
            f"--boxes: the query needs two of the boxes of {text}, which has {len(detections)}, "
            "numbered from 0"
        )
    return Pair(drive, index, *chosen)


def _describe(recordings: list[Recording], pair: Pair) -> str:
    recording = recordings[pair.recording]
    classes = recording.frames[pair.frame].detections.classes
    return (
        f"{recording.name}/{_frame_name(recording, pair.frame)}  boxes {pair.first},{pair.second}  "
        f"{classes[pair.first]}, {classes[pair.second]}"
    )


def _tiles(recordings: list[Recording], query: Pair, hits: list[Hit]) -> Iterator[Tile]:
    """The query, then the hits. A frame without an image has its boxes drawn on grey."""
    import numpy as np

    from ctx_verifier.images.overlay import Tile

    ranked = [(f"{rank}: {hit.distance:.4f}", hit.pair) for rank, hit in enumerate(hits, 1)]
    for heading, pair in [("query", query), *ranked]:
        recording = recordings[pair.recording]
        frame, name = recording.frames[pair.frame], _frame_name(recording, pair.frame)
        title = f"{heading}  {recording.name}/{name}"
        image = recording.images(pair.frame) if recording.images else None
        if image is None:
            assert frame.camera is not None  # Retrieval has refused frames without one.
            image = np.full((frame.camera.height, frame.camera.width, 3), 90, dtype=np.uint8)
            title += "  (no image)"
        yield Tile(image, frame.detections.select(np.array([pair.first, pair.second])), title)
