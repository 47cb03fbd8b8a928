"""A real ONNX classifier, written out: its three logits are the mean colours of the image."""


def _field(number, value):
    """A protobuf field."""
    if isinstance(value, int):
        return bytes([number << 3]) + _varint(value)
    content = value.encode() if isinstance(value, str) else value
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _tensor(name, shape):
    sides = b"".join(_field(1, _field(1, side)) for side in shape)
    return _field(1, name) + _field(2, _field(1, _field(1, 1) + _field(2, sides)))


def write_colour_classifier(path):
    node = _field(1, "image") + _field(2, "logits") + _field(4, "GlobalAveragePool")
    graph = _field(1, node) + _field(2, "colour")
    graph += _field(11, _tensor("image", (1, 3, 224, 224)))
    graph += _field(12, _tensor("logits", (1, 3, 1, 1)))
    path.write_bytes(_field(1, 6) + _field(7, graph) + _field(8, _field(2, 11)))
    return path
