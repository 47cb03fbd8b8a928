"""The options that several commands share, and what they build.

`--help` has to answer at once, so the functions here import NumPy only when they run.
"""

from __future__ import annotations

import argparse
import logging
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctx_verifier.errors import InputError

if TYPE_CHECKING:
    from ctx_verifier.formats.bag import BagOptions
    from ctx_verifier.formats.read_options import ReadOptions
    from ctx_verifier.images.scene import SceneClassifier
    from ctx_verifier.model import Model
    from ctx_verifier.notices import Notice
    from ctx_verifier.recordings import Recording
    from ctx_verifier.verifier import Verifier

DETECTIONS_HELP = "a KITTI, MOT or YOLO text file or folder, COCO results or a bag"
LABELS_HELP = "a KITTI, MOT or YOLO label file or folder, a data.yaml, or a COCO instances file"
PROTOCOL_HELP = "default: driving, or voc for COCO and YOLO files"
PROTOCOLS = ("driving", "kitti", "voc", "coco")
# The arguments that name something to read.
_INPUTS = (
    "detections",
    "labels",
    "model",
    "config",
    "marks",
    "image_info",
    "drives",
    "images",
    "scene_model",
    "network",
)
_NAMES_SUFFIXES = (".yaml", ".yml", ".txt", ".names")  # Of a file given as --class-names.
_SCENE_NEEDS = "a scene term needs both --images and --scene-model; a bag brings its own images"

_log = logging.getLogger(__name__)


def image_size(text: str) -> tuple[int, int]:
    """An argument such as 1920x1080."""
    size = re.fullmatch(r"([1-9]\d{0,5})[xX]([1-9]\d{0,5})", text.strip())
    if size is None:
        raise argparse.ArgumentTypeError(f"expected WIDTHxHEIGHT, such as 1920x1080, not {text!r}")
    return int(size[1]), int(size[2])


def keypoint_shape(text: str) -> tuple[int, int]:
    """An argument such as 17x3, or `none`."""
    shape = re.fullmatch(r"([1-9]\d{0,3})[xX,]([23])|none", text.strip())
    if shape is None:
        raise argparse.ArgumentTypeError(f"expected a shape such as 17x3, or none, not {text!r}")
    return int(shape[1] or 0), int(shape[2] or 0)


def positive(text: str) -> float:
    """An argument that is a finite number above zero."""
    value = float(text)
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")
    return value


def job_count(text: str) -> int:
    """An argument that is a number of processes, or -1 for one a core."""
    jobs = int(text)
    if jobs < 1 and jobs != -1:
        raise argparse.ArgumentTypeError(f"expected a number from 1, or -1, not {text!r}")
    return jobs


def sequence_list(text: str) -> tuple[str, ...]:
    """An argument such as 0,3,4."""
    names = tuple(filter(None, map(str.strip, text.split(","))))
    if not names:
        raise argparse.ArgumentTypeError("expected names or numbers, such as 0,3,4")
    return names


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """The options that `read_options` reads."""
    add = parser.add_argument_group("input").add_argument
    add(
        "--sequences",
        type=sequence_list,
        metavar="0,3,4",
        help="use only these sequences or drives",
    )
    add("--image-size", type=image_size, metavar="WxH", help="for a camera other than KITTI's")
    add(
        "--fps", type=positive, help="frames a second in text files (default: seqinfo.ini's, or 10)"
    )
    add(
        "--class-names",
        metavar="NAMES",
        help="for class numbers: coco80, coco91, voc, a,b,c, or a data.yaml or classes.txt",
    )
    add("--keypoints", type=keypoint_shape, metavar="17x3", help="the shape of YOLO poses, or none")
    add("--image-info", type=Path, metavar="JSON", help="the instances file of COCO results")
    add("--drives", type=Path, metavar="CSV", help="the drive of each KITTI object image")
    add("--jobs", type=job_count, metavar="N", help="processes to use (default: one a core)")
    _add_bag_options(parser)


