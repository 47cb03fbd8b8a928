"""A YOLO data set on disk: its data.yaml, and which text file goes with which image."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ctx_verifier.errors import InputError
from ctx_verifier.formats.rows import txt_files
from ctx_verifier.formats.text import read_text, read_yaml
from ctx_verifier.images.folder import IMAGE_SUFFIXES

_NAMES_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")
_SPLITS = ("train", "val", "validation", "test")
_HAS_NAMES = re.compile(rb"^names\s*:", re.MULTILINE)


@dataclass
class Split:
    """The text files and the images of one folder, by name without the suffix.

    An image with no object needs no text file.
    """

    name: str
    folder: Path
    texts: dict[str, Path] = field(default_factory=dict)
    images: dict[str, Path] = field(default_factory=dict)

    @property
    def stems(self) -> set[str]:
        """The name of every image that has either file."""
        return {*self.texts, *self.images}


class Description(NamedTuple):
    """What a data.yaml or a classes.txt says. keypoints: how many values follow a pose's box."""

    path: Path
    names: dict[int, str]
    keypoints: int | None = None


def is_yaml(path: Path) -> bool:
    """Whether a path names a data.yaml."""
    return path.suffix.lower() in (".yaml", ".yml") and not path.is_dir()


def read_description(path: Path) -> Description:
    """Read a data.yaml, or a file with a class name on each line."""
    if not is_yaml(path):
        lines = read_text(path).strip().splitlines()
        if not lines or not all(map(str.strip, lines)):
            line = next((n for n, name in enumerate(lines, start=1) if not name.strip()), 1)
            raise InputError(f"{path}:{line}: expected a class name on each line")
        return Description(path, dict(enumerate(map(str.strip, lines))))
    values = read_yaml(path)
    listed = values.get("names")
    pairs = listed.items() if isinstance(listed, dict) else ()
    names = {}
    for number, name in enumerate(listed) if isinstance(listed, list) else pairs:
        plain = isinstance(name, str | int | float) and str(name).strip()
        if not (plain and re.fullmatch(r"\d{1,9}", str(number))):
            raise _error(path, "names", f"needs a number and a name, not {number}: {name!r}")
        names[int(number)] = str(name).strip()
    if not names:
        raise _error(path, "names", "must list the classes, as [a, b] or as lines like `0: a`")
    if values.get("nc") is not None and str(values["nc"]).removesuffix(".0") != str(len(names)):
        raise _error(path, "nc", f"is {values['nc']}, but there are {len(names)} names")
    match values.get("kpt_shape"):
        case None:
            return Description(path, names)
        case [int(count), 2 | 3 as dimensions] if count > 0:
            return Description(path, names, count * int(dimensions))
    raise _error(path, "kpt_shape", "must be [keypoints, 2] or [keypoints, 3]")


def _error(path: Path, key: str, cause: str) -> InputError:
    lines = enumerate(read_text(path).splitlines(), start=1)
    line = next((number for number, text in lines if text.lstrip().startswith(key)), 1)
    return InputError(f"{path}:{line}: {key} {cause}")


def find_description(folder: Path) -> Path | None:
    """The data.yaml or classes.txt of a folder of text files: in it, or at its data set's root."""
    folder = Path(os.path.normpath(folder.absolute()))
    nearest = [folder, *folder.parents]
    depth = next((depth for depth, each in enumerate(nearest[:3]) if each.name == "labels"), -1)
    for each in nearest[: depth + 3]:  # The root holds labels/val, or valid/labels.
        if known := next((each / name for name in _NAMES_FILES if (each / name).is_file()), None):
            return known
        others = [
            file
            for file in each.glob("[!.]*.yaml")
            if os.access(file, os.R_OK) and file.is_file() and _HAS_NAMES.search(file.read_bytes())
        ]
        if others:
            return others[0] if len(others) == 1 else None
    return None


def row_files(folder: Path) -> dict[str, Path]:
    """A folder's text files, but for the list of classes that labelling tools put among them."""
    return {stem: file for stem, file in txt_files(folder).items() if stem != "classes"}


