"""The rows of YOLO's text files: a class number, then a shape in fractions of the image.

The shape is a box (centre and size), a box with keypoints, or the points of an outline. An
oriented box is an outline of four points. A prediction adds its score, and a tracker its id.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.errors import InputError
from ctx_verifier.formats.rows import TextRows, bad_number, is_finite
from ctx_verifier.formats.text import read_text

_BOX = 4  # The values of a box. An outline has more.
# Boxes that were not clipped can be several images tall. Pixels go much further.
_MAX_FRACTION = 10.0
_MARGIN = 0.02  # Of the image. A box that sticks out by more was not clipped.
_MIN_UNCLIPPED = 10  # So many such boxes, and a quarter of all, suggest another order of columns.

_POSE_SAMPLE = 200  # The rows that are looked at to tell keypoints from outlines.
_POSE_REACH = 0.6  # Keypoints lie within this share of their box's size from its centre.
_POSE_FILL = 0.65  # No outline spans this share of that box both ways, yet stays in it.
_VISIBILITIES = (0, 1, 2)  # The third value of a labelled keypoint.
_COCO_POSE = _BOX + 17 * 3  # The values of the usual pose.


class Naming(NamedTuple):
    """What a file's numbers mean.

    source: where the class names came from, for messages.
    keypoints: the values that follow a box; 0 for none, None if nothing says.
    """

    names: Mapping[int, str]
    source: str
    keypoints: int | None


@dataclass(frozen=True, eq=False)
class Rows(TextRows):
    """One image's rows.

    boxes: (n, 4) corners as fractions of the image; of an outline, the upright box around it.
    scores, tracks: (n,) 0 and -1 where a row has none.
    sizes: (n,) how many values each shape has, keypoints aside.
    """

    classes: list[str]
    boxes: Floats
    scores: Floats
    tracks: Floats
    sizes: Floats


def read_files(paths: Sequence[Path], naming: Naming, *, scored: bool) -> list[Rows]:
    """Read one run's predictions (`scored`), or a set of labels. Some faults show only in all."""
    if naming.keypoints is None:
        _refuse_poses(paths)
    files = [_read_rows(path, naming, scored) for path in paths]
    filled = [rows for rows in files if rows.classes]
    if scored and filled:
        _check_scores(filled)
        if np.concatenate([rows.sizes for rows in filled]).max() > _BOX:
            for rows in filled:
                _drop_two_point_outlines(rows)
        else:
            _check_boxes(filled)
    return files


def _read_rows(path: Path, naming: Naming, scored: bool) -> Rows:
    lines = read_text(path).splitlines(keepends=True)
    line_of_row, score_columns, classes, parsed = [], [], [], []
    for index, line in enumerate(lines):
        if not (fields := line.split()):
            continue
        try:
            number, *values = _numbers(fields)
            size = _shape_size(values, naming.keypoints, scored)
            shape = values[:_BOX] if naming.keypoints else values[:size]
            corners = _corners(shape)
            classes.append(_class_name(number, naming))
        except InputError as error:
            raise InputError(f"{path}:{index + 1}: {error}") from None
        score = values[size] if scored else 0
        track = values[-1] if len(values) > size + scored else -1
        parsed.append((*corners, score, track, len(shape)))
        line_of_row.append(index)
        score_columns.append(size - len(values))
    table = np.array(parsed, np.float64).reshape(-1, _BOX + 3)
    return Rows(path, lines, line_of_row, score_columns, classes, table[:, :_BOX], *table.T[_BOX:])


def _numbers(fields: list[str]) -> list[float]:
    try:
        values = list(map(float, fields))
        if math.isfinite(sum(values)) or all(map(math.isfinite, values)):
            return values
    except ValueError:
        pass
    raise InputError(bad_number(chain(["a YOLO row's class"], repeat("each value")), fields))


def _shape_size(values: list[float], keypoints: int | None, scored: bool) -> int:
    """How many of the values after the class are the shape; a score and an id are the rest."""
    room = len(values) - scored  # For the shape, and perhaps an id.
    size = room - room % 2
    if keypoints:
        size = _BOX + keypoints if room >= _BOX + keypoints else _BOX
    # Some versions of Ultralytics write a mask that has next to no points. It passes unchanged.
    stub = scored and not keypoints and room in (0, 2)
    has_id = room == size + 1 and values[-1] % 1 == 0 and abs(values[-1]) < 2**53
    if stub or (size >= _BOX and (room == size or has_id)):
        return size
    raise InputError(_wrong_width(len(values) + 1, keypoints, scored))


def _wrong_width(found: int, keypoints: int | None, scored: bool) -> str:
    shape = f"and {keypoints} values of keypoints" if keypoints else "or an outline's x y pairs"
    hint = ""
    if found > _BOX:
        hint = "; predict with save_conf=True. Or are these labels?"
        hint = hint if scored else "; are these predictions?"
    return (
        f"a YOLO {'prediction' if scored else 'label'} is a class, a box (x y width height) {shape}"
        f"{', a score' * scored} and perhaps a whole track id, which this line's {found} "
        f"columns are not{hint}"
    )


def _corners(shape: list[float]) -> tuple[float, float, float, float]:
    if shape and max(max(shape), -min(shape)) > _MAX_FRACTION:
        raise InputError(
            f"YOLO's coordinates are fractions of the image, not {max(shape, key=abs):g}; "
            "divide pixels by the image's size. MOT rows need commas"
        )
    if len(shape) < _BOX:
        return 0, 0, 0, 0
    if len(shape) > _BOX:
        xs, ys = shape[::2], shape[1::2]
        return min(xs), min(ys), max(xs), max(ys)
    x, y, width, height = shape
    if width < 0 or height < 0:
        raise InputError("the box has a negative width or height")
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _class_name(number: float, naming: Naming) -> str:
    if number % 1 == 0 and (name := naming.names.get(int(number))):
        return name
    if not naming.names:
        raise InputError(
            f"nothing says which class {number:g} is; give --class-names, as coco80, a,b,c or "
            "the model's data.yaml"
        )
    raise InputError(
        f"class {number:g} is not among those of {naming.source}, which run from "
        f"{min(naming.names)} to {max(naming.names)}"
    )