def read_options(args: argparse.Namespace, *, bag_images: bool = True) -> ReadOptions:
    """How the user asks for detections to be read. bag_images: whether a bag's are of any use."""
    from ctx_verifier.formats.read_options import ReadOptions
    from ctx_verifier.frames import Camera

    reading = ReadOptions(
        args.sequences,
        Camera(*args.image_size) if args.image_size else None,
        args.fps,
        args.image_info,
        args.drives,
        images=args.images,
        class_names=_given_names(args),
        keypoints=args.keypoints,
    )
    return replace(reading, bag=replace(_bag_options(args, reading), use_images=bag_images))


def class_names(args: argparse.Namespace) -> Mapping[int, str]:
    """The names that --class-names gives, by number."""
    from ctx_verifier.formats.read_options import ReadOptions

    return ReadOptions(class_names=_given_names(args)).names


def _given_names(args: argparse.Namespace) -> Mapping[int, str] | Path:
    from ctx_verifier.messages.dialect import class_table

    return _names_file(args) or class_table(args.class_names or "")


def _names_file(args: argparse.Namespace) -> Path | None:
    names = getattr(args, "class_names", None) or ""
    return Path(names) if names.lower().endswith(_NAMES_SUFFIXES) else None


def _add_bag_options(parser: argparse.ArgumentParser) -> None:
    """These mirror the node's parameters."""
    add = parser.add_argument_group("bags").add_argument
    add("--topic", help="the topic of the detections, if there are several")
    add("--frame-id", help="read only this camera of the topic")
    add("--one-camera", action="store_true", help="frame_ids do not tell cameras apart")
    add("--camera-topic", metavar="TOPIC", help="the detector's image or camera_info topic")
    add("--network-size", type=image_size, metavar="WxH", help="for boxes in network pixels")
    add("--network-fit", metavar="FIT", help="with --network-size: stretch, letterbox or pad")
    add("--frame-per-message", action="store_true", help="message n is the labels' frame n")
    add(
        "--output-namespace",
        default="/ctx_verifier",
        metavar="NAME",
        help="for the topics that verify adds (default: %(default)s)",
    )


def _bag_options(args: argparse.Namespace, reading: ReadOptions) -> BagOptions:
    """How the user asks for a bag to be read."""
    from ctx_verifier.formats.bag import BagOptions
    from ctx_verifier.frames import Camera
    from ctx_verifier.messages.dialect import NETWORK_FITS, NetworkInput

    network = None
    if args.network_size or args.network_fit:
        if not args.network_size or args.network_fit not in NETWORK_FITS:
            raise InputError(
                f"network pixels need --network-size and --network-fit {'|'.join(NETWORK_FITS)}"
            )
        network = NetworkInput(Camera(*args.network_size), args.network_fit)
    return BagOptions(
        args.topic,
        args.camera_topic,
        reading.camera,
        reading.names,
        network,
        args.frame_per_message,
        args.output_namespace,
        frame_id=args.frame_id,
        one_camera=args.one_camera,
    )


def input_paths(args: argparse.Namespace) -> list[Path]:
    """Every file or folder that the command reads, and so must not write."""
    paths = [*(getattr(args, name, None) for name in _INPUTS), _names_file(args)]
    return [Path(path) for path in paths if path]


def add_image_options(parser: argparse.ArgumentParser, *, scenes: bool = True) -> None:
    """`read_options` reads the first, and `add_scenes` the second."""
    add = parser.add_argument_group("images").add_argument
    add("--images", type=Path, metavar="DIR", help="the frames' images; a bag brings its own")
    if scenes:
        add("--scene-model", type=Path, metavar="ONNX", help="the image classifier of a scene term")


def scene_classifier(args: argparse.Namespace, model: Model | None) -> SceneClassifier | None:
    """The classifier that `model` needs; with no model, the one that is named, if any."""
    from ctx_verifier.images.scene import SceneClassifier

    size = model.scene_size if model else None
    if size == 0 and args.scene_model:
        _log.warning("the model has no scene term, so --scene-model is not used")
    if size == 0 or (size is None and not args.scene_model):
        return None
    if not args.scene_model:
        raise InputError(_SCENE_NEEDS)
    classifier = SceneClassifier(args.scene_model)
    if size not in (None, classifier.size):
        raise InputError(
            f"{args.scene_model}: has {classifier.size} classes, but the model was trained with "
            f"a classifier of {size}"
        )
    return classifier


