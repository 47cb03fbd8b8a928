"""The real clip that the demo plays when it is given nothing, if the image sets are at hand."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import NamedTuple

# The clips from drives that the bundled model did not learn from, the longest first.
HELD_OUT = ("0001", "0000", "0020", "0011", "0009")
_CREDIT = "images and labels by Geiger, Lenz and Urtasun, CC BY-NC-SA 3.0"

_log = logging.getLogger(__name__)


class Clip(NamedTuple):
    """The files of a KITTI tracking sequence, and a title that credits them."""

    detections: Path
    labels: Path
    images: Path
    title: str


def find_clip() -> Clip | None:
    """The longest held-out clip in the folder CTX_IMAGES, with YOLOX-Nano's boxes."""
    if not (sets := os.environ.get("CTX_IMAGES")):
        return None
    folder = Path(sets).expanduser() / "kitti-clips"
    for name in HELD_OUT:
        detections = folder / "detections/yolox-nano" / f"{name}.txt"
        labels, images = folder / "label_02" / f"{name}.txt", folder / "image_02"
        if detections.is_file() and labels.is_file() and (images / name).is_dir():
            title = f"KITTI sequence {name} behind YOLOX-Nano; {_CREDIT}"
            return Clip(detections, labels, images, title)
    _log.warning("CTX_IMAGES is set, but %s has no held-out clip: playing the street", folder)
    return None
