"""Every check on input: which boxes a model can judge. The rest pass unchanged.

`Screen` looks at one frame alone. `StreamScreen`, one for each camera, adds the faults that only
show over several frames. It never looks ahead, so a file gets the same answers as the node.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from ctx_verifier import notices
from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.errors import InputError
from ctx_verifier.evidence.view import CannotJudgeError, View
from ctx_verifier.frames import Camera, Frame, canonical_class
from ctx_verifier.notices import Notice

MAX_BOXES = 1000
MAX_MAGNITUDE = 1e6  # Of a coordinate or a score.
MAX_IMAGE_SIDE = 32_000  # Pixels. OpenCV cuts no crops from much larger images.
MIN_SIDE = 1e-3  # Pixels. A thinner box has no area.
SCORE_SCALES = ("probability", "percent", "logit", "margin")

_FULL_SCORE = {"probability": 1.0, "percent": 100.0}  # The other scales have no ends.
_CERTAIN = 1e-12  # Keeps the log odds of the lowest and highest score finite: they are +-27.6.
_WIDEST_MARGIN = 5.0  # Logits of sure boxes reach well beyond this, and SVM margins do not.
_WIDEST_LOGIT = 30.0  # Percentages soon pass this, and logits do not.
# A frame on the wrong scale makes this many later ones pass too, as those may fit by chance.
_SKIP_PER_FRAME = 10
_MAX_SKIP = 100
# This many equal scores are reported. Real detectors tie now and then, and often at full score.
_CONSTANT_AFTER_BOXES = 3
_SATURATED_AFTER_BOXES = 30
_WIDEST_FRACTION = 2.0  # Boxes that all end before this pixel are fractions of the image.
# Frames pass while over this share of recent boxes is wholly outside the image.
_STRAY_SHARE = 0.1
_STRAY_MEMORY = 0.95  # What is left of those counts after each frame.
# They also pass while over this share of all boxes, and over this count, is centred outside it.
# In a crowd, a detector that does not clip its boxes reaches a quarter.
_OFF_CENTRE_SHARE = 0.5
_OFF_CENTRE_BOXES = 3
_CENTRES_TRUSTED_AFTER_BOXES = 200  # A detector that misplaces centres does so from the start.
# Boxes that stay within this share of the width for this many frames are reported. On a real road,
# all the cars can be on the left for 150 frames.
_NARROW_SHARE = 0.55
_NARROW_AFTER_FRAMES = 300
_MAX_MISPLACED_SHARE = 0.1  # No model is fitted if more of the frames are not in image pixels.
_FROZEN_AFTER_REPEATS = 3


def to_log_odds(scores: Floats, scale: str) -> Floats:
    """A detector's scores as log odds, in the same order. Logits and margins stay as they are."""
    full = _FULL_SCORE.get(scale)
    if full is None:
        return scores
    margin = full * _CERTAIN
    log_odds: Floats = np.log((scores + margin) / (full + margin - scores))
    return log_odds


def from_log_odds(log_odds: Floats, scale: str) -> Floats:
    """The inverse of `to_log_odds`. Whatever the log odds, the scores are within the scale."""
    full = _FULL_SCORE.get(scale)
    if full is None:
        return log_odds
    margin = full * _CERTAIN
    odds = np.exp(np.minimum(log_odds, 80))
    scores = (odds * (full + margin) - margin) / (1 + odds)
    within: Floats = np.minimum(np.maximum(scores, 0), full)
    return within


def score_scale_of(frames: Sequence[Frame], stated: str | None) -> str:
    """The stated scale if the scores allow it, else the one that their range suggests."""
    scores = _finite_scores(frames)
    if not len(scores):
        return stated or "probability"
    low, high = float(scores.min()), float(scores.max())
    likely = _likely_scales(low, high)
    if stated is None:
        if len(likely) == 1:
            return likely[0]
        return "margin" if max(-low, high) < _WIDEST_MARGIN else "logit"
    if _contradicts(stated, low, high) or (stated == "percent" and stated not in likely):
        raise InputError(
            f"score_scale is {stated}, but scores run from {low:g} to {high:g}, "
            f"as {' or '.join(likely)} scores do"
        )
    return stated


