"""A message type's fields, as its installed package or a bag describes them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

from ctx_verifier.errors import InputError

STRING = "string"
SEQUENCE = -1  # The length of a field that states its own in each message.
# From ROS's names and IDL's to `struct`'s codes.
_CODES = {
    name: code
    for code, names in {
        "B": "bool boolean byte char octet uint8",
        "b": "int8",
        "H": "uint16",
        "h": "int16",
        "I": "uint32",
        "i": "int32",
        "Q": "uint64",
        "q": "int64",
        "f": "float float32",
        "d": "double float64",
        STRING: STRING,
    }.items()
    for name in names.split()
}
# As a message class spells a field's type: `double[36]`, `string<9>`, `sequence<pkg/Name, 3>`.
_SPELLING = re.compile(r"(?P<sequence>sequence<)?(?P<name>[\w/]+)[^\[]*(\[(?P<length>\d+)\])?")


class Field(NamedTuple):
    """kind: a `struct` code, STRING or a nested layout. length: of an array, or SEQUENCE."""

    name: str
    kind: str | Layout
    length: int | None = None


@dataclass(frozen=True)
class Layout:
    """One message type."""

    fields: tuple[Field, ...]
    constants: Mapping[str, object] = field(default_factory=dict)

    def flattened(self, prefix: str = "") -> Iterator[Field]:
        """The numbers, strings and sequences in it, in their order, under dotted names."""
        # A type without fields is sent as one byte.
        for name, kind, length in self.fields or [Field("", "B")]:
            if length == SEQUENCE or (isinstance(kind, str) and kind != STRING):
                yield Field(prefix + name, kind, length)
                continue
            path = prefix + name + ("" if length is None else "[]")
            for _ in range(length or 1):
                if isinstance(kind, Layout):
                    yield from kind.flattened(f"{path}.")
                else:
                    yield Field(path, STRING)


def primitive(name: str) -> str:
    """The kind of a field whose type is built in."""
    if name not in _CODES:
        raise InputError(f"fields of the type {name} cannot be read")
    return _CODES[name]


def installed_class(type_name: str) -> Any:
    """The class of a type such as sensor_msgs/msg/Image."""
    package, *_, name = type_name.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError):
        raise InputError(
            f"{type_name} is not installed: source the workspace that has the package {package}"
        ) from None


def installed_layout(type_name: str) -> Layout:
    """The layout of a type in the package that is installed."""
    message_class, fields = installed_class(type_name), []
    for name, spelling in message_class.get_fields_and_field_types().items():
        parts: Any = _SPELLING.match(spelling)
        kind = installed_layout(parts["name"]) if "/" in parts["name"] else primitive(parts["name"])
        length = SEQUENCE if parts["sequence"] else parts["length"] and int(parts["length"])
        fields.append(Field(name, kind, length))
    constants = {
        name: getattr(message_class, name)
        for name in vars(type(message_class))
        if name.isupper() and not name.startswith("_") and not name.endswith("__DEFAULT")
    }
    return Layout(tuple(fields), constants)