def label_folders(root: Path) -> Iterator[Path]:
    """The folders at and below labels/, or SPLIT/labels/."""
    if root.resolve().name == "labels":
        tops = [root]
    else:
        tops = [root / "labels"] if (root / "labels").is_dir() else list(root.glob("[!.]*/labels"))
    for top in sorted(tops):
        yield from _walk(top)


def _walk(top: Path) -> Iterator[Path]:
    """The folder and those below it. Splits are often links, which are followed once."""
    seen = set()
    for folder, below, _ in os.walk(top, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            below.clear()
        else:
            seen.add(real)
            below[:] = sorted(name for name in below if not name.startswith("."))
            yield Path(folder)


def splits_in(path: Path) -> list[Split]:
    """What a text file, a folder of them, a data set's or a run's folder, or a data.yaml holds."""
    if is_yaml(path):
        splits = listed_splits(path)
        if not splits:
            raise InputError(
                f"{path}: none of the folders or lists under train, val or test exists"
            )
        return splits
    if not path.is_dir():
        whole = _split(path.parent, path.parent, {path.stem: path})
        images = {stem: file for stem, file in whole.images.items() if stem == path.stem}
        return [Split(path.stem, path.parent, whole.texts, images)]
    # Beside labels/, text files are lists of images and notes.
    nested = [_split(folder, path, row_files(folder)) for folder in label_folders(path)]
    return [split for split in nested if split.texts] or [_split(path, path, row_files(path))]


def _split(folder: Path, root: Path, texts: dict[str, Path]) -> Split:
    parts = [part for part in folder.relative_to(root).parts if part != "labels"]
    whole = Path(os.path.normpath(folder.absolute()))
    name = "/".join(parts) or (whole.parent.name if whole.name == "labels" else whole.name)
    images = images_in(_mirrored(whole, "labels", "images")) or images_in(folder)
    return Split(name, folder, texts, images)


def images_in(folder: Path) -> dict[str, Path]:
    """A folder's images, by name without the suffix."""
    files = sorted(folder.iterdir(), key=str) if folder.is_dir() else []
    return {file.stem: file for file in files if file.suffix.lower() in IMAGE_SUFFIXES}


def _mirrored(folder: Path, old: str, new: str) -> Path:
    """The path with its last `old` part replaced. That is how labels and images find each other."""
    parts = list(folder.parts)
    if old in parts:
        parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return Path(*parts)


def listed_splits(path: Path) -> list[Split]:
    """The splits of a data.yaml that are on this machine."""
    values = read_yaml(path)
    splits: dict[Path, Split] = {}

    def split_of(name: str, images: Path) -> Split:
        folder = _mirrored(images, "images", "labels")
        return splits.setdefault(folder, Split(name, folder))

    for key in _SPLITS:
        entries = values.get(key) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            found = _locate(path, values.get("path"), entry)
            if found and found.is_file():
                for image in _listed_images(found):
                    split = split_of(key, image.parent)
                    split.images[image.stem] = image
                    if (text := split.folder / f"{image.stem}.txt").is_file():
                        split.texts[image.stem] = text
            elif found:
                texts = _mirrored(found, "images", "labels")
                below = {each.relative_to(top) for top in (found, texts) for each in _walk(top)}
                for part in sorted(below):
                    split = split_of("/".join([key, *part.parts]), found / part)
                    split.images |= images_in(found / part)
                    split.texts |= row_files(split.folder) if split.folder.is_dir() else {}
    return [split for split in splits.values() if split.texts or split.images]


def _locate(yaml: Path, root: Any, entry: Any) -> Path | None:
    """Where a split is. `path` is often another machine's, and Roboflow adds a stray `../`."""
    root, entry = (str(each or "").replace("\\", "/") for each in (root, entry))
    here = yaml.absolute().parent
    roots = [here / root, *([Path(root).absolute(), here.parent / root] if root else []), here]
    for base in roots:
        for relative in (entry, entry.removeprefix("../")):
            found = Path(os.path.normpath(base / relative))
            if found.exists() or _mirrored(found, "images", "labels").is_dir():
                return found
    return None


def _listed_images(listing: Path) -> Iterator[Path]:
    for line in filter(None, map(str.strip, read_text(listing).splitlines())):
        yield Path(os.path.normpath(listing.parent / line.replace("\\", "/")))