def scale_for_fitting(frames: Sequence[Frame], stated: str | None) -> str:
    """As `score_scale_of`, but refuses frames that a verifier would pass unchanged on any scale."""
    scores = _finite_scores(frames)
    if len(scores) >= _CONSTANT_AFTER_BOXES and scores.min() == scores.max():
        raise InputError(f"cannot fit a model, as every score is {scores[0]:g}, which says nothing")
    names = {canonical_class(name) for frame in frames for name in frame.detections.classes}
    screen = StreamScreen(Screen(sorted(names), "logit"))
    with_boxes = [frame for frame in frames if len(frame.detections)]
    faults = [
        notice
        for frame in with_boxes
        for notice in screen(frame).notices
        if isinstance(notice, (notices.FractionalBoxes, notices.BoxesOutside))
    ]
    if len(faults) > _MAX_MISPLACED_SHARE * len(with_boxes):
        raise InputError(
            f"cannot fit a model, as in {len(faults)} of {len(with_boxes)} frames "
            + faults[-1].worded("check the image size, and that the boxes are in its pixels")
        )
    return score_scale_of(frames, stated)


def _finite_scores(frames: Sequence[Frame]) -> Floats:
    scores: Floats = np.concatenate([[], *(frame.detections.scores for frame in frames)])
    return scores[np.abs(scores) < MAX_MAGNITUDE]


def _likely_scales(low: float, high: float) -> tuple[str, ...]:
    """The scales that scores from `low` to `high` suggest."""
    if low < 0 or high > 100:
        return ("logit", "margin")
    if high <= 1:
        return ("probability",)
    return ("percent",) if high > _WIDEST_LOGIT else ("percent", "logit", "margin")


def _contradicts(scale: str, low: float, high: float) -> bool:
    """Whether scores from `low` to `high` are plainly not on that scale."""
    if scale in _FULL_SCORE:
        return low < 0 or high > _FULL_SCORE[scale]
    return _likely_scales(low, high) == ("percent",)


def image_fault(frame: Frame) -> Notice | None:
    """Why a frame's boxes must not be cropped from its image, if there is a reason."""
    image = frame.image
    if image is None:
        return None
    if not _has_opencv():
        return notices.ImageUnfit("needs OpenCV, which is not installed")
    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.size):
        return notices.ImageUnfit("is not an array of bytes")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)):
        return notices.ImageUnfit("has neither one colour channel nor three")
    if max(image.shape) > MAX_IMAGE_SIDE:
        return notices.ImageUnfit(f"has a side of over {MAX_IMAGE_SIDE} pixels")
    if frame.camera and not frame.camera.resembles(Camera(image.shape[1], image.shape[0])):
        return notices.ImageUnfit("is not of the camera's size")
    return None


@cache
def _has_opencv() -> bool:
    return find_spec("cv2") is not None


class _Span(NamedTuple):
    """The least, or the greatest, of each value among a frame's boxes."""

    x1: float
    y1: float
    x2: float
    y2: float
    score: float


class _Boxes(NamedTuple):
    """A frame's n >= 1 boxes that are sound and of known classes."""

    corners: Floats
    classes: Ints
    scores: Floats
    poses: Floats | None
    low: _Span
    high: _Span


class Screened(NamedTuple):
    """What the checks make of a frame.

    view: the boxes that `judged` marks, as a model sees them; None if all must pass unchanged.
    held: the boxes must pass unchanged for now, but count as history for later frames.
    """

    view: View | None
    judged: Bools
    notices: list[Notice]
    held: bool = False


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
        self.camera = camera

    def __call__(self, frame: Frame) -> Screened:
        """Check a frame on its own. Raises CannotJudgeError if its scores are off the scale."""
        boxes, judged, found = self.select(frame)
        if boxes is None:
            return Screened(None, judged, found)
        scale, low, high = self.score_scale, boxes.low.score, boxes.high.score
        if scale in _FULL_SCORE and _contradicts(scale, low, high):
            raise CannotJudgeError(notices.WrongScale(scale, _likely_scales(low, high)))
        return Screened(self.view(frame, boxes), judged, found)

    def select(self, frame: Frame) -> tuple[_Boxes | None, Bools, list[Notice]]:
        """The boxes that are fit to judge, their mask, and why the others are not."""
        detections = frame.detections
        count = len(detections)
        if count > MAX_BOXES:
            return None, np.zeros(count, bool), [notices.TooManyBoxes(MAX_BOXES)]
        corners, scores, poses = detections.boxes, detections.scores, detections.poses
        indices = list(map(_class_indices(self.classes), detections.classes))
        classes = np.array(indices, dtype=np.intp)
        judged = classes >= 0
        found: list[Notice] = [notices.UnknownClass(self.classes)] if -1 in indices else []
        if not count:
            return None, judged, found
        values = np.concatenate([corners.T, scores[None]])
        low, high = _spans(values)
        sound = _sound(values, low, high)
        if sound is not None:
            found.append(notices.DegenerateBox())
            judged &= sound
        if found:
            corners, scores, classes = corners[judged], scores[judged], classes[judged]
            poses = None if poses is None else poses[judged]
            if not len(scores):
                return None, judged, found
            low, high = _spans(values[:, judged])
        return _Boxes(corners, classes, scores, poses, low, high), judged, found

    def view(self, frame: Frame, boxes: _Boxes) -> View:
        """Selected boxes, with scores on this scale, as a model sees them."""
        camera = frame.camera
        if camera and self.camera and not self.camera.resembles(camera):
            camera = None
        scores = to_log_odds(boxes.scores, self.score_scale)
        return View(
            boxes.corners, boxes.classes, scores, boxes.poses, camera, frame.stamp, frame.scene
        )


