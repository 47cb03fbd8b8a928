"""MOTChallenge's folders: SEQUENCE/det/det.txt, gt/gt.txt, img1/ and seqinfo.ini."""

from __future__ import annotations

import configparser
import os
from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

from ctx_verifier.errors import InputError
from ctx_verifier.formats.rows import is_finite, txt_files
from ctx_verifier.formats.text import read_text
from ctx_verifier.frames import Camera

SEQINFO = "seqinfo.ini"
Role = Literal["det", "gt"]


class SequenceInfo(NamedTuple):
    """What a sequence's folder says of it. Each is None if it does not."""

    camera: Camera | None = None
    fps: float | None = None
    length: int | None = None
    images: Path | None = None


def in_layout(folder: Path, role: Role) -> list[Path]:
    """The det.txt or gt.txt of a sequence's folder, or of each one in a folder of sequences."""
    name = f"{role}/{role}.txt"
    return [folder / name] if (folder / name).is_file() else sorted(folder.glob(f"[!.]*/{name}"))


def sequence_files(path: Path, role: Role) -> dict[str, Path]:
    """The detection or label file of each sequence, by the sequence's name."""
    if not path.is_dir():
        return {_name(path): path}
    own = path / f"{role}.txt"
    if files := in_layout(path, role) or ([own] if own.is_file() else []):
        return {_name(file): file for file in files}
    if flat := txt_files(path):
        return flat
    raise InputError(f"{path}: holds no {role}/{role}.txt, in itself or in a sequence's folder")


def label_files(names: Collection[str], labels: Path) -> dict[str, Path]:
    """The label file of each sequence. One sequence and one file are a pair, under any names."""
    found = sequence_files(labels, "gt")
    if len(names) == len(found) == 1:
        return dict(zip(names, found.values(), strict=True))
    for name in names:
        if name not in found:
            raise InputError(f"{labels}: has no labels of the sequence {name}")
    return {name: found[name] for name in names}


def sequence_folder(file: Path) -> Path | None:
    """The folder of the sequence that a file belongs to. A tracker's SEQUENCE.txt has none."""
    folder = Path(os.path.normpath(file.absolute())).parent
    if folder.name in ("det", "gt") and (file.stem == folder.name or is_sequence(folder.parent)):
        return folder.parent
    return folder if is_sequence(folder) else None


def is_sequence(folder: Path) -> bool:
    """Whether a folder describes a sequence, or holds its images."""
    return (folder / SEQINFO).is_file() or (folder / "img1").is_dir()


def _name(file: Path) -> str:
    folder = sequence_folder(file)
    return folder.name if folder else file.stem


def read_info(folder: Path) -> SequenceInfo:
    """Read a sequence's seqinfo.ini, which MOT15's folders lack, and find its images."""
    path = folder / SEQINFO
    values = _read_ini(path) if path.is_file() else {}

    def number(key: str, whole: bool = True) -> float | None:
        if not (text := values.get(key.lower())):
            return None
        if not is_finite(text) or float(text) <= 0 or (whole and float(text) % 1):
            lines = enumerate(read_text(path).lower().splitlines(), start=1)
            line = next(n for n, each in lines if each.lstrip().startswith(key.lower()))
            kind = "a whole number" if whole else "a number"
            raise InputError(f"{path}:{line}: {key} must be {kind} above 0, not {text[:40]!r}")
        return float(text)

    width, height, length = number("imWidth"), number("imHeight"), number("seqLength")
    images = folder / (values.get("imdir") or "img1")
    return SequenceInfo(
        Camera(int(width), int(height)) if width and height else None,
        number("frameRate", whole=False),
        int(length) if length else None,
        images if images.is_dir() else None,
    )


def _read_ini(path: Path) -> dict[str, str]:
    """The values of [Sequence], by their names in lower case."""
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        # An indented line would continue the value above it.
        parser.read_file(map(str.strip, read_text(path).splitlines()), str(path))
    except configparser.Error as error:
        line = getattr(error, "lineno", None) or getattr(error, "errors", [(1,)])[0][0]
        raise InputError(
            f"{path}:{line}: expected [Sequence], then lines such as frameRate=30, each once"
        ) from None
    for name in parser.sections():
        if name.strip().lower() == "sequence":
            return {key: value.strip("\"'") for key, value in parser[name].items()}
    raise InputError(f"{path}:1: has no [Sequence] section")
