"""Which image a verdict is drawn on."""

from __future__ import annotations

from collections import OrderedDict, deque
from typing import Generic, TypeVar

from ctx_verifier.ros.channel import Drawing

Picture = TypeVar("Picture")

PATIENCE_SECONDS = 0.5
_MAX_IMAGES = 32
_MAX_IMAGE_BYTES = 48 << 20
_MAX_DRAWINGS = 16


class Pairing(Generic[Picture]):
    """Pairs by equal stamps, or with the latest image for a detector that does not copy them."""

    def __init__(self) -> None:
        self._images: OrderedDict[int, Picture] = OrderedDict()
        self._drawings: deque[tuple[float, Drawing]] = deque(maxlen=_MAX_DRAWINGS)
        self._unmatched: deque[int] = deque(maxlen=_MAX_IMAGES)
        self._stamps_match: bool | None = None

    def add_image(self, stamp_ns: int, image: Picture, size: int) -> None:
        """Keep an image of `size` bytes for a while."""
        self._images[stamp_ns] = image
        self._images.move_to_end(stamp_ns)
        while len(self._images) > min(_MAX_IMAGES, 2 + _MAX_IMAGE_BYTES // max(size, 1)):
            self._images.popitem(last=False)
        if stamp_ns in self._unmatched:  # it was only late, so waiting is worth it again
            self._stamps_match = self._stamps_match or None

    def add_drawing(self, drawing: Drawing, now: float) -> None:
        """Queue a drawing; the oldest gives way when too many wait."""
        self._drawings.append((now, drawing))

    def next_pair(self, now: float) -> tuple[Picture, Drawing] | None:
        """The oldest drawing that is ready, with its image."""
        while self._drawings:
            since, drawing = self._drawings[0]
            if drawing.stamp_ns in self._images:
                self._stamps_match = True
                return self._images[drawing.stamp_ns], self._drawings.popleft()[1]
            overtaken = any(later.stamp_ns in self._images for _, later in self._drawings)
            out_of_time = now - since > PATIENCE_SECONDS or len(self._drawings) == _MAX_DRAWINGS
            if not (overtaken or out_of_time or self._stamps_match is False):
                return None
            self._drawings.popleft()
            self._unmatched.append(drawing.stamp_ns)
            if self._stamps_match or overtaken or not self._images:
                self._stamps_match = None  # its image was lost; on another it would mislead
            else:
                self._stamps_match = False
                return next(reversed(self._images.values())), drawing
        return None
