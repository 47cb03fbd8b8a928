"""Signs, gathered over a stream of messages, that a detector's output is not what it seems."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.frames import Camera, Frame

_CONSTANT_AFTER_BOXES = 30
_STRAY_SHARE = 0.1
_STRAY_MEMORY = 0.95
_CRAMPED_AFTER_FRAMES = 50
_CRAMPED_SHARE = 0.55

# A notice, and whether the frame must pass unchanged.
Misfit = tuple[str, bool]


class ScoreWatch:
    """Notices a simulator, which gives every box the same score."""

    def __init__(self) -> None:
        self._values: set[float] = set()
        self._boxes = 0

    def check(self, scores: Floats) -> Misfit | None:
        """Look at one frame's scores."""
        if len(self._values) > 1:
            return None
        finite = scores[np.isfinite(scores)].tolist()
        self._values.update(finite)
        self._boxes += len(finite)
        if len(self._values) != 1:
            return None
        (value,) = self._values
        # A score left at 0 would get real objects pruned, so that cannot wait for more evidence.
        if value != 0 and self._boxes < _CONSTANT_AFTER_BOXES:
            return None
        notice = (
            f"every score is {value:g}, a constant that says nothing, so boxes pass unchanged: "
            "use a detector with real scores, or set prune and rescore to false"
        )
        return notice, True


class ExtentWatch:
    """Notices boxes that are not in the pixels of the image."""

    def __init__(self, camera: Camera | None) -> None:
        self._camera = camera
        self._strays = self._boxes = self._right = 0.0
        self._frames = 0

    def check(self, boxes: Floats) -> Misfit | None:
        """Look at one frame's (n > 0, 4) corners, in what should be image pixels."""
        left, top, right, bottom = np.fmax.reduce(boxes).tolist()
        if 0 < right < 2 and 0 < bottom < 2 and left < right:
            notice = (
                "boxes are fractions of the image, so they pass unchanged: "
                "set network_size to [1, 1] and network_fit to stretch"
            )
            return notice, True
        if self._camera is None:
            return None
        width, height = self._camera.width, self._camera.height
        self._strays *= _STRAY_MEMORY
        self._boxes = self._boxes * _STRAY_MEMORY + len(boxes)
        if left > width or top > height:
            self._strays += np.count_nonzero((boxes[:, 0] > width) | (boxes[:, 1] > height))
        if self._strays > max(_STRAY_SHARE * self._boxes, 1):
            notice = (
                f"boxes lie outside the {width}x{height} image, so all pass unchanged: "
                "check image_size, or set network_size and network_fit"
            )
            return notice, True
        self._frames += 1
        self._right = max(self._right, right)
        if self._frames >= _CRAMPED_AFTER_FRAMES and self._right < _CRAMPED_SHARE * width:
            # Only a warning: a fixed camera may really see nothing on its right.
            notice = (
                f"no box has reached the right of the {width}x{height} image: "
                "if they are in network pixels, set network_size and network_fit"
            )
            return notice, False
        return None


def recording_misfit(frames: Sequence[Frame]) -> str | None:
    """Why a whole recording must pass unchanged, as it would through the node; else None."""
    found = [frame.detections for frame in frames if len(frame.detections)]
    if not found:
        return None
    if ScoreWatch().check(np.concatenate([each.scores for each in found])):
        return "every score is the same, which says nothing, so boxes pass unchanged"
    if ExtentWatch(None).check(np.concatenate([each.boxes for each in found])):
        return "boxes are fractions of the image, so they pass unchanged: write them in pixels"
    return None
