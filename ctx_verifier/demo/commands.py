"""The command lines of the demo's processes, from the options of `ctx-verifier demo`."""

from __future__ import annotations

import argparse
import json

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


def commands(args: argparse.Namespace) -> list[tuple[str, str, list[str]]]:
    """The name, module and arguments of the verifier, then any detector, then the source."""
    verifier = ("verifier", "ros", _parameters(args))
    paced = ["--recorded", *_options(args, "rate", "fps")]
    if args.camera is None:
        drive = [f"--drive={args.detections}"] if args.detections else []
        player = [*drive, *paced, *_options(args, *_PLAYER_OPTIONS)]
        return [verifier, ("player", "demo.player", player)]
    # The verifier's two subscriptions, and the recorder.
    detector = ["--listeners=3", *_options(args, "detector", "min_score")]
    camera = [f"--source={args.camera}", *paced, *_options(args, "frames")]
    return [
        verifier,
        ("detector", "demo.detector_node", detector),
        ("camera", "demo.camera", camera),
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
    if args.model == "bundled":
        del values["model"]
    words = ["--ros-args"]
    for name, value in values.items():
        if value is not None:
            words += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False, default=str)}"]
    return words
