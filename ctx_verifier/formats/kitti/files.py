"""KITTI's text files: finding them, telling their kinds apart, and reading and rewriting rows.

A row of the tracking format is a row of the object format after a frame number and a track id.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

import numpy as np

from ctx_verifier.arrays import Floats, Ints
from ctx_verifier.errors import InputError
from ctx_verifier.formats.numbered import MAX_FRAME, rows_by_frame
from ctx_verifier.formats.rows import TextRows, bad_number, is_finite, txt_files
from ctx_verifier.formats.text import read_text
from ctx_verifier.frames import Detections, canonical_class
from ctx_verifier.recordings import DONT_CARE, Labels

_COLUMNS_2D = ("type", "truncated", "occluded", "alpha", "x1", "y1", "x2", "y2")
_COLUMNS_3D = ("h", "w", "l", "x", "y", "z", "ry")  # Never read, and written back as they were.
_OBJECT_WIDTH = len(_COLUMNS_2D + _COLUMNS_3D)  # The columns of a label; a detection adds a score.
_TRACKING_WIDTH = _OBJECT_WIDTH + 2
_NO_POSE = -10.0  # KITTI's alpha for "unknown".
_MAX_SHARE_INVERTED = 0.25  # A detector that clips its boxes can invert a few; those pass unjudged.


@dataclass(frozen=True, eq=False)
class Rows(TextRows):
    """One file's rows. columns: the numeric columns by name."""

    classes: list[str]
    columns: dict[str, Floats]
    boxes: Floats

    def detections(self, rows: Ints) -> Detections:
        """The given rows as one image's detections."""
        alpha = self.columns["alpha"][rows]
        unknown = alpha == _NO_POSE
        return Detections(
            self.boxes[rows],
            self.columns["score"][rows],
            [self.classes[row] for row in rows.tolist()],
            None if unknown.all() else np.where(unknown, np.nan, alpha),
        )

    def labels(self, rows: Ints) -> Labels:
        """The given rows as one image's labels."""
        names = (self.classes[row] for row in rows.tolist())
        truncation = self.columns["truncated"][rows]
        tracking = "id" in self.columns
        if tracking:  # Levels 0, 1 and 2 become fractions.
            truncation = np.where(truncation % 1 == 0, truncation / 2, truncation)
        return Labels(
            self.boxes[rows],
            # The tracking set's `Person` is the object set's `Person_sitting`, not a pedestrian.
            ["Person_sitting" if name.casefold() == "person" else name for name in names],
            self.columns["occluded"][rows],
            truncation,
            tracks=self.columns["id"][rows] if tracking else -1,
        )

    def labels_by_frame(self) -> dict[int, Labels]:
        """A tracking file's labels."""
        return {n: self.labels(rows) for n, rows in rows_by_frame(self.columns["frame"]).items()}


def read_rows(path: Path, *, tracking: bool, scored: bool) -> Rows:
    """Read a file of detections (`scored`) or labels."""
    names: tuple[str, ...] = _COLUMNS_2D + _COLUMNS_3D
    if tracking:
        names = ("frame", "id", *names)
    if scored:
        names = (*names, "score")
    numeric = [name for name in names if name != "type" and name not in _COLUMNS_3D]
    numbers_of = itemgetter(*(names.index(name) for name in numeric))
    type_column = names.index("type")

    lines = read_text(path).splitlines(keepends=True)
    line_of_row, classes = [], []
    numbers: list[float] = []
    for index, line in enumerate(lines):
        fields = line.split()
        if not fields:
            continue
        if not scored and len(fields) == len(names) + 1 and _is_placeholder_score(fields[-1]):
            fields.pop()
        if len(fields) != len(names):
            raise InputError(f"{path}:{index + 1}: {_wrong_width(len(fields), names)}")
        try:
            numbers.extend(map(float, numbers_of(fields)))
        except ValueError:
            cause = bad_number(numeric, numbers_of(fields))
            raise InputError(f"{path}:{index + 1}: {cause}") from None
        line_of_row.append(index)
        classes.append(fields[type_column])

    table = np.array(numbers).reshape(-1, len(numeric))
    x1 = numeric.index("x1")
    columns = dict(zip(numeric, table.T, strict=True))
    rows = Rows(
        path, lines, line_of_row, [-1] * len(table), classes, columns, table[:, x1 : x1 + 4]
    )
    broken = ~np.isfinite(table).all(axis=1)
    if broken.any():
        rows.refuse(broken, bad_number(numeric, map(str, table[broken][0].tolist())))
    _check_values(rows)
    return rows


