"""`ctx-verifier demo`: play a drive or a camera through the node, and record a video."""

from __future__ import annotations

import argparse
import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ctx_verifier.cli import options
from ctx_verifier.errors import InputError

if TYPE_CHECKING:
    from ctx_verifier.demo.drives import Drive
    from ctx_verifier.demo.recorder import Transcript
    from ctx_verifier.demo.session import Command, FrameCounts, Plan
    from ctx_verifier.verifier import Verifier

OUTPUTS = ("demo.mp4", "summary.txt", "detections.txt", "verified.txt")
# Added to --timeout for the first frame: without and with a detector to download.
_START_SECONDS, _DOWNLOAD_SECONDS = 30, 600
# At its default budget the bundled model prunes next to nothing, which would leave nothing to see.
_GENERATED_STREET_BUDGET = 0.05
# The options that are passed on to the player, and to the verifier as parameters.
_PLAYER_OPTIONS = ("images", "sequences", "image_size", "topic", "camera_topic", "class_names")
_NODE_OPTIONS = (
    "model",
    "max_recall_loss",
    "score_scale",
    "scene_model",
    "class_names",
    "network_size",
    "network_fit",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "detections",
        type=Path,
        nargs="?",
        metavar="DETECTIONS",
        help="a KITTI tracking file or folder, or a bag (default: a generated street)",
    )
    add("labels", type=Path, nargs="?", metavar="LABELS", help="KITTI labels, to score the answers")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("demo_output"),
        metavar="DIR",
        help="for the video, the summary and the boxes (default: %(default)s)",
    )
    add("--show", action="store_true", help="also show the overlay in a window")
    add("--rate", type=options.positive, default=1.0, help="a factor on the speed of playing")
    add(
        "--timeout",
        type=options.positive,
        default=30.0,
        metavar="SECONDS",
        help="how long a frame may take (default: %(default)g)",
    )
    add = parser.add_argument_group("camera, in place of DETECTIONS").add_argument
    add("--camera", metavar="SOURCE", help="a device such as 0, a video file or an image folder")
    add("--detector", metavar="NAME", help="hog (the default), or a Hugging Face detection model")
    add("--min-score", type=float, metavar="SCORE", help="the detector's threshold (default: 0.3)")
    add("--frames", type=int, metavar="N", help="stop after this many (default: at Ctrl-C)")
    options.add_verifier_options(parser)
    options.add_input_options(parser)
    options.add_image_options(parser)


def run(args: argparse.Namespace) -> None:
    from ctx_verifier.atomic import atomic_output
    from ctx_verifier.demo.drives import open_drive
    from ctx_verifier.demo.recorder import Transcript
    from ctx_verifier.demo.session import record
    from ctx_verifier.formats.outputs import check_output_file

    _check_choices(args)
    footage = Path(args.camera) if args.camera and Path(args.camera).is_file() else None
    for name in OUTPUTS:
        check_output_file(args.output / name, footage, *options.input_paths(args))
    if (args.detections, args.camera, args.model, args.max_recall_loss) == (None,) * 4:
        args.max_recall_loss = _GENERATED_STREET_BUDGET
    verifier = options.make_verifier(args)
    drive = None
    if args.camera is None:
        drive = open_drive(args.detections, args.labels, args.images, options.read_options(args))
    plan = _plan(args, drive)

    with ExitStack() as stack:
        video, summary, *boxes = (
            stack.enter_context(atomic_output(args.output / n)) for n in OUTPUTS
        )
        sent, kept = (stack.enter_context(path.open("w", encoding="utf-8")) for path in boxes)
        first, labelled = (drive.numbers.start, drive.labelled) if drive else (0, None)
        transcript = Transcript(sent, kept, first, labelled)
        frames = record(plan, transcript, video)
        text = "\n\n".join(
            [_counts(args, plan.title, frames, transcript), *_scores(drive, transcript, verifier)]
        )
        summary.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
    print(f"{text}\n\nWrote {', '.join(OUTPUTS)} in {args.output}")


def _check_choices(args: argparse.Namespace) -> None:
    if args.camera is None:
        if (args.detector, args.min_score, args.frames) != (None, None, None):
            raise InputError("--detector, --min-score and --frames go with --camera")
    elif args.detections or args.images:
        raise InputError("--camera takes the place of DETECTIONS and --images")
    if args.frames is not None and args.frames < 1:
        raise InputError(f"--frames must be 1 or more, not {args.frames}")
    if args.output.exists() and not args.output.is_dir():
        raise InputError(f"{args.output}: is a file, but the output is a folder")