def _check_scores(files: Sequence[Rows]) -> None:
    """Without save_conf, a tracker's id stands where the score would."""
    if not (np.concatenate([rows.scores for rows in files]) % 1).any():
        for rows in files:
            rows.refuse(
                rows.scores > 1,
                "the scores are all whole numbers, as track ids are; track with save_conf=True",
            )


def _drop_two_point_outlines(rows: Rows) -> None:
    """Among outlines, a "box" whose centre equals its size is two points of a speck."""
    start, end = rows.boxes[:, :2], rows.boxes[:, 2:]
    specks = (rows.sizes == _BOX) & (abs((start + end) / 2 - (end - start)) < _MARGIN).all(axis=1)
    rows.boxes[specks] = 0


def _check_boxes(files: Sequence[Rows]) -> None:
    """Refuse rows that are cut short, and the order of some scorers: class, score, box."""
    if np.concatenate([rows.sizes for rows in files]).min() < _BOX:
        for rows in files:
            rows.refuse(rows.sizes < _BOX, "a YOLO prediction has 6 or more columns")
    boxes = np.concatenate([rows.boxes for rows in files])
    scores = np.concatenate([rows.scores for rows in files])
    y, (width, height) = (boxes[:, 1] + boxes[:, 3]) / 2, (boxes[:, 2:] - boxes[:, :2]).T
    centres, sizes = np.c_[y, width], np.c_[height, scores]
    shifted = np.c_[centres - sizes / 2, centres + sizes / 2]
    outside = np.count_nonzero(_unclipped(boxes))
    if outside >= max(_MIN_UNCLIPPED, len(boxes) / 4) and _unclipped(shifted).sum() < outside / 10:
        for rows in files:
            rows.refuse(
                _unclipped(rows.boxes),
                "the boxes fit the image only if the score comes before them; put it last",
            )


def _unclipped(boxes: Floats) -> Bools:
    return np.asarray(((boxes < -_MARGIN) | (boxes > 1 + _MARGIN)).any(axis=1))


def _refuse_poses(paths: Iterable[Path]) -> None:
    """A box with keypoints has as many values as some outline, so it is never read unannounced."""
    lines = (
        (f"{path}:{number}", fields)
        for path in paths
        for number, line in enumerate(read_text(path).splitlines(), start=1)
        if (fields := line.split())
    )
    sample = list(islice(lines, _POSE_SAMPLE))
    if shape := _likely_pose([fields for _, fields in sample]):
        raise InputError(
            f"{sample[0][0]}: these rows seem to be poses; give --keypoints {shape} or kpt_shape "
            "in data.yaml, or --keypoints none if they are outlines"
        )


def _likely_pose(rows: Sequence[list[str]]) -> str | None:
    """The keypoints that the rows seem to have, such as 17x3. Outlines vary in length."""
    widths = {len(fields) - 1 for fields in rows}
    width = min(widths, default=0)
    # Only tracked rows have an id.
    if width < _BOX + 3 or max(widths) > width + 1 or not all(map(is_finite, chain(*rows))):
        return None
    if 0 <= width - _COCO_POSE <= 2 and len(rows) > 1:
        return "17x3"
    table = np.array([list(map(float, fields[1 : width + 1])) for fields in rows])
    table = table.clip(-_MAX_FRACTION, _MAX_FRACTION)
    tracked = (table[:, -1] % 1 == 0).all() and (table[:, -2] % 1).any()
    # A score and an id are less than a keypoint of three values, but not than one of two.
    for dimensions, count in ((3, (width - _BOX) // 3), (2, (width - tracked - _BOX) // 2)):
        points = table[:, _BOX : _BOX + count * dimensions].reshape(len(table), count, dimensions)
        flagged = dimensions == 3 and count > 2 and np.isin(points[..., -1], _VISIBILITIES).all()
        centres, sizes = table[:, :2], table[:, 2:_BOX]
        if flagged or (count and np.mean(_are_poses(centres, sizes, points[..., :2])) > 0.5):
            return f"{count}x{dimensions}"
    return None


def _are_poses(centres: Floats, sizes: Floats, points: Floats) -> Bools:
    """(n,) whether the points lie in the box, and its size cannot be a point of their outline."""
    # A keypoint that is not seen is written as 0 0.
    points = np.where(points.any(axis=2, keepdims=True), points, centres[:, None])
    inside = (abs(points - centres[:, None]) <= _POSE_REACH * sizes[:, None]).all(axis=2)
    low, high = np.minimum(points.min(axis=1), centres), np.maximum(points.max(axis=1), centres)
    apart = np.maximum(low - sizes, sizes - high).max(axis=1) > (high - low).max(axis=1)
    fills = (high - low > _POSE_FILL * sizes).all(axis=1)
    return np.asarray((inside.mean(axis=1) > 0.8) & (apart | fills))


def holds_labels(file: Path) -> bool:
    """Whether a file of YOLO rows has no scores. Label files have the same names as outputs."""
    rows = [fields for line in read_text(file).splitlines() if (fields := line.split())]
    if pose := _likely_pose(rows):
        return len(rows[0]) == 1 + _BOX + math.prod(map(int, pose.split("x")))
    return any(
        len(fields) == 1 + _BOX or (len(fields) % 2 and "." in fields[-1].rstrip(".0"))
        for fields in rows
    )
