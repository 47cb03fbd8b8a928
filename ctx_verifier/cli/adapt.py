"""`ctx-verifier adapt`: fit the bundled model to a camera and detector, without labels."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ctx_verifier.cli import options
from ctx_verifier.errors import InputError

if TYPE_CHECKING:
    from ctx_verifier.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "detections",
        type=Path,
        metavar="DETECTIONS",
        help=options.DETECTIONS_HELP,
    )
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the model file to write")
    add("--marks", type=Path, metavar="JSON", help="the marks saved on the page of `review`")
    options.add_score_scale_option(parser)
    options.add_region_option(parser)
    options.add_input_options(parser)
    options.add_image_options(parser, scenes=False)


def run(args: argparse.Namespace) -> None:
    from ctx_verifier.formats.marks import read_marks
    from ctx_verifier.formats.outputs import check_output_file
    from ctx_verifier.formats.sources import read_recordings
    from ctx_verifier.training.adapt import adapt

    check_output_file(args.output, *options.input_paths(args))
    recordings = read_recordings(args.detections, None, options.read_options(args))
    options.warn_of_unused_regions(args, options.frame_ids(recordings))
    marks = read_marks(args.marks, recordings) if args.marks else []
    try:
        model = adapt(
            recordings,
            marks=marks,
            score_scale=args.score_scale,
            ignore_regions=args.ignore_regions,
            jobs=args.jobs or -1,
            progress=options.show_progress(),
        )
    except InputError as error:
        raise InputError(f"{args.detections}: {error}") from None
    model.save(args.output)
    frames = options.plural(sum(len(recording.frames) for recording in recordings), "frame")
    print(_expectation(model))
    print(f"Adapted to {frames} with {model.score_scale} scores. Wrote {args.output}")


def _expectation(model: Model) -> str:
    from ctx_verifier.evaluation.tables import Table, table_text

    rows = model.info["validation"]["marks"]
    if not rows:
        return (
            "With no marks, only the scores change, and nothing measures the gain. "
            "`ctx-verifier review` makes the page on which to mark some tracks."
        )
    cells = [
        [
            row["class"],
            *("{1} to {2} of {0}".format(*row[kind]) for kind in ("ghosts", "real")),
            "set for this recording" if row["cut_set"] else "unchanged: too few telling marks",
        ]
        for row in rows
    ]
    fixed = [
        f"Doubtful {row['class']} boxes at {place} will be pruned: a ghost is fixed there.\n"
        for row in rows
        for place in row["fixed_places"]
    ]
    title = "Marked tracks removed, from the bundled model to this one; each held out of the fit"
    return (
        f"{table_text(Table(title, ['class', 'ghosts', 'real', 'cut'], cells))}\n{''.join(fixed)}"
        "The marked tracks are the doubtful ones, so these are no shares of the whole recording. "
        f"By estimate, each new cut loses under {model.budget.default:.0%} of all objects."
    )
