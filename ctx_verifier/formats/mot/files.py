"""The rows of MOTChallenge's det.txt and gt.txt. Frames and pixels count from 1."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.errors import InputError
from ctx_verifier.formats.numbered import MAX_FRAME, rows_by_frame
from ctx_verifier.formats.rows import TextRows, bad_number, is_finite
from ctx_verifier.formats.text import read_text
from ctx_verifier.frames import Detections
from ctx_verifier.recordings import DONT_CARE, Labels

_BOX = ("frame", "id", "left", "top", "width", "height")
_COLUMNS = {
    True: (*_BOX, "score", "x", "y", "z"),
    False: (*_BOX, "the consider flag", "class", "visibility", "z"),
}
_QUOTED = re.compile(r'"([^",;]*)"')
_SCORE = _FLAG = 6
_CLASS, _VISIBILITY = 7, 8
_MOT16_WIDTH = 9  # Of labels. Those of MOT15 have ten columns, and end in world coordinates.

_PEDESTRIAN = "Pedestrian"
# The benchmark neither asks for a box on these nor counts one as false: a person on a vehicle, a
# pram or the like, a static person, a likeness of one, and a reflection.
_DISTRACTORS = (2, 6, 7, 8, 12)
_OCCLUDERS = (9, 10, 11)  # Pillars, bins and the like. They are scenery, not objects.
_OTHER_CLASSES = {3: "Car", 4: "Bicycle", 5: "Motorcycle", 13: DONT_CARE}
_OCCLUSION_STEPS = (0.1, 0.45, 0.7)  # The hidden shares at which KITTI's levels 1 to 3 start.

_MAX_SHARE_INVERTED = 0.25  # A detector that clips its boxes can invert a few; those pass unjudged.
_MIN_BOXES_FOR_CORNERS = 30  # With so many boxes, corners in place of sizes are recognised.


@dataclass(frozen=True, eq=False)
class Rows(TextRows):
    """One file's rows.

    table: (n, 6 to 10) every column.
    boxes: (n, 4) corners in pixels from 0.
    """

    table: Floats
    boxes: Floats

    def by_frame(self) -> dict[int, Ints]:
        """The rows of each frame, in time order."""
        return rows_by_frame(self.table[:, 0])

    def detections(self, names: Mapping[int, str]) -> dict[int, Detections]:
        """Each frame's boxes. names: for a class column, or the one class of all boxes."""
        classes = self._classes(names, _only_class(names), "--class-names")
        return {
            frame: Detections(
                self.boxes[rows], self.table[rows, _SCORE], [classes[row] for row in rows.tolist()]
            )
            for frame, rows in self.by_frame().items()
        }

    def labels(self, names: Mapping[int, str]) -> dict[int, Labels]:
        """Each frame's objects. names: the detector's, of which only a single one is used."""
        # CVAT lists a project's own classes beside gt.txt, numbered from 1.
        listing, own = self.path.with_name("labels.txt"), {}
        if self.path.name == "gt.txt" and listing.is_file():
            own = dict(enumerate(map(str.strip, read_text(listing).splitlines()), start=1))
        optional = self._column(_FLAG, 1) == 0
        wanted: Bools = np.ones(len(self.table), np.bool_)
        width, main = self.table.shape[1], _only_class(names)
        if own or not _CLASS < width <= _MOT16_WIDTH:
            classes = self._classes(own, main, "a labels.txt beside gt.txt")
        else:
            numbers = self.table[:, _CLASS]
            known = dict.fromkeys((-1, 1, *_DISTRACTORS, *_OCCLUDERS), main) | _OTHER_CLASSES
            classes = self._named(known, "MOT16's 1 to 13; list your own in a labels.txt beside it")
            optional |= np.isin(numbers, _DISTRACTORS)
            wanted = ~np.isin(numbers, _OCCLUDERS)
        visible = self.table[:, _VISIBILITY] if width == _MOT16_WIDTH else np.ones(len(wanted))
        self.refuse(visible > 1.01, "the visibility is a fraction from 0 to 1")
        occlusion = np.digitize(np.where(visible < 0, 0, 1 - visible), _OCCLUSION_STEPS)
        labels = {}
        for frame, listed in self.by_frame().items():
            rows = listed[wanted[listed]]
            labels[frame] = Labels(
                self.boxes[rows],
                [classes[row] for row in rows.tolist()],
                occlusion[rows],
                crowd=optional[rows],
                tracks=self.table[rows, 1],
            )
        return labels

    def _column(self, column: int, absent: float) -> Floats:
        there = column < self.table.shape[1]
        return self.table[:, column] if there else np.full(len(self.table), absent, np.float64)

    def _classes(self, names: Mapping[int, str], default: str, option: str) -> list[str]:
        """The format has no class, but some tools put one in place of the world's x."""
        numbers = self._column(_CLASS, -1)
        are_classes = len(numbers) and ((numbers >= 0) & (numbers % 1 == 0)).all()
        # One class that is called 0 or 1 is the benchmark's, or the only one that is named.
        single = len(names) < 2 and set(numbers.tolist()) in ({0}, {1})
        if not are_classes or single:
            return [default] * len(numbers)
        if not names:
            self.refuse(numbers > 0, f"column 8 holds class numbers; name them with {option}")
        return self._named(names, f"those of {option}")

    def _named(self, names: Mapping[int, str], which: str) -> list[str]:
        numbers = self.table[:, _CLASS]
        if (unknown := ~np.isin(numbers, list(names))).any():
            self.refuse(unknown, f"class {numbers[unknown][0]:g} is not among {which}")
        return [names[number] for number in numbers.astype(np.int64).tolist()]


