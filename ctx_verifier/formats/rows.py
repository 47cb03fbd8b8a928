"""Text files with a box on each line: what KITTI, MOT and YOLO share in reading and rewriting."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ctx_verifier.arrays import Bools, Ints
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Verdict


@dataclass(frozen=True, eq=False)
class TextRows:
    """Where one file's rows stand in the text that they came from.

    line_of_row: each row's index in `lines`, which holds the blank lines too.
    score_columns: each row's column of the score, from 0 at the start or from -1 at the end.
    """

    path: Path
    lines: list[str]
    line_of_row: list[int]
    score_columns: Sequence[int]

    def rewritten(self, verdicts: Iterable[tuple[Ints, Verdict]]) -> str:
        """The file's text with new scores and without pruned rows; all else stays as it is."""
        lines = self.lines.copy()
        for rows, verdict in verdicts:
            old, new = verdict.input.scores.tolist(), verdict.scores.tolist()
            for row, keep, before, after in zip(
                rows.tolist(), verdict.keep.tolist(), old, new, strict=True
            ):
                index = self.line_of_row[row]
                line = lines[index]
                if not keep:
                    lines[index] = ""
                elif after != before:
                    score = _column_pattern(self.score_columns[row]).match(line)
                    assert score is not None  # The score was read from there.
                    lines[index] = f"{line[: score.start(1)]}{after!r}{line[score.end(1) :]}"
        return "".join(lines)

    def refuse(self, bad: Bools, cause: str) -> None:
        """Raise for the first row that is marked, if any is."""
        if bad.any():
            raise InputError(f"{self.path}:{self.line_of_row[int(bad.argmax())] + 1}: {cause}")


@cache
def _column_pattern(column: int) -> re.Pattern[str]:
    """Matches a line, with the column as its group."""
    if column < 0:
        return re.compile(rf".*\s(\S+)(?:\s+\S+){{{-column - 1}}}\s*$")
    return re.compile(rf'[\s"]*(?:[^\s,;"]+[\s,;"]+){{{column}}}([^\s,;"]+)')


def txt_files(folder: Path) -> dict[str, Path]:
    """The .txt files of a folder, by name without the suffix."""
    names = sorted(file.name for file in folder.iterdir())
    return {
        name[:-4]: folder / name
        for name in names
        if name.lower().endswith(".txt") and not name.startswith(".")
    }


def bad_number(names: Iterable[str], fields: Iterable[str]) -> str:
    """What is wrong with the first of the named fields that is not a finite number."""
    name, field = next(pair for pair in zip(names, fields, strict=False) if not is_finite(pair[1]))
    return f"{name} must be a finite number, not {field.strip()[:40]!r}"


def is_finite(field: str) -> bool:
    """Whether a field spells a finite number."""
    try:
        return math.isfinite(float(field))
    except ValueError:
        return False
