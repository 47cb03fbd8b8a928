"""COCO's files: results (one JSON list of scored boxes) and instances (classes, images, labels)."""

from __future__ import annotations

import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools
from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.label_check import are_key_frames, mark_unlabelled
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.text import natural_order, read_text
from ctx_verifier.frames import Camera, Detections, Frame, Verdict
from ctx_verifier.geometry import ious
from ctx_verifier.images.folder import ImageFolder, attach_images
from ctx_verifier.recordings import Labels, Recording

Id = int | str

_SEPARATOR = re.compile(r"\s*[\[,]\s*")  # What comes before each entry of a JSON list.
_SCORE = re.compile(r'("score"\s*:\s*)[-+.\deE]+')
# Ids are taken for file numbers if this many times more boxes then lie on objects.
_CLEARLY_MORE = 2

# A `bbox` that holds corners or a centre is refused. Real boxes may leave their image too, so many
# must do so, and the other layout must put nearly all inside.
_MARGIN = 1.02  # A box within this multiple of the image's size is inside.
_FAR_OUTSIDE = 1.1  # The same for suspecting corners, as a box that fills the image fits both ways.
_NEARLY_ALL = 0.98  # The share of boxes that the other layout must put inside.
_MIN_SHARE_OUTSIDE = 0.03  # The share that must be outside as written,
_MIN_CORNERS_OUTSIDE, _MIN_CENTRES_OUTSIDE = 2, 10  # and their least number.
_MIN_BOXES_WITHOUT_SIZE = 30  # With so many boxes, corners are recognised without an image size.


class _ImageKey(NamedTuple):
    """How a result names its image. file_name: empty unless the exporter added it."""

    id: Id
    file_name: str

    @property
    def name(self) -> Id:
        """What to look up among file names."""
        return self.file_name or self.id


class _Result(NamedTuple):
    box: list[float]
    score: float
    class_name: str
    image: _ImageKey


class _Annotation(NamedTuple):
    box: list[float]
    class_name: str
    crowd: bool


