"""An ONNX network for images: what its file says of it, and a way to run it without PyTorch."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.errors import InputError

Runner = Callable[[Floats], Sequence[Floats]]

# Field numbers of ONNX's protobuf messages.
_GRAPH, _METADATA = 7, 14  # of the model
_WEIGHTS, _INPUTS = 5, 11  # of the graph
_WEIGHT_NAME = 8
_FLOAT_TYPES = {1: np.float32, 10: np.float16}
# By protobuf's wire type.
_VARINT, _BYTES, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}


class OnnxFile:
    """A network with one input.

    metadata: the exporter's notes. Those that are written as Python values are read as such.
    input_shape: with 0 for a side of any length.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            model = _fields(memoryview(path.read_bytes()))
            graph = _fields(model[_GRAPH][0])
            pairs = map(_fields, model[_METADATA])
            self.metadata = {_text(pair[1]): _literal(_text(pair[2])) for pair in pairs}
            # Old exporters list the weights among the inputs.
            weights = {_text(_fields(each)[_WEIGHT_NAME]) for each in graph[_WEIGHTS]}
            inputs = [
                each for each in map(_fields, graph[_INPUTS]) if _text(each[1]) not in weights
            ]
            self._input_name = _text(inputs[0][1])
            tensor = _fields(_fields(inputs[0][2][0])[1][0])
            sides = map(_fields, _fields(tensor[2][0])[1])
            self.input_shape = tuple(_length(side[1]) for side in sides)
            element_type = int(tensor[1][0])
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{path}: not an ONNX file, or cut short") from None
        if len(inputs) != 1 or element_type not in _FLOAT_TYPES:
            raise InputError(f"{path}: a detector must have one input, an image of floats")
        self._input_type = _FLOAT_TYPES[element_type]

    def load(self) -> Runner:
        """Gives all outputs for an input: by onnxruntime if it is installed, else by OpenCV."""
        if find_spec("onnxruntime"):
            runner, load, advice = "onnxruntime", self._with_onnxruntime, ""
        else:
            runner, load = f"OpenCV {cv2.__version__}", self._with_opencv
            advice = "; try `pip install onnxruntime`"

        def guarded(work: Callable[..., Any], *arguments: Floats) -> Any:
            try:
                return work(*arguments)
            except Exception as error:  # each runner has many types of error
                cause = " ".join(str(getattr(error, "err", error)).split())
                cause = cause.partition(" parse error")[0].removeprefix("> ")[:200]
                raise InputError(
                    f"{self.path}: {runner} cannot run it ({cause}){advice}"
                ) from error

        run = guarded(load)
        return lambda blob: [np.asarray(each, np.float32) for each in guarded(run, blob)]

    def _with_onnxruntime(self) -> Runner:
        runtime = import_module("onnxruntime")
        session = runtime.InferenceSession(str(self.path), providers=["CPUExecutionProvider"])
        return lambda blob: session.run(None, {self._input_name: blob.astype(self._input_type)})

    def _with_opencv(self) -> Runner:
        network: Any = cv2.dnn.readNetFromONNX(str(self.path))

        def run(blob: Floats) -> Any:
            network.setInput(blob)
            return network.forward(network.getUnconnectedOutLayersNames())

        return run


def _fields(message: memoryview) -> dict[int, list[Any]]:
    """A protobuf message's values by field number: integers, and bytes that are not copied."""
    fields: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        number, wire_type = divmod(key, 8)
        if wire_type not in (_VARINT, _BYTES):
            at += _FIXED_SIZES[wire_type]
            continue
        value, at = _varint(message, at)
        if wire_type == _BYTES:
            at += value
        fields[number].append(message[at - value : at] if wire_type == _BYTES else value)
    if at > len(message):
        raise ValueError
    return fields


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    """The number at `start`, and where it ends."""
    value = 0
    for place in range(10):
        value |= (message[start + place] & 127) << 7 * place
        if message[start + place] < 128:
            return value, start + place + 1
    raise ValueError


def _length(values: list[int]) -> int:
    """An open side has a name in place of a length, or -1."""
    return values[0] if values and values[0] < 2**63 else 0


def _text(values: list[memoryview]) -> str:
    return str(values[0], errors="replace") if values else ""


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.strip())
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return text
