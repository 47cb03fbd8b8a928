"""`ctx-verifier train`: fit a model to labelled detections."""

from __future__ import annotations

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctx_verifier.cli import options
from ctx_verifier.errors import InputError

if TYPE_CHECKING:
    from ctx_verifier.recordings import Recording
    from ctx_verifier.training.settings import Settings

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("detections", type=Path, metavar="DETECTIONS", help=options.DETECTIONS_HELP)
    add("labels", type=Path, metavar="LABELS", help=options.LABELS_HELP)
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the model file to write")
    add("--method", choices=("context", "cautious", "mrf"), help="default: context")
    add("--protocol", choices=options.PROTOCOLS, help=options.PROTOCOL_HELP)
    add("--config", type=Path, metavar="YAML", help="settings; the options here override them")
    add("--network", metavar="MODEL", help="look at pixels with this model's network")
    options.add_method_options(parser)
    options.add_input_options(parser)
    options.add_image_options(parser)


def run(args: argparse.Namespace) -> None:
    from ctx_verifier.formats.outputs import check_output_file
    from ctx_verifier.formats.sources import read_recordings
    from ctx_verifier.training.train import train

    check_output_file(args.output, *options.input_paths(args))
    settings = _settings(args)
    if args.scene_model and settings.method != "mrf":
        raise InputError("only --method mrf has a scene term to learn from images")
    if args.images and settings.method != "context" and not args.scene_model:
        raise InputError("--images is for the context method, or for mrf with --scene-model")
    looks = settings.method == "context" and "appearance" not in settings.without
    if args.network and not looks:
        raise InputError("--network is for the context method, and not with --no-appearance")
    network = options.load_model(args, "network") if args.network else None
    reading = options.read_options(args, bag_images=looks or bool(args.scene_model))
    recordings = read_recordings(args.detections, args.labels, reading)
    if network and not any(recording.images for recording in recordings):
        raise InputError("--network needs --images, or a bag that has images")
    if not any(len(frame.detections) for recording in recordings for frame in recording.frames):
        raise InputError(f"{args.detections}: holds no boxes to train on")
    if args.scene_model:
        recordings = list(map(_labelled_where_classified, options.add_scenes(args, recordings)))
    model = train(recordings, settings, network=network, progress=options.show_progress())
    model.save(args.output)
    for warning in model.info["warnings"]:
        _log.warning("%s", warning)
    frames = sum(len(recording.labelled) for recording in recordings)
    print(
        f"Trained the {settings.method} method for {', '.join(model.classes)} on "
        f"{options.plural(frames, 'frame')} of {options.plural(len(recordings), 'sequence')}, "
        f"with {model.score_scale} scores. Wrote {args.output}"
    )


def _labelled_where_classified(recording: Recording) -> Recording:
    """A frame whose image is missing has no scene, and so cannot be learned from."""
    labels = [
        None if len(frame.detections) and frame.scene is None else own
        for frame, own in zip(recording.frames, recording.labels or (), strict=True)
    ]
    return replace(recording, labels=labels)


def _settings(args: argparse.Namespace) -> Settings:
    from ctx_verifier.formats.sources import default_protocol
    from ctx_verifier.formats.text import read_yaml
    from ctx_verifier.training.settings import Settings

    values = {"protocol": default_protocol(args.labels)}
    if args.config:
        values |= read_yaml(args.config)
    try:
        settings = Settings.from_mapping(values)
    except InputError as error:
        raise InputError(f"{args.config}: {error}") from None
    names = ("method", "protocol", "jobs", "max_recall_loss", "score_scale")
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    if args.no_appearance and "appearance" not in settings.without:
        given["without"] = (*settings.without, "appearance")
    return replace(settings, **given, history=settings.history and not args.no_history)
