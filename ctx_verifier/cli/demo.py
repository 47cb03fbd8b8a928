"""`ctx-verifier demo`: play a drive or a camera through the node, and record a video."""

from __future__ import annotations

import argparse
import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctx_verifier.cli import options
from ctx_verifier.errors import InputError

if TYPE_CHECKING:
    from ctx_verifier.demo.drives import Drive
    from ctx_verifier.demo.session import Command, Plan
    from ctx_verifier.verifier import Verifier

OUTPUTS = ("demo.webm", "summary.txt", "detections.txt", "verified.txt")
# Added to --timeout for the first frame: without and with a detector to download.
_START_SECONDS, _DOWNLOAD_SECONDS = 30, 600
_GENERATED_NOTE = (
    "The street and its boxes are generated: these figures show no accuracy.\n"
    "The network learned from photographs, and recognises drawn people poorly.\n"
    "docs/demo.md tells how to play a real clip, or your own camera and detector."
)
# The options that are passed on to the player, and to the verifier as parameters.
_PLAYER_OPTIONS = (
    "images",
    "sequences",
    "image_size",
    "topic",
    "camera_topic",
    "frame_id",
    "class_names",
    "keypoints",
)
_NODE_OPTIONS = (
    "model",
    "max_recall_loss",
    "score_scale",
    "scene_model",
    "one_camera",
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
        help="a KITTI, MOT or YOLO sequence, or a bag (default: a real clip if CTX_IMAGES "
        "names the image sets, else a generated street)",
    )
    add("labels", type=Path, nargs="?", metavar="LABELS", help="its labels, to score the answers")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("demo_output"),
        metavar="DIR",
        help="for the video, the summary and the boxes (default: %(default)s)",
    )
    add("--generated", action="store_true", help="play the generated street, even with CTX_IMAGES")
    add(
        "--threshold",
        type=float,
        default=0.5,
        metavar="SCORE",
        help="that raw and verified boxes must pass, from 0 to 1 (default: %(default)g)",
    )
    add("--show", action="store_true", help="also show the video in a window")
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
    add(
        "--detector",
        metavar="NAME",
        help="hog (the default), a YOLO's .onnx file, or a Hugging Face detection model",
    )
    add("--min-score", type=float, metavar="SCORE", help="the detector's threshold (default: 0.3)")
    add("--frames", type=int, metavar="N", help="stop after this many (default: at Ctrl-C)")
    options.add_verifier_options(parser)
    options.add_input_options(parser)
    options.add_image_options(parser)


def run(args: argparse.Namespace) -> None:
    from ctx_verifier.atomic import atomic_output
    from ctx_verifier.demo import summary
    from ctx_verifier.demo.drives import GENERATED
    from ctx_verifier.demo.session import record
    from ctx_verifier.demo.tally import Tally
    from ctx_verifier.demo.transcript import Transcript
    from ctx_verifier.formats.outputs import check_output_file

    _check_choices(args)
    footage = Path(args.camera) if args.camera and Path(args.camera).is_file() else None
    for name in OUTPUTS:
        check_output_file(args.output / name, footage, *options.input_paths(args))
    verifier = options.make_verifier(args)
    drive = _drive(args) if args.camera is None else None
    plan = _plan(args, drive, verifier)
    first, labelled = (drive.numbers.start, drive.labelled) if drive else (0, None)
    tally = Tally(args.threshold, args.score_scale or verifier.model.score_scale, labelled)

    with ExitStack() as stack:
        video, text, *boxes = (stack.enter_context(atomic_output(args.output / n)) for n in OUTPUTS)
        sent, kept = (stack.enter_context(path.open("w", encoding="utf-8")) for path in boxes)
        frames = record(plan, Transcript(sent, kept, first), tally, video)
        gist, tables = summary.against_labels(tally, verifier)
        paragraphs = [
            summary.counts(plan.title, _model(args), frames, tally),
            summary.at_threshold(tally),
            *gist,
            *([_GENERATED_NOTE] if plan.title == GENERATED else []),
        ]
        whole = "\n\n".join(paragraphs + tables) + "\n"
        text.write_text(whole, encoding="utf-8", errors="backslashreplace")
    watch = (
        f"Open {args.output / OUTPUTS[0]} in a browser to see the detector's raw boxes against "
        f"those\nthat the node published. Beside it are {', '.join(OUTPUTS[1:])}."
    )
    print(*paragraphs, watch, sep="\n\n")


