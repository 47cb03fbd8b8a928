"""The overlay under a title and a legend: in a file, and in a window."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ctx_verifier.arrays import Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.frames import KITTI_FPS
from ctx_verifier.images.overlay import KEPT, PASSED, REJECTED

_BANNER_HEIGHT = 28
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.5
_LEGEND = {"not judged": PASSED, "rejected": REJECTED, "kept": KEPT}
_FRAMES_TO_TIME = 6  # the stamps of so many frames give the video's rate
_WINDOW = "ctx_verifier"
_QUIT_KEYS = (ord("q"), 27)


def with_banner(pixels: Pixels, title: str) -> Pixels:
    """The image under a strip with the title and the meaning of the colours."""
    banner: Any = np.full((_BANNER_HEIGHT, pixels.shape[1], 3), 28, dtype=np.uint8)

    def write(text: str, left: int, colour: tuple[int, int, int]) -> None:
        cv2.putText(banner, text, (left, 19), _FONT, _FONT_SCALE, colour, 1, cv2.LINE_AA)

    def width(text: str) -> int:
        return int(cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0]) + 20

    title = title.encode("ascii", "replace").decode()
    write(title, 8, (255, 255, 255))
    left = pixels.shape[1]
    for meaning, colour in _LEGEND.items():
        left -= width(meaning)
        if left > width(title):
            write(meaning, left, colour)
    return np.vstack([banner, pixels])


class Video:
    """An MPEG-4 file, which every build of OpenCV can write. Its rate is that of the stamps."""

    def __init__(self, path: Path) -> None:
        self.frames = 0
        self._path = path
        self._stamps: list[float] = []
        self._waiting: list[Pixels] = []
        self._writer: Any = None
        self._size = (0, 0)

    def add(self, pixels: Pixels, stamp: float) -> None:
        """Append a BGR image. One of another size than the first is scaled."""
        self.frames += 1
        self._waiting.append(pixels)
        if self.frames <= _FRAMES_TO_TIME:
            self._stamps.append(stamp)
        if self.frames >= _FRAMES_TO_TIME:
            self._flush()

    def close(self) -> None:
        """Complete the file. OpenCV does not report a full disk, so it is read back."""
        self._flush()
        if self._writer:
            self._writer.release()
            if cv2.VideoCapture(str(self._path)).get(cv2.CAP_PROP_FRAME_COUNT) != self.frames:
                raise InputError(f"{self._path.name} could not be written: is the disk full?")

    def _flush(self) -> None:
        for pixels in self._waiting:
            self._writer = self._writer or self._open(pixels)
            height, width = pixels.shape[:2]
            even = pixels[: height - height % 2, : width - width % 2]
            self._writer.write(cv2.resize(even, self._size))
        self._waiting.clear()

    def _open(self, first: Pixels) -> Any:
        step = float(np.median(np.diff(self._stamps))) if len(self._stamps) > 1 else 0
        fps = round(min(max(1 / step, 1), 120), 2) if step > 0 else KITTI_FPS
        self._size = (first.shape[1] // 2 * 2, first.shape[0] // 2 * 2)
        writer = cv2.VideoWriter(str(self._path), cv2.VideoWriter.fourcc(*"mp4v"), fps, self._size)
        if not writer.isOpened():
            raise InputError(f"OpenCV cannot write an MPEG-4 video of size {self._size}")
        return writer


def open_window() -> bool:
    """Open the window of `show`, if there is a display and OpenCV can use it."""
    # Without a display Qt aborts the process instead of raising.
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        return False
    try:
        cv2.namedWindow(_WINDOW)
    except cv2.error:
        return False
    return True


def show(pixels: Pixels) -> bool:
    """Show an image; False when the user has pressed q or Escape."""
    cv2.imshow(_WINDOW, pixels)
    return cv2.waitKey(1) not in _QUIT_KEYS