@lru_cache(maxsize=16)
def _class_indices(classes: tuple[str, ...]) -> Callable[[str], int]:
    """From a class as a detector spells it to its index among `classes`, or -1."""
    indices = {name: index for index, name in enumerate(classes)}
    return lru_cache(maxsize=4096)(lambda name: indices.get(canonical_class(name), -1))


def _spans(values: Floats) -> tuple[_Span, _Span]:
    """Of (5, n) corners and scores. Most checks need no more, which spares them NumPy calls."""
    low, high = np.minimum.reduce(values, axis=1), np.maximum.reduce(values, axis=1)
    return _Span._make(low.tolist()), _Span._make(high.tolist())


def _sound(values: Floats, low: _Span, high: _Span) -> Bools | None:
    """Which boxes are finite and have area; None when all are. NaN fails every comparison."""
    if math.isnan(sum(low)) or min(low) <= -MAX_MAGNITUDE or max(high) >= MAX_MAGNITUDE:
        values = np.where((np.abs(values) < MAX_MAGNITUDE).all(axis=0), values, 0)
    wide = values[2:4] - values[:2] > MIN_SIDE
    return None if np.count_nonzero(wide) == wide.size else wide[0] & wide[1]


class StreamScreen:
    """Screens the frames of one camera, in time order.

    scale_confirmed: the user has stated the scale, and the model was trained on it.
    needs_stamps: whether stamps that do not advance are worth a notice.
    """

    def __init__(
        self, screen: Screen, *, scale_confirmed: bool = False, needs_stamps: bool = False
    ) -> None:
        self._screen = screen
        self._needs_stamps = needs_stamps
        self._scores = _ScoreCheck(screen.score_scale, scale_confirmed)
        self._places, self._all_places = _PlaceCheck(None), _PlaceCheck(None)
        self._stamp: float | None = None
        self._repeats = 0

    def __call__(self, frame: Frame) -> Screened:
        """Check the next frame."""
        boxes, judged, found = self._screen.select(frame)
        if boxes is None:
            return Screened(None, judged, found)
        self._places = self._places.for_frame(frame)
        score_fault = self._scores.check(boxes)
        place_fault = self._places.check(boxes.corners, boxes.low, boxes.high, frame.camera)
        if score_fault or place_fault:
            found += filter(None, (score_fault, place_fault))
            if place_fault or not isinstance(score_fault, notices.ConstantScores):
                return Screened(None, np.zeros_like(judged), found)
        view = self._screen.view(frame, boxes)
        found += self._warnings(frame, view)
        return Screened(view, judged, found, held=not self._scores.vary)

    def misplaced(self, frame: Frame) -> Notice | None:
        """Take in a frame's boxes of every class, and say if they are not in image pixels."""
        corners = frame.detections.boxes
        corners = corners[(np.abs(corners) < MAX_MAGNITUDE).all(axis=1)]
        if not len(corners):
            return None
        low, high = _spans(np.concatenate([corners.T, np.zeros((1, len(corners)))]))
        self._all_places = self._all_places.for_frame(frame)
        return self._all_places.check(corners, low, high, frame.camera)

    def _warnings(self, frame: Frame, view: View) -> list[Notice]:
        """What weakens the verdict, but is no reason to withhold it."""
        found: list[Notice] = []
        if self._places.camera and self._places.narrow:
            found.append(notices.BoxesOnLeft(self._places.camera))
        if self._screen.camera and view.camera is None:
            # Stills have many sizes, which would each give a notice of their own.
            given = None if frame.stamp is None else frame.camera
            found.append(notices.OtherCamera(self._screen.camera, given))
        repeated = frame.stamp is not None and frame.stamp == self._stamp
        self._stamp, self._repeats = frame.stamp, self._repeats + 1 if repeated else 0
        if self._needs_stamps and self._repeats >= _FROZEN_AFTER_REPEATS:
            found.append(notices.FrozenStamp())
        return found