def add_scenes(
    args: argparse.Namespace, recordings: list[Recording], model: Model | None = None
) -> list[Recording]:
    """Add scene probabilities where `model` needs them, or to train on if a classifier is named."""
    from ctx_verifier.images.scene import with_scenes

    classifier = scene_classifier(args, model)
    if classifier is None:
        return recordings
    if not any(recording.images for recording in recordings):
        raise InputError(_SCENE_NEEDS)
    return with_scenes(recordings, classifier, progress=show_progress())


def reads_images(verifier: Verifier) -> bool:
    """Whether images can change a verifier's answers."""
    return verifier.uses_appearance or verifier.model.scene_size > 0


def add_verifier_options(parser: argparse.ArgumentParser, model_help: str | None = None) -> None:
    """The options that `make_verifier` reads."""
    parser.add_argument("--model", help=model_help or "a model file (default: the bundled one)")
    add_method_options(parser)
    add_region_option(parser)


def add_region_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ignore-region",
        "--ignore-regions",
        action="append",
        default=[],
        dest="ignore_regions",
        metavar='"X,Y X,Y X,Y"',
        help="reject boxes mostly in this polygon, such as the own bonnet; may be repeated",
    )


def add_method_options(parser: argparse.ArgumentParser) -> None:
    """The choices that training records in a model, and that verifying can override."""
    parser.add_argument(
        "--max-recall-loss",
        type=float,
        metavar="SHARE",
        help="the share of each class's objects that pruning may lose, such as 0.01",
    )
    add_score_scale_option(parser)
    parser.add_argument("--no-history", action="store_true", help="judge each frame on its own")
    parser.add_argument("--no-appearance", action="store_true", help="do not look at boxes' pixels")


def add_score_scale_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--score-scale",
        choices=("probability", "percent", "logit", "margin"),
        help="what the detector's scores are",
    )


def load_model(args: argparse.Namespace, option: str = "model") -> Model:
    """The model that the user names. `bundled`, or none, is the one in the package."""
    from ctx_verifier.model import Model

    name = getattr(args, option)
    return Model.bundled() if name in (None, "bundled") else Model.load(name)


def make_verifier(args: argparse.Namespace, *, prune: bool = True) -> Verifier:
    """The verifier that the user asks for."""
    from ctx_verifier.verifier import Verifier

    return Verifier(
        load_model(args),
        prune=prune,
        history=not args.no_history,
        appearance=not args.no_appearance,
        max_recall_loss=args.max_recall_loss,
        score_scale=args.score_scale,
        ignore_regions=args.ignore_regions,
    )


def show_progress() -> bool:
    """Whether someone is watching; in a log file a progress bar is only noise."""
    return sys.stderr.isatty()


def warn_of(notices: Mapping[Notice, int]) -> None:
    """Give each notice once, with the number of frames in which it came up."""
    from ctx_verifier.formats.read_options import word_for_commands

    for notice, frames in notices.items():
        _log.warning("in %s: %s", plural(frames, "frame"), word_for_commands(notice))


def warn_of_unused_regions(args: argparse.Namespace, frame_ids: Iterable[str]) -> None:
    """Say if an --ignore-region is for none of the input's cameras."""
    from ctx_verifier.regions import regions_of, unused_names

    if args.ignore_regions and args.frame_id is None:  # else the other cameras were not read
        for warning in unused_names(regions_of(args.ignore_regions), sorted(set(frame_ids))):
            _log.warning("%s", warning)


def frame_ids(recordings: Iterable[Recording]) -> Iterator[str]:
    """The camera of each frame."""
    return (frame.frame_id for recording in recordings for frame in recording.frames)


def plural(count: int, noun: str) -> str:
    """`1 frame`, `1,200 frames`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
