"""`ctx-verifier adapt`: fit the bundled model to a camera and detector, without labels."""

from __future__ import annotations

import argparse
from pathlib import Path

from ctx_verifier.cli import options
from ctx_verifier.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "detections",
        type=Path,
        metavar="DETECTIONS",
        help="a KITTI tracking file or folder, or a bag",
    )
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the model file to write")
    options.add_score_scale_option(parser)
    options.add_input_options(parser)
    options.add_image_options(parser, scenes=False)


def run(args: argparse.Namespace) -> None:
    from ctx_verifier.formats.outputs import check_output_file
    from ctx_verifier.formats.sources import read_recordings
    from ctx_verifier.training.adapt import adapt

    check_output_file(args.output, *options.input_paths(args))
    recordings = read_recordings(args.detections, None, options.read_options(args))
    try:
        model = adapt(
            recordings,
            score_scale=args.score_scale,
            jobs=args.jobs or -1,
            progress=options.show_progress(),
        )
    except InputError as error:
        raise InputError(f"{args.detections}: {error}") from None
    model.save(args.output)
    frames = options.plural(sum(len(recording.frames) for recording in recordings), "frame")
    print(f"Adapted to {frames} with {model.score_scale} scores. Wrote {args.output}")
