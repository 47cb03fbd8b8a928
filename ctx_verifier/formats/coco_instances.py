"""COCO's instances file: class names, image sizes and labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ctx_verifier.errors import InputError
from ctx_verifier.formats.coco_json import Id, corners, field, identifier, number, parse
from ctx_verifier.formats.text import read_text
from ctx_verifier.frames import Camera
from ctx_verifier.recordings import Labels


class Instances:
    """An instances file, by image id. Its annotations are read only if `labelled`."""

    def __init__(self, path: Path, *, labelled: bool) -> None:
        self.path = path
        self.cameras: dict[Id, Camera | None] = {}
        self.file_names: dict[Id, str] = {}
        self._names: dict[Id, str] = {}
        self._objects: dict[Id, list[tuple[list[float], str, bool]]] = defaultdict(list)
        content = parse(read_text(path), path)
        self._each(content, "categories", self._add_category)
        self._each(content, "images", self._add_image)
        if labelled:
            self._each(content, "annotations", self._add_annotation)

    def class_name(self, category: Id) -> str:
        """The name of a category id."""
        if category not in self._names:
            raise InputError(f"category {category} is not among the categories of {self.path}")
        return self._names[category]

    def image(self, image: Id) -> Id:
        """The id, if the file lists that image."""
        if image not in self.cameras:
            raise InputError(f"image {image} is not among the images of {self.path}")
        return image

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
        category, name = identifier(entry, "id"), str(field(entry, "name"))
        if self._names.setdefault(category, name) != name:
            raise InputError(f"category {category} already has another name")

    def _add_image(self, entry: Any) -> None:
        image = identifier(entry, "id")
        if image in self.cameras:
            raise InputError(f"image {image} is listed twice")
        self.file_names[image] = str(entry.get("file_name", image))
        self.cameras[image] = None
        if entry.get("width") and entry.get("height"):
            self.cameras[image] = Camera(int(number(entry, "width")), int(number(entry, "height")))

    def _add_annotation(self, entry: Any) -> None:
        box, name = corners(entry), self.class_name(identifier(entry, "category_id"))
        crowd = entry.get("iscrowd") not in (None, 0, "0")
        self._objects[self.image(identifier(entry, "image_id"))].append((box, name, crowd))
