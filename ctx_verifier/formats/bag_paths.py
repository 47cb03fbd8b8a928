"""Telling a bag from other input by its path, without loading rosbags."""

from pathlib import Path

STORAGE_BY_SUFFIX = {".mcap": "mcap", ".db3": "sqlite3"}
_SUFFIXES = (*STORAGE_BY_SUFFIX, ".zstd", ".bag")


def is_bag(path: Path) -> bool:
    """Whether the path is meant as a bag, including kinds that opening then refuses by name."""
    if path.is_dir():
        held = {entry.suffix for entry in path.iterdir()}
        # KITTI's text files may lie beside the bags that were made from them.
        return (path / "metadata.yaml").exists() or (
            ".txt" not in held and not held.isdisjoint(_SUFFIXES)
        )
    return path.suffix in _SUFFIXES or path.name == "metadata.yaml"


def bags_in(path: Path) -> dict[str, Path]:
    """The bag that a path names, or the bag folders that it holds, by name. Else nothing."""
    if is_bag(path):
        return {bag_name(path): path}
    if not path.is_dir() or any(path.glob("*.[tT][xX][tT]")):
        return {}
    return {file.parent.name: file.parent for file in sorted(path.glob("[!.]*/metadata.yaml"))}


def bag_root(path: Path) -> Path:
    """The bag's folder, if the path names its metadata.yaml; else the path itself."""
    return path.parent if path.name == "metadata.yaml" else path


def bag_name(path: Path) -> str:
    """The sequence name under which a bag meets its labels."""
    root = bag_root(path.absolute())
    return root.resolve().name if root.is_dir() else Path(root.name.removesuffix(".zstd")).stem
