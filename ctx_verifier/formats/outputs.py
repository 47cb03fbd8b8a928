"""Writing outputs without harming inputs, or the other files of an output folder."""

from __future__ import annotations

import tempfile
from pathlib import Path

from ctx_verifier.atomic import atomic_output
from ctx_verifier.errors import InputError
from ctx_verifier.formats.kitti.files import holds_labels

# A file of these kinds in an input folder is part of the input, and must not be replaced.
_DATA_SUFFIXES = (".txt", ".mcap", ".db3", ".zstd", ".yaml", ".png", ".jpg", ".jpeg")


def refuse_overwrite(output: Path, *inputs: Path | None) -> None:
    """Raise InputError if writing to `output` would replace an input, labels or a device."""
    if not output.exists():
        return
    if not (output.is_file() or output.is_dir()):
        raise InputError(f"{output}: not a regular file or folder")
    for path in filter(None, inputs):
        if path.exists() and (
            output.samefile(path)
            or (output.suffix.lower() in _DATA_SUFFIXES and output.parent.samefile(path))
        ):
            raise InputError(f"{output}: the output would overwrite the input {path}")
    if output.is_file() and holds_labels(output):
        raise InputError(f"{output}: holds KITTI labels, which the output would overwrite")


def check_output_file(output: Path, *inputs: Path | None) -> None:
    """Raise InputError, before any long work, if one file must not be written at `output`."""
    refuse_overwrite(output, *inputs)
    if output.is_dir():
        raise InputError(f"{output}: is a folder; give a file name")


def write_file(output: Path, text: str) -> None:
    """Write a text file, whole or not at all."""
    with atomic_output(output) as draft:
        draft.write_bytes(text.encode("utf-8", "backslashreplace"))


def write_folder(output: Path, texts: dict[Path, str]) -> None:
    """Write each input file's new text under its own name in a new or existing folder."""
    if not output.exists():
        with atomic_output(output) as draft:
            draft.mkdir()
            _fill(draft, texts)
        return
    if not output.is_dir():
        raise InputError(f"{output}: is a file, but the output is a folder")
    # Through links, one file's output can be another file's input.
    sources = {source.resolve(): source for source in texts}
    for source in texts:
        target = output / source.name
        check_output_file(target, source, sources.get(target.resolve()))
    with tempfile.TemporaryDirectory(dir=output, prefix=".partial-") as scratch:
        _fill(Path(scratch), texts)
        for source in texts:
            Path(scratch, source.name).replace(output / source.name)


def _fill(folder: Path, texts: dict[Path, str]) -> None:
    for source, text in texts.items():
        (folder / source.name).write_bytes(text.encode())