def _drive(args: argparse.Namespace) -> Drive:
    """What to play. A real clip that is found goes into `args`, as if it had been asked for."""
    from ctx_verifier.demo.clips import find_clip
    from ctx_verifier.demo.drives import open_drive

    clip = None if args.detections or args.images or args.generated else find_clip()
    if clip:
        args.detections, args.labels, args.images = clip.detections, clip.labels, clip.images
    drive = open_drive(args.detections, args.labels, args.images, options.read_options(args))
    return replace(drive, title=clip.title) if clip else drive


def _check_choices(args: argparse.Namespace) -> None:
    if args.camera is None:
        if (args.detector, args.min_score, args.frames) != (None, None, None):
            raise InputError("--detector, --min-score and --frames go with --camera")
    elif args.detections or args.images:
        raise InputError("--camera takes the place of DETECTIONS and --images")
    if args.generated and (args.detections or args.camera is not None):
        raise InputError("--generated takes the place of DETECTIONS and --camera")
    if not 0 <= args.threshold <= 1:
        raise InputError(f"--threshold is a probability from 0 to 1, not {args.threshold:g}")
    if args.camera is not None and (args.network_size or args.network_fit):
        raise InputError("--camera's detectors give image pixels, and take no --network-size")
    if args.frames is not None and args.frames < 1:
        raise InputError(f"--frames must be 1 or more, not {args.frames}")
    if args.output.exists() and not args.output.is_dir():
        raise InputError(f"{args.output}: is a file, but the output is a folder")


def _plan(args: argparse.Namespace, drive: Drive | None, verifier: Verifier) -> Plan:
    from ctx_verifier.demo.detectors import HOG, is_onnx
    from ctx_verifier.demo.drives import FRAME_ID, IMAGE
    from ctx_verifier.demo.footage import is_device
    from ctx_verifier.demo.session import Plan
    from ctx_verifier.demo.video import open_window
    from ctx_verifier.formats.bag import BagOptions
    from ctx_verifier.messages.cameras import Cameras
    from ctx_verifier.messages.stream import DetectionStream

    live, detector = drive is None and is_device(args.camera), args.detector or HOG
    downloads = detector != HOG and not is_onnx(detector)
    if is_onnx(detector):
        _check_class_names(args)
        detector = Path(detector).name
    window = (args.show or live) and open_window()
    if args.show and not window:
        raise InputError("--show needs a display, and opencv-python in place of its headless build")
    dialect = options.read_options(args).bag or BagOptions()
    cameras, frame_id = Cameras(one_camera=True), drive.frame_id if drive else FRAME_ID
    options.warn_of_unused_regions(args, [frame_id])
    return Plan(
        drive.title if drive else f"camera {Path(args.camera).name} with {detector}",
        _commands(args),
        DetectionStream(dialect.class_names, dialect.network, cameras, verifier.model.classes),
        regions=[region for region in verifier.ignore_regions if region.applies_to(frame_id)],
        image_topic=drive.image_topic if drive else IMAGE,
        image_listeners=options.reads_images(verifier) + (drive is None),
        frames=len(drive.numbers) if drive else None,
        timeout=args.timeout,
        start_timeout=args.timeout + (_DOWNLOAD_SECONDS if downloads else _START_SECONDS),
        window=window,
        progress=options.show_progress(),
    )


def _check_class_names(args: argparse.Namespace) -> None:
    """Boxes with only a number for a class would all pass unjudged."""
    from ctx_verifier.demo.onnx_file import OnnxFile
    from ctx_verifier.demo.yolo import class_names_in

    if not (class_names_in(OnnxFile(Path(args.detector).expanduser())) or args.class_names):
        raise InputError(
            f"{args.detector}: does not name its classes; give --class-names coco80, voc or a,b,c"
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
        drive += ["--one-camera"] * args.one_camera
        return [verifier, node("player", *drive, *paced, *_options(args, *_PLAYER_OPTIONS))]
    listeners = f"--listeners={RECORDED_LISTENERS}"
    return [
        verifier,
        node("detector", listeners, *_options(args, "detector", "min_score", "class_names")),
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
    values["ignore_regions"] = args.ignore_regions or None
    if names := options.class_names(args):
        values["class_names"] = [names.get(number, "") for number in range(max(names) + 1)]
    if args.model == "bundled":
        del values["model"]
    words = ["--ros-args"]
    for name, value in values.items():
        if value is not None:
            words += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False, default=str)}"]
    return words


def _model(args: argparse.Namespace) -> str:
    """Its name, and the settings that are not its own."""
    changed = _options(args, "max_recall_loss", "score_scale")
    changed += ["--no-history"] * args.no_history + ["--no-appearance"] * args.no_appearance
    changed += [f'--ignore-region="{region}"' for region in args.ignore_regions]
    settings = f"with {' '.join(changed)}" if changed else "at its default settings"
    return f"{args.model or 'bundled'}, {settings}"
