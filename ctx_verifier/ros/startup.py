"""From parameters to a verifier that is checked and ready for its first frame."""

from __future__ import annotations

from importlib import import_module
from os.path import expanduser
from typing import Any

import numpy as np
from rclpy.serialization import deserialize_message

from ctx_verifier.errors import InputError
from ctx_verifier.frames import Detections
from ctx_verifier.messages import cdr
from ctx_verifier.messages.dialect import NetworkInput, class_table
from ctx_verifier.messages.stream import MessageVerifier
from ctx_verifier.model import Model
from ctx_verifier.ros.parameters import SPECS, Parameters
from ctx_verifier.verifier import Verifier

_BOXES = [[100, 150, 180, 210], [104, 152, 184, 214], [400, 20, 410, 28]]
_SCORES = [0.9, 0.5, 0.25]


def check_layout(message_type: Any) -> None:
    """Refuse a vision_msgs whose Detection2DArray is not the one that the codec reads."""
    sample = Detections(_BOXES, _SCORES, ["car", "pedestrian", ""])
    try:
        message = deserialize_message(cdr.encode(sample, 1, "camera"), message_type)
        found = [
            (d.results[0].hypothesis.score, d.bbox.center.position.x, d.bbox.size_y, d.id)
            for d in message.detections
        ]
    except (AttributeError, IndexError, RuntimeError):
        found = []
    if found != [(0.9, 140, 60, ""), (0.5, 144, 62, ""), (0.25, 405, 8, "")]:
        raise InputError(
            "the installed vision_msgs has another Detection2DArray layout, as ROS 2 Foxy's and "
            "Galactic's do: install vision_msgs 4 (Humble or later)"
        )


def build_verifier(parameters: Parameters) -> MessageVerifier:
    """Load the model and describe the detector to it."""
    # No shell expands `model:=~/my.npz`. Path.expanduser would raise on an unknown `~name`.
    path = expanduser(parameters["model"])  # noqa: PTH111
    model = Model.load(path) if path else Model.bundled()
    verifier = Verifier(
        model,
        prune=parameters["prune"],
        rescore=parameters["rescore"],
        history=parameters["history"],
        max_recall_loss=parameters.declare(
            "max_recall_loss", SPECS["max_recall_loss"], float(model.budget.default)
        ),
        score_scale=parameters["score_scale"] or None,
    )
    size, fit = parameters.size("network_size"), parameters["network_fit"]
    if fit and not size:
        raise InputError("network_fit needs network_size, the [width, height] of the network")
    network = NetworkInput(size, fit) if size else None
    names = class_table(parameters["class_names"])
    _warm_up(verifier)
    return MessageVerifier(verifier, names, network, parameters.size("image_size"))


def _warm_up(verifier: Verifier) -> None:
    """Pay for lazy imports and caches now, not in the first frames."""
    import_module("scipy.sparse.csgraph")  # QPBO's maximum flow, which only a hard frame needs
    messages = MessageVerifier(verifier, camera=verifier.model.camera)
    sample = Detections(_BOXES, _SCORES, verifier.model.classes[:1] * 3, np.zeros(3))
    for frame in range(3):
        messages.answer(cdr.encode(sample, frame * 10**8))
    verifier.reset()
