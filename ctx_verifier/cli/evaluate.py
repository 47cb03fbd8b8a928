"""`ctx-verifier evaluate`: score detections against labels, raw and verified."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from ctx_verifier.cli import options
from ctx_verifier.errors import InputError

if TYPE_CHECKING:
    from ctx_verifier.evaluation.evaluate import Comparison


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("detections", type=Path, metavar="DETECTIONS", help=options.DETECTIONS_HELP)
    add("labels", type=Path, metavar="LABELS", help=options.LABELS_HELP)
    add("--protocol", choices=options.PROTOCOLS, help=options.PROTOCOL_HELP)
    add("--json", action="store_true", help="print the figures as JSON")
    add("--report", type=Path, metavar="HTML", help="also write one self-contained page")
    options.add_verifier_options(parser, "a model file or `bundled`, to compare with the raw boxes")
    options.add_input_options(parser)
    options.add_image_options(parser)


def run(args: argparse.Namespace) -> None:
    from ctx_verifier.evaluation.tables import as_text
    from ctx_verifier.formats.outputs import check_output_file, write_file

    if args.report:
        check_output_file(args.report, *options.input_paths(args))
    comparison = _compare(args)
    if args.report:
        from ctx_verifier.evaluation.report import render

        write_file(args.report, render(comparison, args.detections.resolve().name))
    print(json.dumps(comparison.to_json(), indent=2) if args.json else as_text(comparison))


def _compare(args: argparse.Namespace) -> Comparison:
    from ctx_verifier.evaluation.evaluate import Comparison, evaluate
    from ctx_verifier.evaluation.runs import count_notices, verify_recordings
    from ctx_verifier.formats.sources import default_protocol, read_recordings

    tuned = args.max_recall_loss is not None or args.score_scale or args.no_history
    if args.model is None and (
        tuned or args.no_appearance or args.scene_model or args.ignore_regions
    ):
        raise InputError("these options set up a verifier: add --model FILE or --model bundled")
    verifier = None if args.model is None else options.make_verifier(args)
    bag_images = verifier is not None and bool(args.report or options.reads_images(verifier))
    reading = options.read_options(args, bag_images=bag_images)
    recordings = read_recordings(args.detections, args.labels, reading)
    verdicts = None
    if verifier:
        options.warn_of_unused_regions(args, options.frame_ids(recordings))
        recordings = options.add_scenes(args, recordings, verifier.model)
        verdicts = verify_recordings(
            verifier, recordings, jobs=args.jobs or -1, progress=options.show_progress()
        )
        options.warn_of(count_notices(verdicts))
    usual = default_protocol(args.labels)
    protocol = args.protocol or usual
    # The mean of COCO and YOLO is over all their classes; KITTI labels more than detectors report.
    figures = evaluate(
        recordings,
        verdicts,
        protocol,
        every_class=usual == "voc",
        score_scale=args.score_scale,
        progress=options.show_progress(),
    )
    if not figures.raw:
        raise InputError(f"{args.labels}: has no object that counts under the {protocol} protocol")
    return Comparison(recordings, figures, verifier, verdicts)
