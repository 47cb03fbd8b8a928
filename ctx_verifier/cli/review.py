"""`ctx-verifier review`: a page that shows what the verifier does, and takes a person's marks."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

from ctx_verifier.cli import options

_MAX_CAVEATS = 3  # The commonest warnings are on the page too.

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("detections", type=Path, metavar="DETECTIONS", help=options.DETECTIONS_HELP)
    add("-o", "--output", type=Path, required=True, metavar="HTML", help="the page to write")
    add("--all-frames", action="store_true", help="never sample frames, however long it takes")
    options.add_verifier_options(parser)
    options.add_input_options(parser)
    options.add_image_options(parser)


def run(args: argparse.Namespace) -> None:
    from ctx_verifier.evaluation.cards import choose_cards
    from ctx_verifier.evaluation.review import render
    from ctx_verifier.evaluation.runs import count_notices, verify_recordings
    from ctx_verifier.evaluation.stretches import in_stretches
    from ctx_verifier.evaluation.tracks import BoxTable
    from ctx_verifier.formats.outputs import check_output_file, write_file
    from ctx_verifier.formats.read_options import word_for_commands
    from ctx_verifier.formats.sources import read_recordings

    check_output_file(args.output, *options.input_paths(args))
    verifier, progress = options.make_verifier(args), options.show_progress()
    recordings = read_recordings(args.detections, None, options.read_options(args))
    options.warn_of_unused_regions(args, options.frame_ids(recordings))
    frames = sum(len(recording.frames) for recording in recordings)
    verified, inside, caveats = recordings, frames, []
    if options.reads_images(verifier) and not args.all_frames:
        verified, inside = in_stretches(recordings)
    if inside < frames:
        sampling = (
            f"only {inside:,} of the {frames:,} frames are verified and counted, in evenly spaced "
            "stretches; --all-frames takes them all"
        )
        _log.warning("to save time, %s", sampling)
        caveats.append(f"To save time, {sampling}.")
    verified = options.add_scenes(args, verified, verifier.model)
    verdicts = verify_recordings(verifier, verified, jobs=args.jobs or -1, progress=progress)
    notices = count_notices(verdicts)
    options.warn_of(notices)
    caveats += [
        f"In {options.plural(count, 'frame')}: {word_for_commands(notice)}."
        for notice, count in notices.most_common(_MAX_CAVEATS)
    ]
    table = BoxTable.of(verified, verdicts)
    cards, name = choose_cards(table), args.detections.resolve().name
    write_file(
        args.output, render(recordings, verdicts, table, cards, name, caveats, progress=progress)
    )
    sampled = f", a sample of {len(table.lengths):,}" if len(cards) < len(table.lengths) else ""
    print(
        f"{options.plural(frames, 'frame')}: {options.plural(len(cards), 'card')}{sampled}. "
        f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.1f} MB); open it in a browser"
    )
