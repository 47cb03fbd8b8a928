"""The checked values of COCO's JSON files."""

import json
import sys
from pathlib import Path
from typing import Any

from ctx_verifier.errors import InputError
from ctx_verifier.formats.text import natural_order

Id = int | str


def parse(text: str, path: Path) -> Any:
    """The JSON value of a file's text."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno}: not valid JSON: {error.msg} at column {error.colno}"
        ) from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: not readable as JSON: {error}") from None


def field(entry: Any, key: str) -> Any:
    """A required field."""
    if not isinstance(entry, dict) or key not in entry:
        raise InputError(f'has no "{key}"')
    return entry[key]


def number(entry: Any, key: str) -> float:
    """A field that holds a finite number."""
    value = field(entry, key)
    if not _is_finite(value):
        raise _wrong(key, "a finite number", value)
    return float(value)


def identifier(entry: Any, key: str) -> Id:
    """A field that holds an id. Exporters write the same id as 7, 7.0 or "7"."""
    value = field(entry, key)
    if isinstance(value, str):
        return as_id(value)
    if not _is_finite(value) or value % 1:
        raise _wrong(key, "a whole number or a name", value)
    return int(value)


def as_id(text: str) -> Id:
    """The number that a text spells, else the text."""
    return int(text) if text.isdecimal() and len(text) < 19 else text


def id_order(value: Id) -> tuple[bool, Id]:
    """A sort key for ids: numbers, then names."""
    return (True, natural_order(value)) if isinstance(value, str) else (False, value)


def corners(entry: Any) -> list[float]:
    """The entry's `bbox` as x1, y1, x2, y2."""
    box = field(entry, "bbox")
    if not (isinstance(box, list) and len(box) == 4 and all(map(_is_finite, box))):
        raise _wrong("bbox", "four finite numbers: x, y, width, height", box)
    x, y, width, height = map(float, box)
    return [x, y, x + width, y + height]


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _wrong(key: str, expected: str, value: Any) -> InputError:
    return InputError(f'"{key}" must be {expected}, not {json.dumps(value)[:60]}')
