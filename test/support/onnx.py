"""Tiny but real ONNX files, written out."""

import numpy as np


def _field(number, value):
    """A protobuf field."""
    if isinstance(value, int):
        return bytes([number << 3]) + _varint(value)
    content = value.encode() if isinstance(value, str) else value
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _tensor(name, shape):
    """A side that is text is open."""
    sides = b"".join(_field(1, _field(1 + isinstance(side, str), side)) for side in shape)
    return _field(1, name) + _field(2, _field(1, _field(1, 1) + _field(2, sides)))


def write_colour_classifier(path):
    """Its three logits are the mean colours of the image."""
    node = _field(1, "image") + _field(2, "logits") + _field(4, "GlobalAveragePool")
    graph = _field(1, node) + _field(2, "colour")
    graph += _field(11, _tensor("image", (1, 3, 224, 224)))
    graph += _field(12, _tensor("logits", (1, 3, 1, 1)))
    path.write_bytes(_field(1, 6) + _field(7, graph) + _field(8, _field(2, 11)))
    return path


def _node(operator, inputs, output, attribute=b""):
    names = b"".join(_field(1, name) for name in inputs) + _field(2, output)
    return _field(1, names + _field(3, f"make_{output}") + _field(4, operator) + attribute)


def _weights(name, values):
    sides = b"".join(_field(1, side) for side in values.shape)
    kind = 7 if values.dtype == np.int64 else 1
    content = values.astype("<i8" if kind == 7 else "<f4").tobytes()
    return _field(5, sides + _field(2, kind) + _field(8, name) + _field(9, content))


def write_detector(path, output, reads=None, gains=None, shape=(1, 3, 64, 96), **metadata):
    """It gives `output + gains * sum(reads * image)`: by default, `output` for any image."""
    output = np.asarray(output, float)
    reads = np.zeros(shape) if reads is None else reads
    gains = np.zeros(output.shape) if gains is None else gains
    transposed = _field(5, _field(1, "transB") + _field(3, 1) + _varint(20 << 3) + _varint(2))
    graph = _node("Flatten", ["images"], "pixels")
    graph += _node("Gemm", ["pixels", "reads", "zero"], "seen", transposed)
    graph += _node("Gemm", ["seen", "gains", "table"], "flat", transposed)
    graph += _node("Reshape", ["flat", "sides"], "output") + _field(2, "detector")
    graph += _weights("reads", reads.reshape(1, -1)) + _weights("zero", np.zeros(1))
    graph += _weights("gains", gains.reshape(-1, 1)) + _weights("table", output.ravel())
    graph += _weights("sides", np.array(output.shape, np.int64))
    graph += _field(11, _tensor("images", shape)) + _field(12, _tensor("output", output.shape))
    notes = (_field(14, _field(1, key) + _field(2, str(value))) for key, value in metadata.items())
    path.write_bytes(_field(1, 6) + _field(7, graph) + _field(8, _field(2, 11)) + b"".join(notes))
    return path