def _is_placeholder_score(field: str) -> bool:
    """Whether a score is one of those with which labelling tools fill the column: 0, 1 or -1."""
    return is_finite(field) and float(field) in (-1, 0, 1)


def _check_values(rows: Rows) -> None:
    if "frame" in rows.columns:
        frame, track = rows.columns["frame"], rows.columns["id"]
        rows.refuse(
            (frame % 1 != 0) | (frame < 0) | (frame > MAX_FRAME),
            f"the frame must be a whole number from 0 to {MAX_FRAME:,}",
        )
        rows.refuse((track % 1 != 0) | (abs(track) > 2**53), "the id must be a whole number")
    inverted = (rows.columns["x2"] < rows.columns["x1"]) | (rows.columns["y2"] < rows.columns["y1"])
    if "score" not in rows.columns or np.count_nonzero(inverted) > _MAX_SHARE_INVERTED * len(
        inverted
    ):
        rows.refuse(inverted, "the box ends before it starts: give x1 y1 x2 y2, not a size")


def _wrong_width(found: int, names: tuple[str, ...]) -> str:
    scored = "score" in names
    kind = f"{'tracking' if 'frame' in names else 'object'} {'detection' if scored else 'label'}"
    hint = ""
    if scored and found == len(names) - 1:
        hint = "; is the score missing, or are these labels?"
    elif not scored and found == len(names) + 1:
        hint = "; are these detections? A label's score, if it has one, is 1 or 0"
    return (
        f"a KITTI {kind} has {len(names)} columns separated by spaces "
        f"({' '.join(names)}), but this line has {found}{hint}"
    )


def text_files(path: Path) -> dict[str, Path]:
    """The file itself, or the .txt files of a folder, by name without the suffix."""
    if not path.is_dir():
        return {path.stem: path}
    files = txt_files(path)
    if not files:
        raise InputError(f"{path}: the folder holds no KITTI, MOT or YOLO files, and is not a bag")
    return files


def label_files(detections: dict[str, Path], labels: Path) -> dict[str, Path]:
    """The label file for each detection file: the one of the same name."""
    found = text_files(labels)
    if len(detections) == 1 and not labels.is_dir():
        [name] = detections
        # Two files given by hand are a pair, unless their numbers say otherwise.
        if not (name + labels.stem).isdecimal() or int(name) == int(labels.stem):
            return {name: labels}
    for name, file in detections.items():
        if name not in found:
            raise InputError(f"{labels}: has no labels named {name} for the detections in {file}")
    return {name: found[name] for name in detections}


def is_tracking(files: Iterable[Path]) -> bool:
    """Whether the files hold a sequence each, not an image each. The first row decides."""
    for file in files:
        for line in read_text(file).splitlines():
            if fields := line.split():
                # A row of the wrong width goes by where its class name stands.
                object_width = len(fields) in (_OBJECT_WIDTH, _OBJECT_WIDTH + 1)
                if object_width and not any(map(_is_word, fields[1:3])):
                    return False
                return len(fields) >= _TRACKING_WIDTH or not _is_word(fields[0])
    return True


def holds_labels(file: Path) -> bool:
    """Whether a file's rows have no real scores. Label files have the same names as outputs."""
    rows = [row for line in file.read_text(errors="replace").splitlines() if (row := line.split())]
    if not rows:
        return False
    return len(rows[0]) in (_OBJECT_WIDTH, _TRACKING_WIDTH) or all(map(_is_scored_label, rows))


def _is_scored_label(fields: list[str]) -> bool:
    """A detector may score every box of an image 1, but it gives -1 for the occlusion."""
    *label, score = fields
    if len(label) not in (_OBJECT_WIDTH, _TRACKING_WIDTH) or not _is_placeholder_score(score):
        return False
    name, _, occlusion, *_ = label[-_OBJECT_WIDTH:]
    return not occlusion.startswith("-") or canonical_class(name) == DONT_CARE


def _is_word(field: str) -> bool:
    return field[0].isalpha()
