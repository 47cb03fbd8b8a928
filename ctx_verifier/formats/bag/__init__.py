"""ROS 2 bags. This file has what needs neither rosbags nor mcap: their paths and options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ctx_verifier.frames import Camera
from ctx_verifier.messages.dialect import NetworkInput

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


@dataclass(frozen=True)
class BagOptions:
    """How to find and read the detections in a bag.

    topic: the detections; None for the only topic of them.
    camera_topic: an image or camera_info topic of the detector's camera; None to find it.
    camera: the image size, in place of the bag's.
    class_names: names by number, in place of the bag's LabelInfo.
    network: for boxes that are in the pixels of the network's input.
    frame_per_message: message n is labelled frame n, whatever the stamps suggest.
    output_namespace: where a verified copy gets its `detections` and `rejected` topics.
    use_images: False spares the search for each message's image, and its warnings.
    frame_id: the one camera to read; None for all.
    one_camera: frame_ids do not tell cameras apart.
    """

    topic: str | None = None
    camera_topic: str | None = None
    camera: Camera | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)
    network: NetworkInput | None = None
    frame_per_message: bool = False
    output_namespace: str = "/ctx_verifier"
    use_images: bool = True
    frame_id: str | None = None
    one_camera: bool = False