def _plan(args: argparse.Namespace, drive: Drive | None) -> Plan:
    from ctx_verifier.demo.detectors import HOG
    from ctx_verifier.demo.footage import is_device
    from ctx_verifier.demo.session import Plan
    from ctx_verifier.demo.video import open_window

    live, detector = drive is None and is_device(args.camera), args.detector or HOG
    window = (args.show or live) and open_window()
    if args.show and not window:
        raise InputError("--show needs a display, and opencv-python in place of its headless build")
    return Plan(
        drive.title if drive else f"camera {Path(args.camera).name} with {detector}",
        _commands(args),
        frames=len(drive.numbers) if drive else None,
        timeout=args.timeout,
        start_timeout=args.timeout + (_START_SECONDS if detector == HOG else _DOWNLOAD_SECONDS),
        window=window,
        progress=options.show_progress(),
    )


def _commands(args: argparse.Namespace) -> list[Command]:
    """The verifier, then any detector, then the source."""
    from ctx_verifier.demo.nodes import RECORDED_LISTENERS
    from ctx_verifier.demo.session import Command

    def node(name: str, *arguments: str) -> Command:
        return Command(name, ["ctx_verifier.cli.nodes", name, *arguments])

    verifier = Command("verifier", ["ctx_verifier.ros", *_parameters(args)])
    paced = ["--recorded", *_options(args, "rate", "fps")]
    if args.camera is None:
        drive = [f"--drive={args.detections}"] if args.detections else []
        return [verifier, node("player", *drive, *paced, *_options(args, *_PLAYER_OPTIONS))]
    listeners = f"--listeners={RECORDED_LISTENERS}"
    return [
        verifier,
        node("detector", listeners, *_options(args, "detector", "min_score")),
        node("camera", f"--source={args.camera}", *paced, *_options(args, "frames")),
    ]


def _options(args: argparse.Namespace, *names: str) -> list[str]:
    """The given options as they were typed. With `=`, a value may start with a dash."""
    words = []
    for name in names:
        if (value := getattr(args, name)) is not None:
            if isinstance(value, tuple):
                value = ("x" if name == "image_size" else ",").join(map(str, value))
            words.append(f"--{name.replace('_', '-')}={value}")
    return words


def _parameters(args: argparse.Namespace) -> list[str]:
    """ROS reads a value as YAML, so a model named `2024` stays text only when it is quoted."""
    values = {name: getattr(args, name) for name in _NODE_OPTIONS}
    values["history"] = not args.no_history
    values["appearance"] = not args.no_appearance
    if args.model == "bundled":
        del values["model"]
    words = ["--ros-args"]
    for name, value in values.items():
        if value is not None:
            words += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False, default=str)}"]
    return words


def _counts(args: argparse.Namespace, title: str, frames: FrameCounts, boxes: Transcript) -> str:
    loss = args.max_recall_loss
    budget = (
        "" if loss is None else f", with a recall budget of {100 * loss:g}% in place of its own"
    )
    return (
        f"Source: {title}\n"
        f"Model:  {args.model or 'bundled'}{budget}\n"
        f"Frames: {frames.sent:,} sent, {frames.answered:,} answered, "
        f"{frames.drawn:,} in the video\n"
        f"Boxes:  {boxes.boxes:,} sent, {boxes.kept:,} kept, {boxes.rejected:,} rejected"
    )


def _scores(drive: Drive | None, transcript: Transcript, verifier: Verifier) -> list[str]:
    """The node's answers against the labels, if there are any."""
    from ctx_verifier.demo.drives import GENERATED
    from ctx_verifier.evaluation.evaluate import Comparison, evaluate
    from ctx_verifier.evaluation.tables import caveats, table_text, tables

    if drive is None or drive.labelled is None:
        return []
    recordings, verdicts = [drive.labelled], [transcript.verdicts()]
    comparison = Comparison(recordings, evaluate(recordings, verdicts), verifier, verdicts)
    paragraphs = [*map(table_text, tables(comparison)[:2]), *caveats(comparison)]
    if drive.title == GENERATED:
        paragraphs.append("The scene and its boxes are generated: these figures show no accuracy.")
    return paragraphs
