"""Writing outputs without harming inputs, or the other files of an output folder."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from ctx_verifier.atomic import atomic_output
from ctx_verifier.errors import InputError
from ctx_verifier.formats.identify import labels_in

# A file of these kinds in an input folder is part of the input, and must not be replaced.
_DATA_SUFFIXES = (".txt", ".mcap", ".db3", ".zstd", ".yaml", ".png", ".jpg", ".jpeg")
# So is one in these folders below it, where MOT and YOLO keep theirs.
_DATA_FOLDERS = {"det", "gt", "img1", "labels", "images"}


def refuse_overwrite(output: Path, *inputs: Path | None) -> None:
    """Raise InputError if writing to `output` would replace an input, labels or a device."""
    if not output.exists():
        return
    if not (output.is_file() or output.is_dir()):
        raise InputError(f"{output}: not a regular file or folder")
    for path in filter(None, inputs):
        if path.exists() and (
            output.samefile(path)
            or (output.suffix.lower() in _DATA_SUFFIXES and _is_part_of(output, path))
        ):
            raise InputError(f"{output}: the output would overwrite the input {path}")
    if output.is_file() and (found := labels_in(output)):
        raise InputError(f"{output}: holds {found} labels, which the output would overwrite")


def _is_part_of(file: Path, folder: Path) -> bool:
    if file.parent.samefile(folder):
        return True
    inner, outer = file.parent.resolve(), folder.resolve()
    below = inner.relative_to(outer).parts if inner.is_relative_to(outer) else ()
    return not _DATA_FOLDERS.isdisjoint(below)


def check_output_file(output: Path, *inputs: Path | None) -> None:
    """Raise InputError, before any long work, if one file must not be written at `output`."""
    refuse_overwrite(output, *inputs)
    if output.is_dir():
        raise InputError(f"{output}: is a folder; give a file name")


def write_file(output: Path, text: str) -> None:
    """Write a text file, whole or not at all."""
    with atomic_output(output) as draft:
        draft.write_bytes(text.encode("utf-8", "backslashreplace"))


def write_folder(output: Path, texts: dict[Path, str], source: Path) -> None:
    """Write each input file's new text in a new or existing folder, at its place in `source`."""
    folders = {file.parent for file in texts} | {source if source.is_dir() else source.parent}
    absolute = {folder: Path(os.path.normpath(folder.absolute())) for folder in folders}
    root = os.path.commonpath(list(absolute.values()))  # A data.yaml may point outside its folder.
    places = {folder: path.relative_to(root) for folder, path in absolute.items()}
    names = {file: places[file.parent] / file.name for file in texts}
    if not output.exists():
        with atomic_output(output) as draft:
            _fill(draft, texts, names)
        return
    if not output.is_dir():
        raise InputError(f"{output}: is a file, but the output is a folder")
    # Through links, one file's output can be another file's input.
    inputs = {file.resolve(): file for file in texts}
    for file, name in names.items():
        check_output_file(output / name, file, inputs.get((output / name).resolve()))
    with tempfile.TemporaryDirectory(dir=output, prefix=".partial-") as scratch:
        _fill(Path(scratch), texts, names)
        for place in {name.parent for name in names.values()}:
            (output / place).mkdir(parents=True, exist_ok=True)
        for name in names.values():
            Path(scratch, name).replace(output / name)


def _fill(folder: Path, texts: dict[Path, str], names: dict[Path, Path]) -> None:
    for place in {Path(), *(name.parent for name in names.values())}:
        (folder / place).mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        (folder / names[file]).write_bytes(text.encode())
