"""Reading a text file."""

import re
from pathlib import Path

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
