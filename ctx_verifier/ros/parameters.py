"""The node's parameters: each one's default, range and description, in one place."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import rclpy
from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.exceptions import ParameterException
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ctx_verifier.decision.budget import MAX_RECALL_LOSS
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera
from ctx_verifier.messages.detection_types import DETECTION_TYPES
from ctx_verifier.messages.dialect import CLASS_LISTS, NETWORK_FITS
from ctx_verifier.regions import regions_of
from ctx_verifier.screening import SCORE_SCALES


@dataclass(frozen=True)
class Spec:
    """One parameter. `live` ones may change while the node runs; `or_list` text may be a list.

    parse: raises InputError for a bad value, in place of the other checks.
    """

    default: Any
    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    live: bool = False
    or_list: bool = False
    parse: Callable[[Any], object] | None = None

    def expects(self, value: Any) -> str | None:
        """What the value should have been, or None if it is good."""
        kind = type(self.default)
        if self.limits:
            low, high = self.limits
            good = type(value) in (kind, int) and low <= value <= high
            wanted = f"a {'whole ' if kind is int else ''}number from {low:g} to {high:g}"
        elif self.choices:
            good = value == self.default or value in self.choices
            wanted = f"one of {', '.join(self.choices)}"
        elif kind is list:
            sides = _items(value, int)
            good = len(sides) == 2 and (sides == self.default or min(sides) > 0)
            wanted = "[width, height], in whole pixels above 0"
        elif kind is bool:
            good, wanted = type(value) is bool, "true or false"
        else:
            good = type(value) is str or (self.or_list and bool(_items(value, str)))
            wanted = "text or a list of it" if self.or_list else "text"
        return None if good else wanted

    def descriptor(self) -> Any:
        """What `ros2 param describe` shows. `expects` checks types, to allow 0 for 0.0."""
        described = ParameterDescriptor(
            description=self.description,
            additional_constraints=" | ".join(self.choices),
            read_only=not self.live,
            dynamic_typing=True,
        )
        if self.limits:
            low, high = map(type(self.default), self.limits)
            if isinstance(self.default, int):
                described.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
            else:
                described.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        return described


SPECS = {
    "model": Spec("", "Path of a model file; empty for the bundled model."),
    "prune": Spec(True, "Leave rejected boxes out of ~/detections.", live=True),
    "rescore": Spec(
        True, "Move the detector's scores by their context, within safe limits.", live=True
    ),
    "max_recall_loss": Spec(
        0.01,
        "Share of objects that pruning may leave without a box; the model's own unless set.",
        limits=(0, MAX_RECALL_LOSS),
        live=True,
    ),
    "ignore_regions": Spec(
        "",
        "Polygons in image pixels in which boxes are rejected: [FRAME_ID:] X,Y X,Y X,Y; ...",
        live=True,
        or_list=True,
        parse=regions_of,
    ),
    "overlay_frame_id": Spec("", "The camera that ~/image shows; empty for all.", live=True),
    "message_type": Spec(
        "", "The type of `detections`; empty to follow its publisher.", choices=DETECTION_TYPES
    ),
    "image_topics": Spec(
        "", "The image topics of several cameras, in place of `image`.", or_list=True
    ),
    "one_camera": Spec(False, "Take all messages for one camera's, whatever their frame_id."),
    "history": Spec(True, "Use earlier frames as evidence."),
    "appearance": Spec(True, "Use the image with the detections' stamp as evidence."),
    "image_buffer_mb": Spec(
        50, "Megabytes of a camera's images that may wait for their detections.", limits=(1, 2000)
    ),
    "score_scale": Spec(
        "", "The detector's score scale; empty for the model's.", choices=SCORE_SCALES
    ),
    "class_names": Spec(
        "",
        f"What numeric class ids mean: {', '.join(CLASS_LISTS)}, or the names from id 0.",
        or_list=True,
    ),
    "image_size": Spec([0, 0], "[width, height] of the images, when there is no camera_info."),
    "network_size": Spec(
        [0, 0], "[width, height] of the network's input, if boxes use its pixels."
    ),
    "network_fit": Spec("", "How the image was fitted into network_size.", choices=NETWORK_FITS),
    "scene_model": Spec("", "Path of the ONNX classifier, for a model with a scene term."),
    "max_delay": Spec(
        2.0,
        "Seconds in the queue after which a message passes unchanged, to catch up.",
        limits=(0.001, 3600),
    ),
    "silence_timeout": Spec(
        2.0, "Seconds without input after which diagnostics warn.", limits=(0.1, 3600)
    ),
    "allow_unknown_parameters": Spec(
        False, "Only warn of unknown parameters, as from a file that other nodes share."
    ),
}
# rclpy declares and reads these itself; Humble has only the first.
ROS_SPECS = {
    "use_sim_time": Spec(False, "Stamp diagnostics with the time on /clock."),
    "start_type_description_service": Spec(True, "Offer ~/get_type_description."),
}
# Under qos_overrides.<topic>.subscription, as ROS names them; `auto` is our addition.
_INPUT_QOS = {
    "reliability": Spec(
        "auto", "auto suits each publisher.", choices=("auto", "reliable", "best_effort")
    ),
    "durability": Spec("volatile", "Durability.", choices=("volatile", "transient_local")),
    "depth": Spec(1000, "Messages that may wait; older ones are dropped.", limits=(1, 100_000)),
}


def create_node(name: str, argv: list[str]) -> Any:
    """A node that declares every parameter it is given, which is the public way to list them."""
    # ROS lets a file's section for this node beat a later `-p`. A node's own arguments beat both.
    final: list[str] = []
    for option, value in pairwise(argv):
        if option == "--params-file":
            final = []
        elif option in ("-p", "--param"):
            final += [option, value]
    try:
        return rclpy.create_node(
            name,
            cli_args=["--ros-args", *final],
            automatically_declare_parameters_from_overrides=True,
        )
    except ValueError as error:
        raise InputError(f"a parameter has no value, or is an empty list: {error}") from error


class Parameters:
    """Declares parameters on a node from `create_node`, and refuses bad values, now and later.

    changed: set whenever a parameter may have a new value, for the reader to clear.
    """

    def __init__(self, node: Any) -> None:
        self.changed = False
        self._node = node
        self._specs = dict(ROS_SPECS)
        self._given: dict[str, Any] = node.get_parameters_by_prefix("")
        for name, parameter in self._given.items():
            if problem := self._problem(parameter):
                raise InputError(problem)
            if name not in ROS_SPECS:
                node.undeclare_parameter(name)
        node.add_on_set_parameters_callback(self._validate)
        for name, spec in SPECS.items():
            if name != "max_recall_loss":  # its default comes with the model
                self.declare(name, spec, spec.default)

    def __getitem__(self, name: str) -> Any:
        return self._node.get_parameter(name).value

    def declare(self, name: str, spec: Spec, default: Any) -> Any:
        """Declare one parameter and return its value."""
        self._specs[name] = spec
        if name in self._given and (problem := self._problem(self._given[name])):
            raise InputError(problem)
        try:
            return self._node.declare_parameter(name, default, spec.descriptor()).value
        except ParameterException as error:
            raise InputError(f"parameter {name}: {error}") from error

    def size(self, name: str) -> Camera | None:
        """A [width, height] parameter; None when it is not set."""
        width, height = self[name]
        return Camera(width, height) if width else None

    def topics(self, name: str) -> list[str]:
        """A parameter that lists topics, or has them between commas; resolved."""
        value = self[name]
        listed = filter(None, map(str.strip, value.split(",") if isinstance(value, str) else value))
        try:
            return list(dict.fromkeys(map(self._node.resolve_topic_name, listed)))
        except Exception as error:  # rclpy has a different type for each kind of bad name
            raise InputError(f"{name} must be topic names, not {value!r}") from error

    def input_qos(self, topic: str) -> tuple[Any, bool]:
        """The QoS of the subscription to detections, and whether it may adapt to publishers."""
        prefix = f"qos_overrides.{self._node.resolve_topic_name(topic)}.subscription."
        reliability, durability, depth = (
            self.declare(prefix + name, spec, spec.default) for name, spec in _INPUT_QOS.items()
        )
        qos = QoSProfile(
            depth=depth,
            reliability=ReliabilityPolicy[reliability.replace("auto", "reliable").upper()],
            durability=DurabilityPolicy[durability.upper()],
        )
        return qos, reliability == "auto"

    def check_unknown(self) -> None:
        """Refuse a name that nothing has declared, unless it is the QoS of some other topic."""
        for name in self._given:
            if self._node.has_parameter(name):
                continue
            if not (self["allow_unknown_parameters"] or name.startswith("qos_overrides.")):
                advice = "if it is another node's, set allow_unknown_parameters"
                for meant in difflib.get_close_matches(name, SPECS | ROS_SPECS, 1, 0.8):
                    advice = f"did you mean {meant}?"
                raise InputError(f"there is no parameter {name}: {advice}")
            self._node.get_logger().warning(f"ignoring the unknown parameter {name}")

    def _problem(self, parameter: Any) -> str | None:
        spec = self._specs.get(parameter.name)
        if spec and spec.parse:
            try:
                spec.parse(parameter.value)
            except InputError as error:
                return f"{parameter.name}: {error}"
            return None
        wanted = spec and spec.expects(parameter.value)
        return f"{parameter.name} must be {wanted}, not {parameter.value!r}" if wanted else None

    def _validate(self, parameters: list[Any]) -> Any:
        self.changed = True
        reason = "; ".join(filter(None, map(self._problem, parameters)))
        return SetParametersResult(successful=not reason, reason=reason)


def _items(value: Any, kind: type) -> list[Any]:
    """The items of an array parameter, if all are of one kind."""
    items = [] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)
    return items if all(type(item) is kind for item in items) else []
