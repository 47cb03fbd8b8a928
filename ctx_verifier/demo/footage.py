"""Images from a camera device, a video file or a folder."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import cv2

from ctx_verifier.arrays import Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.images.decode import read_image
from ctx_verifier.images.folder import IMAGE_SUFFIXES

_STALE_SECONDS = 0.1  # after a longer wait, the image that a device has queued is skipped


def is_device(source: str) -> bool:
    """Whether a source is a live camera: a number, or a path such as /dev/video0."""
    return bool(re.fullmatch(r"[0-9]{1,3}", source)) or Path(source).is_char_device()


def read_footage(source: str, fps: float) -> Iterator[tuple[float, Pixels]]:
    """Each BGR image with its time in seconds: the clock's for a device, else from 0.

    `fps` times a folder, and a video that states no rate.
    """
    path = Path(source)
    if is_device(source):
        return _device(source)
    if not path.exists():
        raise InputError(f"{source}: no such camera, video file or folder")
    return _folder(path, fps) if path.is_dir() else _video(path, fps)


def _folder(folder: Path, fps: float) -> Iterator[tuple[float, Pixels]]:
    files = [
        file
        for file in folder.iterdir()
        if file.suffix.lower() in IMAGE_SUFFIXES and not file.name.startswith(".")
    ]
    if not files:
        raise InputError(f"{folder}: holds no images ({', '.join(IMAGE_SUFFIXES)})")
    # frame2 comes before frame10.
    files.sort(key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(24), file.stem))
    for index, file in enumerate(files):
        yield index / fps, read_image(file)


def _video(path: Path, fps: float) -> Iterator[tuple[float, Pixels]]:
    # An absolute path cannot be mistaken for a URL.
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    stated = capture.get(cv2.CAP_PROP_FPS)
    for index in count():
        pixels = _next_image(capture)
        if pixels is None and index == 0:
            raise InputError(f"{path}: not a video that OpenCV can read")
        if pixels is None:
            return
        yield index / (stated if stated > 0 else fps), pixels


def _device(source: str) -> Iterator[tuple[float, Pixels]]:
    capture = cv2.VideoCapture(int(source)) if source.isdecimal() else cv2.VideoCapture(source)
    capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)
    while (pixels := _next_image(capture)) is not None:
        taken = time.time()
        yield taken, pixels
        if time.time() - taken > _STALE_SECONDS:
            capture.grab()  # the driver kept an image from while the detector was busy
    raise InputError(f"camera {source} gives no image: is it plugged in, permitted and not in use?")


def _next_image(capture: Any) -> Pixels | None:
    found, pixels = capture.read()
    return pixels if found else None