class CocoResults:
    """A results file as one recording of stills, in the order of their image ids."""

    def __init__(self, detections: Path, labels: Path | None, options: ReadOptions) -> None:
        options.pick([detections.stem], detections)
        self._path, self._text = detections, read_text(detections)
        self._entries = _parse(self._text, detections) if self._text.strip() else []
        if not isinstance(self._entries, list):
            raise InputError(
                f"{detections}:1: COCO results are a list of boxes with scores; are these labels?"
            )
        info = labels or options.image_info
        if info is None:
            raise InputError(
                f"{detections}: a category id does not say which class it is; "
                "give the data set's instances file with --image-info"
            )
        instances = Instances(info, labelled=labels is not None)
        results = [self._read(row, instances) for row in range(len(self._entries))]
        paired = self._pair(results, instances, labelled=labels is not None)
        instances.check_layout([result.box for result in results], paired, detections)
        rows_of = defaultdict(list)
        for row, image in enumerate(paired):
            rows_of[image].append(row)

        images = sorted({*rows_of, *(instances.cameras if labels else ())}, key=_id_order)
        self._rows = [rows_of.get(image, []) for image in images]
        folder = ImageFolder(options.images) if options.images else None
        keys = {image: result.image for image, result in zip(paired, results, strict=True)}
        paths = folder.of_stills(_file_names(images, keys, instances)) if folder else []
        frames, last = [], next(iter(instances.cameras.values()), None)
        for index, (image, rows) in enumerate(zip(images, self._rows, strict=True)):
            # An image between key frames is not listed. It has its file's size, or the last one's.
            camera = last = instances.cameras.get(image, last)
            if image not in instances.cameras and paths and paths[index]:
                camera = None
            boxes = Detections(
                [results[row].box for row in rows],
                [results[row].score for row in rows],
                [results[row].class_name for row in rows],
            )
            frames.append(Frame(boxes, camera or options.camera))
        truth = [instances.labels(each) if each in instances.cameras else None for each in images]
        names = [instances.file_names.get(image, str(image)) for image in images]
        recording = Recording(detections.stem, frames, truth if labels else None, names)
        self.recordings = mark_unlabelled([recording])
        if folder:
            self.recordings = attach_images(folder.root, self.recordings, [paths])

    def rewritten(self, verdicts: Sequence[Sequence[Verdict]]) -> dict[Path, str]:
        """The file's text with new scores and without pruned entries; all else stays as it is."""
        text, spans = self._text, self._spans()
        if not spans:
            return {self._path: text}
        kept = {}
        for rows, verdict in zip(self._rows, verdicts[0], strict=True):
            for row, keep, score in zip(rows, verdict.keep, verdict.scores.tolist(), strict=True):
                if keep:
                    kept[row] = self._rescored(row, text[spans[row]], score)
        pieces: list[str] = []
        for row in sorted(kept):
            if pieces:  # The comma and white space that came before this entry.
                pieces.append(text[spans[row - 1].stop : spans[row].start])
            pieces.append(kept[row])
        return {self._path: text[: spans[0].start] + "".join(pieces) + text[spans[-1].stop :]}

    def _read(self, row: int, instances: Instances) -> _Result:
        entry = self._entries[row]
        try:
            return _Result(
                _corners(entry),
                _number(entry, "score"),
                instances.class_name(_identifier(entry, "category_id")),
                _ImageKey(_identifier(entry, "image_id"), str(entry.get("file_name") or "")),
            )
        except InputError as error:
            raise self._error_at(row, error) from None

    def _pair(self, results: Sequence[_Result], instances: Instances, labelled: bool) -> list[Id]:
        """Each result's image in the instances file, or a new id for one between key frames."""
        keys = list(dict.fromkeys(result.image for result in results))
        listed, use_names = _find_images(keys, results, instances)
        in_order = sorted(keys, key=lambda key: _id_order(key.name if use_names else key.id))
        # Labels may list key frames alone. Wrong ids, in contrast, find few of the listed images.
        key_frames_only = (
            labelled
            and 2 * len(listed) > len(instances.cameras)
            and are_key_frames([key in listed for key in in_order])
        )
        paired = []
        for row, result in enumerate(results):
            key = result.image
            try:
                if key in listed:
                    paired.append(listed[key])
                elif use_names and instances.images_named(key.name):
                    raise InputError(f"several images of {instances.path} are named {key.name}")
                elif key_frames_only:
                    paired.append(f"{key.name} (not labelled)" if use_names else key.id)
                elif use_names:
                    raise InputError(f"no image of {instances.path} is named {key.name}")
                else:
                    paired.append(instances.image(key.id))
            except InputError as error:
                raise self._error_at(row, error) from None
        return paired

    def _error_at(self, row: int, error: InputError) -> InputError:
        line = self._text.count("\n", 0, self._spans()[row].start) + 1
        return InputError(f"{self._path}:{line}: entry {row + 1}: {error}")

    def _spans(self) -> list[slice]:
        """Where each entry starts and ends in the text."""
        decoder, spans, end = json.JSONDecoder(), [], 0
        while self._entries and (separator := _SEPARATOR.match(self._text, end)):
            end = decoder.raw_decode(self._text, separator.end())[1]
            spans.append(slice(separator.end(), end))
        return spans

    def _rescored(self, row: int, text: str, score: float) -> str:
        entry = self._entries[row]
        if score == entry["score"]:
            return text
        text, count = _SCORE.subn(rf"\g<1>{score!r}", text)
        # A nested "score" is not the detection's own.
        return text if count == 1 else json.dumps({**entry, "score": score}, ensure_ascii=False)


def _file_names(
    images: Sequence[Id], keys: dict[Id, _ImageKey], instances: Instances
) -> list[str | None]:
    """The name of each image's file. That of an image between key frames may be unknown."""
    listed = instances.file_names
    ids_name_files = all(image in _spellings(name) for image, name in listed.items())

    def unlisted(image: Id) -> str | None:
        key = keys[image]
        is_name = key.file_name or image != key.id or ids_name_files
        return str(key.name) if is_name else None

    return [listed[image] if image in listed else unlisted(image) for image in images]


