"""The node's parameters: each one's default, range and description, in one place."""

from __future__ import annotations

import difflib
from dataclasses import dataclass
from typing import Any

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.exceptions import ParameterException
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ctx_verifier.errors import InputError
from ctx_verifier.formats.class_lists import CLASS_LISTS
from ctx_verifier.formats.dialect import NETWORK_FITS
from ctx_verifier.frames import Camera
from ctx_verifier.screening import SCORE_SCALES
from ctx_verifier.verifier import MAX_RECALL_LOSS


@dataclass(frozen=True)
class Spec:
    """One parameter. `live` ones may change while the node runs; `or_list` text may be a list."""

    default: Any
    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    live: bool = False
    or_list: bool = False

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
        else:
            good = type(value) is kind or (self.or_list and bool(_items(value, str)))
            wanted = "true or false" if kind is bool else "text" + self.or_list * " or a list of it"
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
    "rescore": Spec(True, "Replace the detector's scores with verified ones.", live=True),
    "max_recall_loss": Spec(
        0.01,
        "Share of objects that pruning may leave without a box; the model's own unless set.",
        limits=(0, MAX_RECALL_LOSS),
        live=True,
    ),
    "history": Spec(True, "Use earlier frames as evidence."),
    "score_scale": Spec(
        "", "The detector's score scale; empty for the model's.", choices=SCORE_SCALES
    ),
    "class_names": Spec(
        "",
        f"What numeric class ids mean: {', '.join(CLASS_LISTS)}, or a list of names from id 0.",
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
}
# Under qos_overrides.<topic>.subscription, as ROS names them; `auto` is our addition.
_INPUT_QOS = {
    "reliability": Spec(
        "auto", "auto suits each publisher.", choices=("auto", "reliable", "best_effort")
    ),
    "durability": Spec("volatile", "Durability.", choices=("volatile", "transient_local")),
    "depth": Spec(1000, "Messages that may wait; older ones are dropped.", limits=(1, 100_000)),
}


class Parameters:
    """Declares parameters on a node, and refuses bad values at start-up and later."""

    def __init__(self, node: Any) -> None:
        self._node = node
        self._specs: dict[str, Spec] = {}
        self._given: dict[str, Any] = node._parameter_overrides  # rclpy has no public view of them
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
        """Refuse a misspelt name. Others only get a warning: a shared file may hold them."""
        for name in self._given:
            if not self._node.has_parameter(name):
                for meant in difflib.get_close_matches(name, SPECS, 1, 0.9):
                    raise InputError(f"there is no parameter {name}: did you mean {meant}?")
                self._node.get_logger().warning(f"ignoring the unknown parameter {name}")

    def _problem(self, parameter: Any) -> str | None:
        spec = self._specs.get(parameter.name)
        wanted = spec and spec.expects(parameter.value)
        return f"{parameter.name} must be {wanted}, not {parameter.value!r}" if wanted else None

    def _validate(self, parameters: list[Any]) -> Any:
        reason = "; ".join(filter(None, map(self._problem, parameters)))
        return SetParametersResult(successful=not reason, reason=reason)


def _items(value: Any, kind: type) -> list[Any]:
    """The items of an array parameter, if all are of one kind."""
    items = [] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)
    return items if all(type(item) is kind for item in items) else []
