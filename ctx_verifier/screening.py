"""Which boxes of a frame a model can judge. The rest pass unchanged."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.context.view import View
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera, Frame, canonical_class

MAX_BOXES = 1000
SCORE_SCALES = ("probability", "logit", "margin")
MAX_COORDINATE = 1e6
MIN_SIDE = 1e-3
_CERTAIN = 1e-12  # keeps the logits of scores 0 and 1 finite


class WrongScaleError(Exception):
    """Scores that should be probabilities lie outside 0 to 1."""


def like_probabilities(scores: Floats) -> bool:
    """Whether every score lies within 0 to 1."""
    return not np.count_nonzero((scores < 0) | (scores > 1))


def unbounded(scores: Floats, scale: str) -> Floats:
    """Scores on a scale without ends: probabilities become logits, in the same order."""
    if scale != "probability":
        return scores
    logits: Floats = np.log((scores + _CERTAIN) / (1 + _CERTAIN - scores))
    return logits


class Screen:
    """Sorts a frame's boxes into a view for the model, and notices about the others."""

    def __init__(
        self, classes: Sequence[str], score_scale: str, camera: Camera | None = None
    ) -> None:
        if score_scale not in SCORE_SCALES:
            raise InputError(
                f"score_scale is one of {', '.join(SCORE_SCALES)}, not {score_scale!r}"
            )
        self.classes = tuple(classes)
        self.score_scale = score_scale
        self._camera = camera
        self._indices = {name: index for index, name in enumerate(classes)}

    def __call__(self, frame: Frame) -> tuple[View | None, Bools, list[str]]:
        """The view (None when it would be empty), the boxes in it, and why others are not."""
        detections = frame.detections
        count = len(detections)
        if count > MAX_BOXES:
            return None, np.zeros(count, bool), [f"a frame has more than {MAX_BOXES} boxes"]
        boxes, scores, poses = detections.boxes, detections.scores, detections.poses
        indices = [self._indices.get(name, -1) for name in map(canonical_class, detections.classes)]
        classes = np.array(indices, dtype=np.intp)
        judged = classes >= 0
        notices = []
        if -1 in indices:
            notices.append(f"the model knows only the classes {', '.join(self.classes)}")
        sound = _sound(boxes, scores)
        if sound is not None:
            notices.append("a box has no area, or a coordinate or score that is not finite")
            judged &= sound
        if notices:
            boxes, scores, classes = boxes[judged], scores[judged], classes[judged]
            poses = None if poses is None else poses[judged]
        if not len(scores):
            return None, judged, notices
        if self.score_scale == "probability" and not like_probabilities(scores):
            raise WrongScaleError
        scores, camera = unbounded(scores, self.score_scale), frame.camera
        if camera and self._camera and not self._camera.resembles(camera):
            camera = None
        return (
            View(boxes, classes, scores, poses, camera, frame.stamp, frame.scene),
            judged,
            notices,
        )


def _sound(boxes: Floats, scores: Floats) -> Bools | None:
    """Which boxes are finite and have area; None when all are. NaN fails every comparison."""
    values = np.concatenate([boxes.T, scores[None]])
    finite = np.abs(values) < MAX_COORDINATE
    if np.count_nonzero(finite) < finite.size:
        values = np.where(finite.all(axis=0), values, 0)
    wide = values[2:4] - values[:2] > MIN_SIDE
    return None if np.count_nonzero(wide) == wide.size else wide[0] & wide[1]
