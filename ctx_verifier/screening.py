"""Which boxes of a frame a model can judge. The rest pass unchanged."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.context.view import View
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Frame, canonical_class

MAX_BOXES = 1000
SCORE_SCALES = ("probability", "logit", "margin")
MAX_COORDINATE = 1e6
MIN_SIDE = 1e-3
_CERTAIN = 1e-12  # keeps the logits of scores 0 and 1 finite


class WrongScaleError(Exception):
    """Scores that should be probabilities lie outside 0 to 1."""


def unbounded(scores: Floats, scale: str) -> Floats:
    """Scores on a scale without ends: probabilities become logits, in the same order."""
    if scale != "probability":
        return scores
    logits: Floats = np.log((scores + _CERTAIN) / (1 + _CERTAIN - scores))
    return logits


class Screen:
    """Sorts a frame's boxes into a view for the model, and notices about the others."""

    def __init__(self, classes: Sequence[str], score_scale: str) -> None:
        if score_scale not in SCORE_SCALES:
            raise InputError(f"score_scale is one of {', '.join(SCORE_SCALES)}, not {score_scale!r}")
        self.classes = tuple(classes)
        self.score_scale = score_scale
        indices = {name: index for index, name in enumerate(classes)}
        self._index = lru_cache(4096)(lambda name: indices.get(canonical_class(name), -1))

    def __call__(self, frame: Frame) -> tuple[View | None, Bools, list[str]]:
        """The view (None when it would be empty), the boxes in it, and why others are not."""
        detections = frame.detections
        count = len(detections)
        if count > MAX_BOXES:
            return None, np.zeros(count, bool), [f"a frame has more than {MAX_BOXES} boxes"]
        boxes, scores, poses = detections.boxes, detections.scores, detections.poses
        indices = list(map(self._index, detections.classes))
        classes = np.array(indices, dtype=np.intp)
        judged = classes >= 0
        notices = []
        if -1 in indices:
            notices.append(f"the model knows only the classes {', '.join(self.classes)}")
        with np.errstate(invalid="ignore"):
            sound = (np.abs(boxes) < MAX_COORDINATE).all(axis=1) & (np.abs(scores) < MAX_COORDINATE)
            sound &= np.minimum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]) > MIN_SIDE
        if np.count_nonzero(sound) < count:
            notices.append("a box has no area, or a coordinate or score that is not finite")
            judged &= sound
        if notices:
            boxes, scores, classes = boxes[judged], scores[judged], classes[judged]
            poses = None if poses is None else poses[judged]
        if not len(scores):
            return None, judged, notices
        if self.score_scale == "probability" and not 0 <= scores.min() <= scores.max() <= 1:
            raise WrongScaleError
        scores = unbounded(scores, self.score_scale)
        view = View(boxes, classes, scores, poses, frame.camera, frame.stamp, frame.scene)
        return view, judged, notices