def _only_class(names: Mapping[int, str]) -> str:
    return next(iter(names.values())) if len(names) == 1 else _PEDESTRIAN


def read_rows(path: Path, *, scored: bool, length: int | None = None) -> Rows:
    """Read a file of detections (`scored`) or labels. length: the sequence's, in frames."""
    names, least = _COLUMNS[scored], len(_BOX) + scored
    lines = read_text(path).splitlines(keepends=True)
    line_of_row: list[int] = []
    numbers: list[float] = []
    width = least
    for index, line in enumerate(lines):
        fields = _split_row(line)
        if not fields:
            continue
        if not least <= len(fields) <= len(names):
            raise InputError(
                f"{path}:{index + 1}: a MOT {'detection' if scored else 'label'} has {least} to "
                f"{len(names)} columns separated by commas ({', '.join(names[:least])}, ...), "
                f"but this line has {len(fields)}"
            )
        if line_of_row and len(fields) != width:
            raise InputError(
                f"{path}:{index + 1}: has {len(fields)} columns, and the lines before it {width}"
            )
        try:
            numbers.extend(map(float, fields))
        except ValueError:
            hint = "" if line_of_row or any(map(is_finite, fields)) else "; remove the header"
            raise InputError(f"{path}:{index + 1}: {bad_number(names, fields)}{hint}") from None
        width = len(fields)
        line_of_row.append(index)

    table = np.array(numbers).reshape(-1, width)
    start = table[:, 2:4] - 1
    with np.errstate(over="ignore", invalid="ignore"):
        boxes = np.hstack([start, start + table[:, 4:6]])
    rows = Rows(path, lines, line_of_row, [_SCORE] * len(table), table, boxes)
    if (broken := ~np.isfinite(table).all(axis=1)).any():
        rows.refuse(broken, bad_number(names, map(str, table[broken][0].tolist())))
    _check_values(rows, scored, length)
    return rows


def _split_row(line: str) -> list[str]:
    """A line's columns, in each dialect of CSV that the benchmark's evaluator takes."""
    bare = (_QUOTED.sub(r"\1", line) if '"' in line else line).rstrip(",; \t\r\n")
    return bare.split(";" if ";" in bare else "," if "," in bare else None)


def _check_values(rows: Rows, scored: bool, length: int | None) -> None:
    table = rows.table
    frame, track, start, size = table[:, 0], table[:, 1], table[:, 2:4], table[:, 4:6]
    rows.refuse(
        (frame % 1 != 0) | (frame < 1) | (frame > (length or MAX_FRAME)),
        f"the frame must be a whole number from 1 to {length or MAX_FRAME:,}"
        + (", the seqLength of seqinfo.ini" if length else ""),
    )
    rows.refuse((track % 1 != 0) | (abs(track) > 2**53), "the id must be a whole number")
    inverted = (size[:, 0] < 0) | (size[:, 1] < 0)
    if not scored or np.count_nonzero(inverted) > _MAX_SHARE_INVERTED * len(table):
        rows.refuse(inverted, "the box has a negative width or height")
    # Right and bottom are often close to left and top, yet never below them.
    many = len(table) >= _MIN_BOXES_FOR_CORNERS
    if many and (size >= start).all() and np.mean(2 * start > size) > 0.5:
        rows.refuse(~inverted, "the boxes seem to be corners; give left, top, width and height")
    if scored and _are_labels(rows.path, table):
        rows.refuse(frame > 0, "column 7 holds flags, not scores; are these labels?")
    if not scored and table.shape[1] > _FLAG:
        rows.refuse(table[:, _FLAG] % 1 != 0, "the consider flag is 0 or 1; are these detections?")


def _are_labels(path: Path, table: Floats) -> bool:
    """A tracker may score every box 1 too, but it writes ten columns and no zero."""
    if table.shape[1] <= _FLAG:
        return True
    flags = set(table[:, _FLAG].tolist())
    like_labels = path.name == "gt.txt" or table.shape[1] == _MOT16_WIDTH or flags == {0, 1}
    return like_labels and flags <= {0, 1} and bool((table[:, 1] >= 0).all())


def holds_labels(file: Path) -> bool:
    """Whether a file of MOT rows is ground truth, which an output must not replace."""
    try:
        return _are_labels(file, read_rows(file, scored=False).table)
    except InputError:
        return file.name == "gt.txt"
