"""The images that go with recordings, and their scene probabilities."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ctx_verifier.arrays import Floats
from ctx_verifier.errors import InputError
from ctx_verifier.recordings import Recording

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")


class ImageFolder:
    """Images named for their frames, in a subfolder for each sequence or in the folder itself.

    Sequences reuse frame numbers, so several `recordings` of them each need their own subfolder.
    """

    def __init__(self, root: Path, recordings: Sequence[Recording] = ()) -> None:
        if not root.is_dir():
            raise InputError(f"{root}: no such folder of images")
        self.root = root
        timed = any(frame.stamp is not None for run in recordings for frame in run.frames[:1])
        self._flat = len(recordings) <= 1 or not timed
        self._listings: dict[Path, dict[int | str, Path]] = {}

    def find(self, recording: str, frame: str) -> Path | None:
        """The image of a frame, given by its number or file name; None if there is none."""
        name = Path(frame)
        inside = not name.is_absolute() and ".." not in name.parts
        key = _key(name.stem if name.suffix.lower() in IMAGE_SUFFIXES else name.name)
        folders = [self.root / recording]
        if self._flat:
            folders += [self.root / name.parent] * inside + [self.root]
        return next(filter(None, (self._listing(folder).get(key) for folder in folders)), None)

    def _listing(self, folder: Path) -> dict[int | str, Path]:
        if folder not in self._listings:
            files = sorted(folder.iterdir()) if folder.is_dir() else []
            self._listings[folder] = {
                _key(file.stem): file for file in files if file.suffix.lower() in IMAGE_SUFFIXES
            }
        return self._listings[folder]


def _key(stem: str) -> int | str:
    """Frame 3 is in the file 000003.png."""
    return int(stem) if stem.isdecimal() else stem


def read_image(path: Path) -> NDArray[Any]:
    """An image file as 8-bit BGR."""
    import cv2

    content = np.frombuffer(path.read_bytes(), dtype=np.uint8)
    image = cv2.imdecode(content, cv2.IMREAD_COLOR) if content.size else None
    if image is None:
        raise InputError(f"{path}: not an image that OpenCV can read")
    return image


def with_scenes(
    recordings: Sequence[Recording],
    images: Path,
    classify: Callable[[NDArray[Any]], Floats],
    *,
    progress: bool = False,
) -> list[Recording]:
    """The recordings with the scene probabilities of every frame that has a box."""
    folder = ImageFolder(images, recordings)
    wanted = []
    for drive, recording in enumerate(recordings):
        for index, frame in enumerate(recording.frames):
            if len(frame.detections):
                name = recording.frame_names[index] if recording.frame_names else str(index)
                if (path := folder.find(recording.name, name)) is None:
                    raise InputError(f"{images}: has no image for frame {name} of {recording.name}")
                wanted.append((drive, index, path))
    frames = [list(recording.frames) for recording in recordings]
    for drive, index, path in tqdm(
        wanted, "scenes", unit="image", leave=False, disable=not progress
    ):
        frames[drive][index] = replace(frames[drive][index], scene=classify(read_image(path)))
    return [replace(old, frames=new) for old, new in zip(recordings, frames, strict=True)]
