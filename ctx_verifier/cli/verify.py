"""`ctx-verifier verify`: rescore and prune detections, and write them in the same format."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ctx_verifier.cli import options
from ctx_verifier.errors import InputError

if TYPE_CHECKING:
    from ctx_verifier.evaluation.summary import Summary
    from ctx_verifier.verifier import Verifier

_log = logging.getLogger(__name__)


class _Counts(NamedTuple):
    """What became of the input.

    passed: the boxes that could not be judged, and are written unchanged.
    looked: the frames in which pixels were evidence.
    """

    frames: int
    boxes: int
    kept: int
    passed: int
    looked: int
    classes: Summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detections", type=Path, metavar="DETECTIONS", help=options.DETECTIONS_HELP)
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="the file, folder or bag to write"
    )
    parser.add_argument("--keep-all", action="store_true", help="rescore, but prune nothing")
    options.add_verifier_options(parser)
    options.add_input_options(parser)
    options.add_image_options(parser)


def run(args: argparse.Namespace) -> None:
    from ctx_verifier.evaluation.tables import table_text
    from ctx_verifier.formats.bag import is_bag
    from ctx_verifier.formats.outputs import refuse_overwrite

    refuse_overwrite(Path(args.output), *options.input_paths(args))
    verifier = options.make_verifier(args, prune=not args.keep_all)
    verify = _verify_bag if is_bag(args.detections) else _verify_files
    frames, boxes, kept, passed, looked, classes = verify(args, verifier)
    pixels = (
        f"used in {options.plural(looked, 'frame')}" if verifier.uses_appearance else "not used"
    )
    print(
        f"{options.plural(frames, 'frame')}: kept {kept:,} of {boxes:,} boxes "
        f"({passed:,} passed unchanged), pruned {boxes - kept:,}."
        f" Pixels were {pixels}. Wrote {args.output}"
    )
    if (table := classes.table(pruning=verifier.prune)).rows:
        print(f"\n{table_text(table)}")


def _verify_files(args: argparse.Namespace, verifier: Verifier) -> _Counts:
    from ctx_verifier.evaluation.runs import count_notices, verify_recordings
    from ctx_verifier.evaluation.summary import Summary
    from ctx_verifier.formats.outputs import write_file, write_folder
    from ctx_verifier.formats.sources import open_files

    if args.images and not (options.reads_images(verifier) or args.no_appearance):
        _log.warning("the model was not trained on images, so --images gives only their size")
    files = open_files(args.detections, None, options.read_options(args))
    options.warn_of_unused_regions(args, [])
    recordings = options.add_scenes(args, files.recordings, verifier.model)
    verdicts = verify_recordings(
        verifier, recordings, jobs=args.jobs or -1, progress=options.show_progress()
    )
    texts, output = files.rewritten(verdicts), Path(args.output)
    if list(texts) != [args.detections] or output.is_dir() or args.output.endswith("/"):
        write_folder(output, texts, args.detections)
    else:
        write_file(output, texts[args.detections])
    options.warn_of(count_notices(verdicts))
    answers = [verdict for run in verdicts for verdict in run]
    return _Counts(
        frames=len(answers),
        boxes=sum(len(verdict.input) for verdict in answers),
        kept=sum(int(verdict.keep.sum()) for verdict in answers),
        passed=sum(int((~verdict.judged).sum()) for verdict in answers),
        looked=sum(bool(verdict.looked.any()) for verdict in answers),
        classes=Summary.of(verdicts),
    )


def _verify_bag(args: argparse.Namespace, verifier: Verifier) -> _Counts:
    from ctx_verifier.formats.bag import bag_name
    from ctx_verifier.formats.bag.verify import verify_bag
    from ctx_verifier.formats.sources import BAG_HAS_IMAGES

    if args.images:
        raise InputError(f"{args.images}: {BAG_HAS_IMAGES}")
    classify = options.scene_classifier(args, verifier.model)
    reading = options.read_options(args)
    reading.pick([bag_name(args.detections)], args.detections)  # Checks --sequences.
    output, progress = Path(args.output), options.show_progress()
    done = verify_bag(args.detections, output, verifier, reading.bag, progress, classify)
    options.warn_of(done.notices)
    options.warn_of_unused_regions(args, done.frame_ids)
    return _Counts(done.frames, done.boxes, done.kept, done.passed, done.looked, done.classes)