def _find_images(
    keys: Sequence[_ImageKey], results: Sequence[_Result], instances: Instances
) -> tuple[dict[_ImageKey, Id], bool]:
    """The listed image of each key that has one, and whether they were found by file name.

    Exporters that never saw the instances file make their ids from file names.
    """
    by_id = {key: key.id for key in keys if key.id in instances.cameras}
    named = {key: instances.images_named(key.name) for key in keys}
    by_name = {
        key: key.id if key.id in images else images[0]
        for key, images in named.items()
        if len(images) == 1 or key.id in images
    }
    if any(key.file_name and images for key, images in named.items()):
        use_names = True
    elif len(by_id) == len(by_name) and by_id != by_name:
        # The ids are file numbers as well. Only the labels can tell which was meant.
        use_names = _hits(results, by_name, instances) > _CLEARLY_MORE * _hits(
            results, by_id, instances
        )
    else:
        use_names = len(by_name) > len(by_id)
    return by_name if use_names else by_id, use_names


def _hits(results: Sequence[_Result], pairing: dict[_ImageKey, Id], instances: Instances) -> int:
    """How many boxes lie on an object of the image that they are paired with."""
    boxes = defaultdict(list)
    for result in results:
        if (image := pairing.get(result.image)) is not None:
            boxes[image].append(result.box)
    overlaps = (ious(np.array(own), instances.labels(image).boxes) for image, own in boxes.items())
    return sum(np.count_nonzero(overlap >= 0.5) for overlap in overlaps)


class Instances:
    """An instances file. Its annotations are read only if `labelled`.

    cameras, file_names: by id, for every listed image. The camera is None if no size is given.
    """

    def __init__(self, path: Path, *, labelled: bool) -> None:
        self.path = path
        self.cameras: dict[Id, Camera | None] = {}
        self.file_names: dict[Id, str] = {}
        self._ids_by_file_name: dict[Id, list[Id]] = defaultdict(list)
        self._class_names: dict[Id, str] = {}
        self._objects: dict[Id, list[_Annotation]] = defaultdict(list)
        content = _parse(read_text(path), path)
        self._read_list(content, "categories", self._add_category)
        self._read_list(content, "images", self._add_image)
        if labelled:
            self._read_list(content, "annotations", self._add_annotation)
            boxes = [each.box for objects in self._objects.values() for each in objects]
            images = [image for image, objects in self._objects.items() for _ in objects]
            self.check_layout(boxes, images, path)

    def class_name(self, category: Id) -> str:
        """The name of a category id."""
        if category not in self._class_names:
            known = f"{self.path}{_id_range(self._class_names)}"
            raise InputError(f"category {category} is not among the categories of {known}")
        return self._class_names[category]

    def image(self, image: Id) -> Id:
        """The id, if the file lists that image."""
        if image not in self.cameras:
            raise InputError(
                f"image {image} is not among the images of {self.path}{_id_range(self.cameras)}"
            )
        return image

    def images_named(self, name: Id) -> list[Id]:
        """The images with this file name; failing that, whatever its folder, then its suffix."""
        spellings = _spellings(str(name))
        return next(
            (self._ids_by_file_name[each] for each in spellings if each in self._ids_by_file_name),
            [],
        )

    def check_layout(self, boxes: Sequence[list[float]], images: Sequence[Id], path: Path) -> None:
        """Raise InputError if boxes, read as x, y, width and height, are plainly something else."""
        start, end = np.array(boxes).reshape(-1, 2, 2).transpose(1, 0, 2)
        size, cameras = end - start, map(self.cameras.get, images)
        limits = [(each.width, each.height) if each else (np.inf, np.inf) for each in cameras]
        limit = _MARGIN * np.array(limits).reshape(-1, 2)
        reach = (end / limit).max(axis=1)

        def fits_only_as(inside: Bools, outside: Bools, least: int) -> bool:
            often = np.count_nonzero(outside) >= max(least, _MIN_SHARE_OUTSIDE * len(boxes))
            return bool(often and inside.all(axis=1).mean() >= _NEARLY_ALL)

        as_corners = (start <= size) & (size <= limit)
        as_centres = (_MARGIN * start >= size / 2) & (start + size / 2 <= limit)
        # Without image sizes: x2 and y2 are often close to x1 and y1, yet never below them.
        many = len(boxes) >= _MIN_BOXES_WITHOUT_SIZE
        always_corners = many and as_corners.all() and np.mean(2 * start > size) > 0.5
        if always_corners or fits_only_as(as_corners, reach > _FAR_OUTSIDE, _MIN_CORNERS_OUTSIDE):
            layout = "corners (x1, y1, x2, y2)"
        elif fits_only_as(as_centres, reach > 1, _MIN_CENTRES_OUTSIDE):
            layout = "centres with a size"
        else:
            return
        raise InputError(
            f'{path}: "bbox" seems to hold {layout}; write each box\'s left, top, width and height'
        )

    def labels(self, image: Id) -> Labels:
        """One image's labels."""
        objects = self._objects[image]
        return Labels(
            [each.box for each in objects],
            [each.class_name for each in objects],
            crowd=[each.crowd for each in objects],
        )

    def _read_list(self, content: Any, key: str, add: Callable[[Any], None]) -> None:
        if not isinstance(content, dict) or not isinstance(content.get(key), list):
            raise InputError(f'{self.path}: not a COCO instances file: it has no list of "{key}"')
        for position, entry in enumerate(content[key], start=1):
            try:
                add(entry)
            except InputError as error:
                raise InputError(f'{self.path}: entry {position} of "{key}": {error}') from None

    def _add_category(self, entry: Any) -> None:
        category, name = _identifier(entry, "id"), _field(entry, "name")
        if name is None or not (name := str(name)).strip():
            raise InputError(f"category {category} has an empty name")
        if self._class_names.setdefault(category, name) != name:
            raise InputError(f"category {category} already has another name")

    def _add_image(self, entry: Any) -> None:
        image = _identifier(entry, "id")
        if image in self.cameras:
            raise InputError(f"image {image} is listed twice")
        self.file_names[image] = str(entry.get("file_name") or image)
        if entry.get("file_name"):
            for spelling in _spellings(self.file_names[image]):
                self._ids_by_file_name[spelling].append(image)
        self.cameras[image] = None
        if entry.get("width") and entry.get("height"):
            self.cameras[image] = Camera(
                int(_number(entry, "width")), int(_number(entry, "height"))
            )

    def _add_annotation(self, entry: Any) -> None:
        box, name = _corners(entry), self.class_name(_identifier(entry, "category_id"))
        crowd = entry.get("iscrowd") not in (None, 0, "0")
        image = self.image(_identifier(entry, "image_id"))
        self._objects[image].append(_Annotation(box, name, crowd))


