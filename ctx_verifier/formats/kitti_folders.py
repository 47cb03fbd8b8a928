"""Finding KITTI's files, and telling its two formats apart."""

from collections.abc import Iterable
from pathlib import Path

from ctx_verifier.errors import InputError
from ctx_verifier.formats.kitti_rows import is_blank_score
from ctx_verifier.formats.text import read_text
from ctx_verifier.frames import canonical_class
from ctx_verifier.recordings import DONT_CARE


def text_files(path: Path) -> dict[str, Path]:
    """The file itself, or the .txt files of a folder, by name without the suffix."""
    if not path.is_dir():
        return {path.stem: path}
    files = {
        file.stem: file
        for file in sorted(path.iterdir())
        if file.suffix.lower() == ".txt" and not file.name.startswith(".")
    }
    if not files:
        raise InputError(f"{path}: the folder holds no KITTI .txt files, and is not a bag")
    return files


def label_files(detections: dict[str, Path], labels: Path) -> dict[str, Path]:
    """The label file for each detection file: the one of the same name."""
    found = text_files(labels)
    if len(detections) == 1 and not labels.is_dir():
        [name] = detections
        # Two files given by hand are a pair, unless their numbers say otherwise.
        if not (name + labels.stem).isdecimal() or int(name) == int(labels.stem):
            return {name: labels}
    for name, file in detections.items():
        if name not in found:
            raise InputError(f"{labels}: has no labels named {name} for the detections in {file}")
    return {name: found[name] for name in detections}


def is_tracking(files: Iterable[Path]) -> bool:
    """Whether the files hold a sequence each, not an image each. The first row decides."""
    for file in files:
        for line in read_text(file).splitlines():
            if fields := line.split():
                if len(fields) in (15, 16) and not any(map(_is_word, fields[1:3])):
                    return False
                return len(fields) > 16 or not _is_word(fields[0])
    return True


def holds_labels(file: Path) -> bool:
    """Whether a file's rows have no real scores. Labels share their names with outputs."""
    if file.suffix.lower() != ".txt":
        return False
    rows = [row for line in file.read_text(errors="replace").splitlines() if (row := line.split())]
    return bool(rows) and (len(rows[0]) in (15, 17) or all(map(_is_scored_label, rows)))


def _is_scored_label(fields: list[str]) -> bool:
    """A detector may score every box of an image 1, but it gives -1 for the occlusion."""
    if len(fields) not in (16, 18) or not is_blank_score(fields[-1]):
        return False
    name, _, occlusion = fields[-16:-13]
    return not occlusion.startswith("-") or canonical_class(name) == DONT_CARE


def _is_word(field: str) -> bool:
    return field[0].isalpha()
