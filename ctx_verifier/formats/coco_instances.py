"""COCO's instances file: class names, image sizes and labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ctx_verifier.arrays import Bools
from ctx_verifier.errors import InputError
from ctx_verifier.formats.coco_json import (
    Id,
    as_id,
    corners,
    field,
    id_order,
    identifier,
    number,
    parse,
)
from ctx_verifier.formats.text import read_text
from ctx_verifier.frames import Camera
from ctx_verifier.recordings import Labels

# Real boxes may leave their image. Another layout is suspected only if it puts nearly all inside.
_MARGIN = 1.02  # Of the image's size.
_FAR_OUTSIDE = 1.1  # A box that fills the image also fits as corners, and may stick out a little.
_NEARLY_ALL = 0.98
_MIN_SHARE_OUTSIDE = 0.03
_MIN_CORNERS_OUTSIDE, _MIN_CENTRES_OUTSIDE = 2, 10
_MIN_BOXES_WITHOUT_SIZE = 30


class Instances:
    """An instances file, by image id. Its annotations are read only if `labelled`."""

    def __init__(self, path: Path, *, labelled: bool) -> None:
        self.path = path
        self.cameras: dict[Id, Camera | None] = {}
        self.file_names: dict[Id, str] = {}
        self._by_file: dict[Id, list[Id]] = defaultdict(list)
        self._names: dict[Id, str] = {}
        self._objects: dict[Id, list[tuple[list[float], str, bool]]] = defaultdict(list)
        content = parse(read_text(path), path)
        self._each(content, "categories", self._add_category)
        self._each(content, "images", self._add_image)
        if labelled:
            self._each(content, "annotations", self._add_annotation)
            rows = [(box, image) for image, found in self._objects.items() for box, _, _ in found]
            self.check_layout([box for box, _ in rows], [image for _, image in rows], path)

    def class_name(self, category: Id) -> str:
        """The name of a category id."""
        if category not in self._names:
            known = f"{self.path}{_span(self._names)}"
            raise InputError(f"category {category} is not among the categories of {known}")
        return self._names[category]

    def image(self, image: Id) -> Id:
        """The id, if the file lists that image."""
        if image not in self.cameras:
            raise InputError(
                f"image {image} is not among the images of {self.path}{_span(self.cameras)}"
            )
        return image

    def images_named(self, name: Id) -> list[Id]:
        """The images with this file name; failing that, whatever its folder, then its suffix."""
        spellings = _spellings(str(name))
        return next((self._by_file[each] for each in spellings if each in self._by_file), [])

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
        # Without image sizes: many a box's size comes close to its place, yet none falls below it.
        many = len(boxes) >= _MIN_BOXES_WITHOUT_SIZE
        if fits_only_as(as_corners, reach > _FAR_OUTSIDE, _MIN_CORNERS_OUTSIDE) or (
            many and as_corners.all() and np.mean(2 * start > size) > 0.5
        ):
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
            [box for box, _, _ in objects],
            [name for _, name, _ in objects],
            crowd=[crowd for _, _, crowd in objects],
        )

    def _each(self, content: Any, key: str, add: Callable[[Any], None]) -> None:
        if not isinstance(content, dict) or not isinstance(content.get(key), list):
            raise InputError(f'{self.path}: not a COCO instances file: it has no list of "{key}"')
        for position, entry in enumerate(content[key], start=1):
            try:
                add(entry)
            except InputError as error:
                raise InputError(f'{self.path}: entry {position} of "{key}": {error}') from None

    def _add_category(self, entry: Any) -> None:
        category, name = identifier(entry, "id"), field(entry, "name")
        if name is None or not (name := str(name)).strip():
            raise InputError(f"category {category} has an empty name")
        if self._names.setdefault(category, name) != name:
            raise InputError(f"category {category} already has another name")

    def _add_image(self, entry: Any) -> None:
        image = identifier(entry, "id")
        if image in self.cameras:
            raise InputError(f"image {image} is listed twice")
        self.file_names[image] = str(entry.get("file_name") or image)
        if entry.get("file_name"):
            for spelling in _spellings(self.file_names[image]):
                self._by_file[spelling].append(image)
        self.cameras[image] = None
        if entry.get("width") and entry.get("height"):
            self.cameras[image] = Camera(int(number(entry, "width")), int(number(entry, "height")))

    def _add_annotation(self, entry: Any) -> None:
        box, name = corners(entry), self.class_name(identifier(entry, "category_id"))
        crowd = entry.get("iscrowd") not in (None, 0, "0")
        self._objects[self.image(identifier(entry, "image_id"))].append((box, name, crowd))


def _spellings(file_name: str) -> list[Id]:
    """A file name with its folder, without it, and without its suffix."""
    path = PureWindowsPath(file_name)  # It takes both kinds of slash.
    return list(dict.fromkeys(map(as_id, (path.as_posix(), path.name, path.stem))))


def _span(ids: Collection[Id]) -> str:
    """The range of the ids, which shows a count from 0 against one from 1."""
    return (
        f", whose ids run from {min(ids, key=id_order)} to {max(ids, key=id_order)}" if ids else ""
    )