def _spellings(file_name: str) -> list[Id]:
    """A file name with its folder, without it, and without its suffix."""
    path = PureWindowsPath(file_name)  # It takes both kinds of slash.
    return list(dict.fromkeys(map(_as_id, (path.as_posix(), path.name, path.stem))))


def _id_range(ids: Collection[Id]) -> str:
    """The range of the ids, which shows a count from 0 against one from 1."""
    return (
        f", whose ids run from {min(ids, key=_id_order)} to {max(ids, key=_id_order)}"
        if ids
        else ""
    )


def _parse(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno}: not valid JSON: {error.msg} at column {error.colno}"
        ) from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: not readable as JSON: {error}") from None


def _field(entry: Any, key: str) -> Any:
    if not isinstance(entry, dict) or key not in entry:
        raise InputError(f'has no "{key}"')
    return entry[key]


def _number(entry: Any, key: str) -> float:
    value = _field(entry, key)
    if not _is_finite(value):
        raise _wrong(key, "a finite number", value)
    return float(value)


def _identifier(entry: Any, key: str) -> Id:
    """A field that holds an id. Exporters write the same id as 7, 7.0 or "7"."""
    value = _field(entry, key)
    if isinstance(value, str):
        return _as_id(value)
    if not _is_finite(value) or value % 1:
        raise _wrong(key, "a whole number or a name", value)
    return int(value)


def _as_id(text: str) -> Id:
    """The number that a text spells, else the text."""
    return int(text) if text.isdecimal() and len(text) < 19 else text


def _id_order(value: Id) -> tuple[bool, Id]:
    """A sort key for ids: numbers, then names."""
    return (True, natural_order(value)) if isinstance(value, str) else (False, value)


def _corners(entry: Any) -> list[float]:
    """The entry's `bbox` as x1, y1, x2, y2."""
    box = _field(entry, "bbox")
    if not (isinstance(box, list) and len(box) == 4 and all(map(_is_finite, box))):
        raise _wrong("bbox", "four finite numbers: x, y, width, height", box)
    x, y, width, height = map(float, box)
    return [x, y, x + width, y + height]


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _wrong(key: str, expected: str, value: Any) -> InputError:
    return InputError(f'"{key}" must be {expected}, not {json.dumps(value)[:60]}')
