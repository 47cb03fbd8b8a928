"""Each launch file's arguments, and the command lines that they lead to. Needs no `launch`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ctx_verifier.errors import InputError
from ctx_verifier.ros.parameters import ROS_SPECS, SPECS

Given = Mapping[str, str]  # launch arguments as typed; one that is empty or absent is not set


class Process(NamedTuple):
    """One node to start. `ends_launch` says which of its exits stop the others."""

    executable: str
    arguments: Sequence[str]
    ros_arguments: Sequence[str]
    ends_launch: Literal["never", "on_failure", "always"]
    package: str = "ctx_verifier"


class LaunchFile(NamedTuple):
    """The description of each argument, and `processes(given, config_folder)`."""

    arguments: Mapping[str, str]
    processes: Callable[[Given, Path], list[Process]]


_TOPICS = {
    "detections": "The detector's topic",
    "image": "The camera's images: evidence, and what the overlay is drawn on (optional)",
    "camera_info": "The camera's sensor_msgs/CameraInfo topic (optional)",
    "label_info": "The detector's vision_msgs/LabelInfo topic (optional)",
}
_VERIFIER = {
    **_TOPICS,
    "namespace": "The node's namespace",
    "params_file": "A YAML file of parameters, or the name of one in config/, such as kitti",
    **{name: spec.description for name, spec in (SPECS | ROS_SPECS).items()},
}
_OVERLAY = _VERIFIER | {"rviz": "true shows the overlay in RViz"}
_LOOP = {"loop": "true starts a recording again at its end"}
# Each of these is an option of the same name of a demo executable.
_PLAYER = {
    "drive": "A bag, or a KITTI, MOT or YOLO sequence (default: a generated street)",
    "sequences": "The sequence to play, if the drive is a folder of them",
    "images": "KITTI's image_02 folder, if it is not next to the detections",
    "image_size": "WIDTHxHEIGHT, for a drive with no images and another camera than KITTI's",
    "topic": "The bag's detections, if it has several",
    "camera_topic": "The bag's images, if it has several cameras",
    "frame_id": "The camera to play, if the bag's detections are of several",
    "rate": "A factor on the speed of playing (default: 1)",
}
_CAMERA = {
    "source": "A device, a video file or an image folder (default: 0)",
    "fps": "The frame rate of an image folder (default: 10)",
}
_DETECTOR = {
    "detector": "hog (the default), a YOLO's .onnx file, or a Hugging Face detection model",
    "min_score": "The lowest score that the detector publishes (default: 0.3)",
}
DEFAULTS = {topic: topic for topic in _TOPICS} | {"rviz": "false", "loop": "false"}


def _verifier(given: Given, config: Path) -> list[Process]:
    arguments = [*ros_arguments(given), *_remappings(given)]
    if name := given.get("params_file"):
        arguments = ["--params-file", str(params_file(name, config)), *arguments]
    # Users include this file in their own launch, which must outlive the verifier.
    return [Process("verifier_node", [], arguments, "never")]


def _overlay(given: Given, config: Path) -> list[Process]:
    processes = [node._replace(ends_launch="on_failure") for node in _verifier(given, config)]
    if _is_on(given, "rviz"):
        # First: if RViz is not installed, launch fails and leaves earlier nodes running.
        arguments = ["-d", str(config / "overlay.rviz")]
        processes.insert(0, Process("rviz2", arguments, [], "on_failure", package="rviz2"))
    return processes


def _kitti(given: Given, config: Path) -> list[Process]:
    # The verifier gets this argument too, so it may be written as the parameter is.
    size = re.sub(r"^\[?(\d+), *(\d+)]?$", r"\1x\2", given.get("image_size", ""))
    options = _options({**given, "image_size": size}, _PLAYER) + _loop(given)
    options += ["--one-camera"] if _is_on(given, "one_camera") else []
    return [*_overlay(given, config), Process("player_node", options, _remappings(given), "always")]


def _camera(given: Given, config: Path) -> list[Process]:
    return [
        *_overlay(given, config),
        Process(
            "camera_node", _options(given, _CAMERA) + _loop(given), _remappings(given), "always"
        ),
        Process("detector_node", _options(given, _DETECTOR), _remappings(given), "always"),
    ]


LAUNCH_FILES = {
    "verifier.launch.py": LaunchFile(_VERIFIER, _verifier),
    "overlay.launch.py": LaunchFile(_OVERLAY, _overlay),
    "kitti.launch.py": LaunchFile(_OVERLAY | _PLAYER | _LOOP, _kitti),
    "camera.launch.py": LaunchFile(_OVERLAY | _CAMERA | _DETECTOR | _LOOP, _camera),
}


def params_file(name: str, config: Path) -> Path:
    """The file at this path, or else the one of this name in the `config` folder."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    shipped = {file.stem: file for file in sorted(config.glob("*.yaml"))}
    if found := shipped.get(name.removesuffix(".yaml")):
        return found
    raise InputError(f"params_file must be a file or one of {', '.join(shipped)}, not {name!r}")


def ros_arguments(typed: Given) -> list[str]:
    """`-p` arguments for the launch arguments that were given; the rest must not mask a file."""
    arguments = []
    for name, spec in (SPECS | ROS_SPECS).items():
        if not (value := typed.get(name)):
            continue
        if isinstance(spec.default, list):
            value = re.sub(r"^(\d+)[x,](\d+)$", r"[\1, \2]", value)
        elif isinstance(spec.default, str) and not (spec.or_list and _is_list(name, value)):
            value = json.dumps(value, ensure_ascii=False)  # so `0008` or `[[1,2]]` stays text
        arguments += ["-p", f"{name}:={value}"]
    return arguments


def _is_list(name: str, value: str) -> bool:
    """A region's own brackets make no list; only quoted texts in them do."""
    return bool(re.match(r"\[\s*['\"]" if name == "ignore_regions" else r"\[", value))


def _remappings(given: Given) -> list[str]:
    # ROS takes the first rule that fits, so one that changes nothing would mask a later SetRemap.
    changed = [topic for topic in _TOPICS if given.get(topic) not in (None, "", topic)]
    return [word for topic in changed for word in ("-r", f"{topic}:={given[topic]}")]


def _options(given: Given, names: Mapping[str, str]) -> list[str]:
    # One word each, as a value may start with a dash.
    return [f"--{name.replace('_', '-')}={given[name]}" for name in names if given.get(name)]


def _loop(given: Given) -> list[str]:
    return ["--loop"] if _is_on(given, "loop") else []


def _is_on(given: Given, name: str) -> bool:
    """Takes the words that launch's own conditions take."""
    value = (given.get(name) or "false").strip().lower()
    if value not in ("true", "1", "false", "0"):
        raise InputError(f"{name} must be true or false, not {given[name]!r}")
    return value in ("true", "1")
