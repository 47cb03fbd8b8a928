"""Which format a file or a folder is in. Text files go by their first row that is of any."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Literal

from ctx_verifier.errors import InputError
from ctx_verifier.formats.kitti import files as kitti
from ctx_verifier.formats.mot import files as mot
from ctx_verifier.formats.mot.folders import in_layout
from ctx_verifier.formats.rows import is_finite
from ctx_verifier.formats.text import read_text
from ctx_verifier.formats.yolo import files as yolo
from ctx_verifier.formats.yolo.dataset import is_yaml, label_folders, row_files

Format = Literal["COCO", "KITTI", "MOT", "YOLO"]

_LINES_TRIED = 20  # Enough to get past a heading, which the format's reader then names.
_FIELD = re.compile(r"[^\s,;\"]+")
_MOT_START = re.compile(r'\s*"?[-+.\deE]+"?\s*[,;]')
_KITTI_WIDTHS = range(15, 19)
_MIN_KITTI_NUMBERS = 7  # A row with a class name and fewer numbers is not even a damaged one.


def is_coco(path: Path) -> bool:
    """Whether a path names one of COCO's files."""
    return path.suffix.lower() == ".json"


def format_of(path: Path) -> Format | None:
    """The format of detections or labels; None if nothing shows it, as in an empty file."""
    if is_coco(path):
        return "COCO"
    if is_yaml(path):
        return "YOLO"
    if not path.is_dir():
        return _format_of_files([path]) if path.is_file() else None
    if in_layout(path, "det") or in_layout(path, "gt"):
        return "MOT"
    if found := _format_of_files(row_files(path).values()):
        return found
    nested = (file for folder in label_folders(path) for file in row_files(folder).values())
    listed = (path / "classes.txt").is_file()
    return "YOLO" if listed or _format_of_files(nested) == "YOLO" else None


def common_format(detections: Path, labels: Path | None) -> Format:
    """The one format of both. Raises InputError if they differ, or if no format has such rows."""
    found, labelled = format_of(detections), labels and format_of(labels)
    if labels and found != labelled and ((found and labelled) or "COCO" in (found, labelled)):
        raise InputError(
            f"{labels}: not in the format of {detections}; these labels are {labelled or 'text'}, "
            f"and the detections {found or 'text'}"
        )
    if known := found or labelled:
        return known
    for file in row_files(detections).values() if detections.is_dir() else [detections]:
        for number, line in enumerate(read_text(file).splitlines() if file.is_file() else (), 1):
            if line.strip():
                raise InputError(
                    f"{file}:{number}: not a row of KITTI (16 or 18 columns, with a class name), "
                    "MOT (frame,id,left,top,width,height,score) or YOLO (class number, x, y, "
                    f"width, height and score, between spaces): {line.strip()[:60]!r}"
                )
    return "KITTI"


def labels_in(file: Path) -> Format | None:
    """The format of a text file that holds labels; None for any other file."""
    if file.suffix.lower() != ".txt":
        return None
    try:
        found = _format_of_files([file])
    except InputError:  # It is not UTF-8, which KITTI's check can do without.
        found = None
    if found == "MOT":
        return found if mot.holds_labels(file) else None
    if found == "YOLO":
        return found if yolo.holds_labels(file) else None
    return "KITTI" if kitti.holds_labels(file) else None


def _format_of_files(files: Iterable[Path]) -> Format | None:
    for file in files:
        for line in islice(filter(str.strip, read_text(file).splitlines()), _LINES_TRIED):
            if found := _format_of_row(line, file.name):
                return found
    return None


def _format_of_row(line: str, file_name: str) -> Format | None:
    fields = _FIELD.findall(line)
    numbers = [float(field) for field in fields if is_finite(field)]
    if not all(map(is_finite, fields[:3])):
        return "KITTI" if len(numbers) >= _MIN_KITTI_NUMBERS else None
    if len(numbers) < 4:
        return None
    if _MOT_START.match(line):
        return "MOT"
    # The rest have numbers between spaces. Between its class and its id, a YOLO row has only
    # fractions and keypoints' flags; the others have pixels, and -1 in unused columns.
    if all(-1 < number <= 2 for number in numbers[1:-1]):
        return "YOLO"
    if len(line.split()) in _KITTI_WIDTHS:  # Its class is a number.
        return "KITTI"
    unused = numbers[1] == -1 or numbers[-2:] == [-1, -1]
    return "MOT" if unused or file_name in ("det.txt", "gt.txt") else "YOLO"
