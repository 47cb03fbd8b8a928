"""Reading a text file."""

import re
from pathlib import Path
from typing import Any

from ctx_verifier.errors import InputError


def read_text(path: Path) -> str:
    """The file's text, with its line ends as they are."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def natural_order(name: str) -> str:
    """A sort key that puts frame_9 before frame_10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def read_yaml(path: Path) -> dict[str, Any]:
    """The `name: value` pairs of a YAML file."""
    import yaml

    class Loader(yaml.SafeLoader):
        """Also reads 1e-3 as a number, which YAML 1.1 takes for text."""

    exponent = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
    Loader.add_implicit_resolver("tag:yaml.org,2002:float", exponent, None)
    text = read_text(path)
    try:
        values = yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}:{line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path}:1: settings are `name: value` pairs")
    return values or {}
