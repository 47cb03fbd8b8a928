"""Fitted state as plain arrays and JSON, so that a model file needs no pickle."""

from __future__ import annotations

from dataclasses import fields
from typing import Any, ClassVar

import numpy as np


class Part:
    """A frozen dataclass of arrays, JSON values, other parts and tuples of those.

    `class Vote(Part, kind="vote")` stores it under that name. The kind and the field names are the
    file format: changing either needs a new format version.
    """

    kind: ClassVar[str]
    _by_kind: ClassVar[dict[str, type[Part]]] = {}

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind = kind
            Part._by_kind[kind] = cls


def pack(value: Any, arrays: dict[str, Any]) -> Any:
    """The JSON form of a value, with its arrays moved into `arrays`."""
    if isinstance(value, Part):
        part: Any = value
        state = {field.name: pack(getattr(part, field.name), arrays) for field in fields(part)}
        return {"kind": value.kind, "fields": state}
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, tuple):
        return [pack(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def unpack(value: Any, arrays: Any) -> Any:
    """The inverse of `pack`. The modules that define the parts must have been imported."""
    if isinstance(value, list):
        return tuple(unpack(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        array = arrays[value["array"]]
        if np.isnan(array).any():
            raise ValueError("an array holds NaN")
        return array
    state = {name: unpack(item, arrays) for name, item in value["fields"].items()}
    return Part._by_kind[value["kind"]](**state)