class _ScoreCheck:
    """Whether a stream's scores say anything, and are on the expected scale."""

    def __init__(self, scale: str, confirmed: bool) -> None:
        self._scale = scale
        # Until a score leaves 0 to 1, logits and margins may well be probabilities.
        self._needs_proof = scale != "probability" and not confirmed
        self._low, self._high = math.inf, -math.inf
        self._boxes = self._frames_to_skip = 0

    @property
    def vary(self) -> bool:
        """Whether two scores have differed. Until then they may be a simulator's constant."""
        return self._low < self._high

    def check(self, boxes: _Boxes) -> Notice | None:
        """Take in a frame. Returns why it must pass unchanged, if it must."""
        self._low = low = min(self._low, boxes.low.score)
        self._high = max(self._high, boxes.high.score)
        self._boxes += len(boxes.scores)
        scale, full = self._scale, _FULL_SCORE.get(self._scale)
        # One negative score, however long ago, shows that logits are not percentages.
        if _contradicts(scale, boxes.low.score if full else low, boxes.high.score):
            self._frames_to_skip = min(self._frames_to_skip + _SKIP_PER_FRAME, _MAX_SKIP)
            return self._wrong_scale()
        if self._frames_to_skip:
            self._frames_to_skip -= 1
            return self._wrong_scale()
        if self._constant():
            return notices.ConstantScores(self._high)
        return None if self._scale_is_evident() else self._wrong_scale()

    def _wrong_scale(self) -> Notice:
        likely = _likely_scales(self._low, self._high)
        others = tuple(name for name in likely if name != self._scale)
        return notices.WrongScale(self._scale, others or likely)

    def _constant(self) -> bool:
        if self.vary:
            return False
        saturated = self._high == _FULL_SCORE.get(self._scale)
        return self._boxes >= (_SATURATED_AFTER_BOXES if saturated else _CONSTANT_AFTER_BOXES)

    def _scale_is_evident(self) -> bool:
        if self._scale == "percent":  # Read as percentages, small logits would all be pruned.
            return self._high > _WIDEST_LOGIT
        return not self._needs_proof or self._low < 0 or self._high > 1


class _PlaceCheck:
    """Whether a stream's boxes are in the pixels of its images. `camera` is None for stills."""

    def __init__(self, camera: Camera | None) -> None:
        self.camera = camera
        self._recent_strays = self._recent_boxes = 0.0
        self._off_centre = self._boxes = self._frames = 0
        self._centres_trusted = False
        self._right = -math.inf

    @property
    def narrow(self) -> bool:
        """Whether the boxes fill only the left of the image, as a fixed camera's also may."""
        if self.camera is None or self._frames < _NARROW_AFTER_FRAMES:
            return False
        return self._right < _NARROW_SHARE * self.camera.width

    def for_frame(self, frame: Frame) -> _PlaceCheck:
        """A video with a new size starts afresh. Stills have many sizes, and pool the evidence."""
        afresh = frame.stamp is not None and frame.camera != self.camera
        return _PlaceCheck(frame.camera) if afresh else self

    def check(
        self, corners: Floats, low: _Span, high: _Span, camera: Camera | None
    ) -> Notice | None:
        """Take in a frame. Returns why it must pass unchanged, if it must."""
        if 0 < high.x2 < _WIDEST_FRACTION and 0 < high.y2 < _WIDEST_FRACTION:
            return notices.FractionalBoxes()
        self._frames += 1
        self._right = max(self._right, high.x2)
        self._recent_boxes = self._recent_boxes * _STRAY_MEMORY + len(corners)
        self._recent_strays *= _STRAY_MEMORY
        width, height = (camera.width, camera.height) if camera else (math.inf, math.inf)
        if low.x2 <= 0 or low.y2 <= 0 or high.x1 >= width or high.y1 >= height:
            outside = (corners[:, 2:] <= 0) | (corners[:, :2] >= (width, height))
            self._recent_strays += np.count_nonzero(outside.any(axis=1))
        misplaced = not self._centres_trusted and self._centres_outside(corners, width, height)
        if misplaced or self._recent_strays > max(_STRAY_SHARE * self._recent_boxes, 1):
            return notices.BoxesOutside(self.camera)
        return None

    def _centres_outside(self, corners: Floats, width: float, height: float) -> bool:
        self._boxes += len(corners)
        self._off_centre += sum(
            not (0 <= x1 + x2 <= 2 * width and 0 <= y1 + y2 <= 2 * height)
            for x1, y1, x2, y2 in corners.tolist()
        )
        if self._off_centre > max(_OFF_CENTRE_SHARE * self._boxes, _OFF_CENTRE_BOXES):
            return True
        self._centres_trusted = self._boxes >= _CENTRES_TRUSTED_AFTER_BOXES
        return False
