"""The marks that a person gives on the review page, and their JSON file.

The file names a box by its number in the recording: its place among all the raw boxes, counted
from 0 through the frames. That holds whichever model made the page, and whether or not empty
frames are listed. A digest of the raw boxes ties the numbers to their recording.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ctx_verifier.arrays import Ints
from ctx_verifier.errors import InputError
from ctx_verifier.formats.outputs import write_file
from ctx_verifier.formats.text import read_text
from ctx_verifier.recordings import Recording

MARKS = ("real", "ghost", "unsure")
_FORMAT, _VERSION = "ctx_verifier marks", 1
# Corners are cut to whole pixels at a fraction that no file has, as a message's centre and size
# give them back with a rounding error.
_PIXEL_EDGE = 1 / np.pi

_log = logging.getLogger(__name__)


class Mark(NamedTuple):
    """What a person said of one card.

    recording: an index into the recordings.
    boxes: the frame's index, and the row in its detections, of each box that the card stood for.
    mark: one of MARKS.
    sampled: whether the card is part of the random sample of removed tracks.
    """

    recording: int
    boxes: list[tuple[int, int]]
    mark: str
    sampled: bool = False


def digest(recording: Recording) -> str:
    """Identifies a recording by its raw boxes and scores, under any name and in any format."""
    hashed = hashlib.sha256()
    for frame in recording.frames:
        if count := len(found := frame.detections):
            values = [[count], np.floor(found.boxes + _PIXEL_EDGE).ravel(), found.scores]
            with np.errstate(over="ignore"):
                hashed.update(np.concatenate(values).astype("<f4").tobytes())
    return hashed.hexdigest()[:16]


def first_numbers(recording: Recording) -> Ints:
    """(frames + 1,) the number of each frame's first box, and last the count of all boxes."""
    return np.cumsum([0, *(len(frame.detections) for frame in recording.frames)])


def empty_file(recordings: Sequence[Recording]) -> dict[str, Any]:
    """The content of a file with no marks yet. The page fills in `marks`."""
    named = [{"name": each.name, "digest": digest(each)} for each in recordings]
    return {"format": _FORMAT, "version": _VERSION, "recordings": named, "marks": []}


def write_marks(
    path: str | os.PathLike[str], recordings: Sequence[Recording], marks: Sequence[Mark]
) -> None:
    """Write the file that the page would save."""
    firsts = [first_numbers(each) for each in recordings]
    entries = [
        {
            "recording": int(each.recording),
            "mark": each.mark,
            "sampled": bool(each.sampled),
            "boxes": [int(firsts[each.recording][frame] + row) for frame, row in each.boxes],
        }
        for each in marks
    ]
    content = empty_file(recordings) | {"marks": entries}
    write_file(Path(path), json.dumps(content, ensure_ascii=False, separators=(",", ":")) + "\n")


def read_marks(path: str | os.PathLike[str], recordings: Sequence[Recording]) -> list[Mark]:
    """The marks on these recordings. Raises InputError for a bad file, or another recording's."""
    path = Path(path)
    content = _load(path)
    places = _find_recordings(path, content["recordings"], recordings)
    firsts = [first_numbers(each) for each in recordings]
    marks: list[Mark] = []
    taken: set[tuple[int, int]] = set()
    for position, entry in enumerate(content["marks"], 1):
        try:
            _check_entry(entry, len(places))
            if (index := places[entry["recording"]]) is None:
                continue
            boxes = _locate(entry["boxes"], firsts[index])
            claimed = {(index, number) for number in entry["boxes"]}
            if len(claimed) < len(boxes) or not taken.isdisjoint(claimed):
                raise InputError("one of its boxes is marked twice")
        except InputError as error:
            raise InputError(f"{path}: mark {position}: {error}") from None
        taken |= claimed
        marks.append(Mark(index, boxes, entry["mark"], entry["sampled"]))
    if left_out := len(content["marks"]) - len(marks):
        _log.warning(
            "%s: %d of its marks are on other recordings, and are not used", path, left_out
        )
    return marks


def _load(path: Path) -> dict[str, Any]:
    expected = "expected the file that `Save marks` writes on the page of `ctx-verifier review`"
    text = read_text(path)
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not JSON ({error.msg}); {expected}") from None
    except (RecursionError, ValueError):
        content = None
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise InputError(f"{path}: not a marks file; {expected}")
    if content.get("version") != _VERSION:
        raise InputError(
            f"{path}: has marks of version {_brief(content.get('version'))}, and this ctx_verifier "
            f"reads version {_VERSION}"
        )
    for key in ("recordings", "marks"):
        entries = content.get(key)
        if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
            raise InputError(f'{path}: "{key}" must be a list of objects, not {_brief(entries)}')
    return content


def _find_recordings(
    path: Path, listed: list[dict[str, Any]], recordings: Sequence[Recording]
) -> list[int | None]:
    """The index of each listed recording among the given ones, if it is there."""
    digests = [digest(each) for each in recordings]
    places: list[int | None] = []
    for entry in listed:
        same = [index for index, each in enumerate(digests) if each == entry.get("digest")]
        # Copies of one recording each get their own marks.
        places.append(next((index for index in same if index not in places), None))
    if all(place is None for place in places):
        names = ", ".join(_brief(entry.get("name")) for entry in listed[:3])
        raise InputError(
            f"{path}: these marks were made on another recording ({names}); give the detections "
            "that `review` was given, with the same --topic and --network-size"
        )
    return places


def _check_entry(entry: dict[str, Any], recordings: int) -> None:
    index, numbers = entry.get("recording"), entry.get("boxes")
    whole = isinstance(numbers, list) and {type(number) for number in numbers} == {int}
    checks = {
        "recording": (type(index) is int and 0 <= index < recordings, 'an index into "recordings"'),
        "mark": (entry.get("mark") in MARKS, '"real", "ghost" or "unsure"'),
        "sampled": (isinstance(entry.get("sampled"), bool), "true or false"),
        "boxes": (whole, "a list of box numbers"),
    }
    for key, (valid, expected) in checks.items():
        if not valid:
            raise InputError(f'"{key}" must be {expected}, not {_brief(entry.get(key))}')


def _locate(numbers: list[int], firsts: Ints) -> list[tuple[int, int]]:
    for number in (min(numbers), max(numbers)):
        if not 0 <= number < int(firsts[-1]):
            raise InputError(f"there is no box {number}; the recording has {firsts[-1]} boxes")
    frames = firsts.searchsorted(numbers, side="right") - 1
    return list(zip(frames.tolist(), (numbers - firsts[frames]).tolist(), strict=True))


def _brief(value: object) -> str:
    return json.dumps(value)[:60]
