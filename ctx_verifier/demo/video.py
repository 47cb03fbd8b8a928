"""The demo's pictures: in a file, and in a window."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import cv2
import numpy as np

from ctx_verifier.arrays import Pixels
from ctx_verifier.demo.webm import WebmWriter
from ctx_verifier.frames import KITTI_FPS

_FRAMES_TO_TIME = 6  # the stamps of so many frames give the video's rate
_WINDOW = "ctx_verifier"
_QUIT_KEYS = (ord("q"), 27)


class Video:
    """A WebM file, whose rate is that of the stamps."""

    def __init__(self, path: Path) -> None:
        self.frames = 0
        self._path = path
        self._stamps: list[float] = []
        self._waiting: list[Pixels] = []
        self._writer: WebmWriter | None = None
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
        """Complete the file."""
        self._flush()
        if self._writer:
            self._writer.close()

    def _flush(self) -> None:
        for pixels in self._waiting:
            self._writer = self._writer or self._open(pixels)
            self._writer.write(np.asarray(cv2.resize(pixels, self._size)))
        self._waiting.clear()

    def _open(self, first: Pixels) -> WebmWriter:
        step = float(np.median(np.diff(self._stamps))) if len(self._stamps) > 1 else 0
        fps = round(min(max(1 / step, 1), 120), 2) if step > 0 else KITTI_FPS
        self._size = (first.shape[1] // 2 * 2, first.shape[0] // 2 * 2)
        return WebmWriter(self._path, self._size, fps)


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
