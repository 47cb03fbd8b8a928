"""Which of a camera's boxes get a crop, and the looks that their tracks keep.

A *look* is the network's embedding of a box's crop. It stays with the box's track for a while, so a
frame can do without its image. Only boxes without a look hold up their frame's answer. The crops
that renew a look, or check the network, are cut at once but read later, for the next frame.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, Pixels
from ctx_verifier.evidence.appearance import Appearance
from ctx_verifier.evidence.calibration import Calibration
from ctx_verifier.evidence.network import crops_of, legible, standardised
from ctx_verifier.evidence.self_check import WITNESS_PROBABILITY, SelfCheck
from ctx_verifier.evidence.view import MIN_HEIGHT, Looks, View

MAX_NEW = 16  # Crops in one frame of boxes without a look. More lengthens the slowest frames.
MAX_NEW_ON_STILL = 48  # The same for a frame without a past, in which every box is new.
MAX_REPEATS = 3  # Crops in one frame that renew a look. More costs processor time, and no latency.
LOOK_SECONDS = 0.7  # How long a look counts. More bridges lost images, but objects change.
_RENEWAL_SECONDS = 0.3  # From this age on, even a good look is renewed if there is room.
_GOOD_LOOK = 2.0  # Log odds. A worse look is renewed in every frame, lest a real object inherit it.
_NEW_LOOK_SHARE = np.float32(0.6)  # Of a track's look. Less is steadier, and slower to relent.
# Scores as log odds. Crops go first to the boxes nearest the one, and to none above the other.
_MOST_DOUBTFUL, _BEYOND_DOUBT = -0.4, 3.5
_WITNESSES, _MAX_WITNESSES = 2, 4  # The sure boxes that check the network: of a class, and in all.
# Pixels. The network knows nothing smaller. Below MIN_HEIGHT, a look only speaks for its box.
MIN_CROP_HEIGHT = 20.0
_EDGE = 0.006  # The share of the image's width within which a box touches its side.
_MIN_VISIBLE = 0.5  # The share of a box that must be in the image.


class _Crops(NamedTuple):
    """The crops of c boxes of one frame, of which the first few are `witnesses`."""

    pixels: Pixels
    classes: Ints
    tracks: list[int]
    stamp: float | None
    witnesses: int


class Looker:
    """Looks at the frames of one camera, in time order.

    calibration: tells the sure boxes, which check the network. Without one, as in training, the
        network is always believed.
    every_class: whether to crop the classes whose look is still to be learned, too.
    """

    def __init__(
        self, appearance: Appearance, calibration: Calibration | None, *, every_class: bool = False
    ) -> None:
        self._appearance, self._calibration = appearance, calibration
        self._every_class = every_class
        self._no_look = np.zeros(appearance.network.width, np.float32), np.inf
        self.check = SelfCheck(self._appearance.readout.shape[1])
        self._by_track: dict[int, tuple[Floats, float]] = {}  # An embedding, and its stamp.
        self._lowest_scores = np.full(self._appearance.readout.shape[1], np.inf)
        self._width = 0
        self._uncut: Callable[[], _Crops] | None = None
        self._unread: _Crops | None = None

    def update(self, view: View, image: Pixels | None, *, hold: bool = False) -> Looks | None:
        """Take in a frame that History has seen. Returns the looks that count, if any do.

        hold: the image stays as it is until `release`, so the crops for later can be cut then.
        """
        self.catch_up()
        if image is None and not self._by_track:
            return None
        if image is not None:
            self._width = image.shape[1]
        np.minimum.at(self._lowest_scores, view.classes, view.scores)
        looks = self._recall(view)
        if image is not None:
            self._look(view, image, looks)
        if not hold:
            self.release()
        if self._calibration:
            looks.looked[:] &= self.check.trusted[view.classes]
        return looks if np.count_nonzero(looks.looked) else None

    def release(self) -> None:
        """Have done with the last frame's image."""
        cut, self._uncut = self._uncut, None
        if cut:
            self._unread = cut()

    def catch_up(self) -> None:
        """Read the crops that the last frame left for later."""
        self.release()
        crops, self._unread = self._unread, None
        if crops:
            self._read(crops)

    @property
    def _believed(self) -> bool:
        return self._calibration is None or self.check.passed

    def _recall(self, view: View) -> Looks:
        tracks = [-1] * len(view) if view.tracks is None else view.tracks.tolist()
        known = [self._by_track.get(track, self._no_look) for track in tracks]
        embeddings, stamps = zip(*known, strict=True)
        # Rounded, so that stamps from files and from messages give the same answer.
        ages = np.abs((view.stamp or 0.0) - np.array(stamps)).round(4)
        lowest, cut_off = self._lowest_scores[view.classes], _cut_off(view, self._width)
        return Looks(np.array(embeddings), ages, ages < LOOK_SECONDS, lowest, cut_off)

    def _look(self, view: View, image: Pixels, looks: Looks) -> None:
        """Add to `looks` the boxes that lack one, and set crops aside for later."""
        allowed = _croppable(view, image)
        known = allowed & self._appearance.known[view.classes]
        witnesses = self._witnesses(view, looks, known)
        allowed = allowed if self._every_class else known
        if witnesses and not self._believed:  # The other crops would be wasted if it stays so.
            self._read_now(view, image, looks, witnesses, len(witnesses))
            allowed[witnesses], witnesses = False, []
        if not self._believed:
            return
        new, again = self._wanted(view, looks, allowed)
        now = [row for row in witnesses if view.past is None or row in new]
        later = [row for row in witnesses if row not in now]
        limit = MAX_NEW_ON_STILL if view.past is None else MAX_NEW
        if rows := list(dict.fromkeys(now + new))[:limit]:
            self._read_now(view, image, looks, rows, len(now))
        if rows := list(dict.fromkeys(later + again[:MAX_REPEATS])):
            self._uncut = partial(self._cut, view, image, rows, len(later))

    def _witnesses(self, view: View, looks: Looks, allowed: Bools) -> list[int]:
        """The surest boxes of each class. On video one is enough, and they take turns."""
        if self._calibration is None:
            return []
        local, classes = self._calibration.probabilities(view) * allowed, view.classes.tolist()
        rows: list[int] = []
        for row in np.argsort(-local, kind="stable").tolist():
            if local[row] < WITNESS_PROBABILITY:
                break
            if sum(classes[other] == classes[row] for other in rows) < _WITNESSES:
                rows.append(row)
        if rows and view.past is not None and self._believed:
            return [min(rows, key=lambda row: (self.check.turns[classes[row]], -looks.ages[row]))]
        return rows[:_MAX_WITNESSES]

    def _wanted(self, view: View, looks: Looks, allowed: Bools) -> tuple[list[int], list[int]]:
        """The rows that lack a look, and those whose look needs renewing, the neediest first."""
        likeness = self._appearance.likeness(looks.embeddings, view.classes)
        fields = allowed, view.scores, view.shapes.height, looks.ages, likeness
        columns = (each.tolist() for each in fields)
        new, again = [], []
        for row, (fit, score, height, age, odds) in enumerate(zip(*columns, strict=True)):
            if not fit or score > _BEYOND_DOUBT:
                continue
            # A small box loses nothing by its look, so on video that can wait for the next frame.
            if age >= LOOK_SECONDS and (height >= MIN_HEIGHT or view.past is None):
                new.append((abs(score - _MOST_DOUBTFUL), row))
            elif odds < _GOOD_LOOK or age >= _RENEWAL_SECONDS:
                again.append((height < MIN_HEIGHT, -age, row))
        return [row for _, row in sorted(new)], [row for *_, row in sorted(again)]

    def _cut(self, view: View, image: Pixels, rows: list[int], witnesses: int) -> _Crops:
        pixels = crops_of(image, view.boxes[rows], self._appearance.network.side)
        tracks = [] if view.tracks is None else view.tracks[rows].tolist()
        return _Crops(pixels, view.classes[rows], tracks, view.stamp, witnesses)

    def _read_now(
        self, view: View, image: Pixels, looks: Looks, rows: list[int], witnesses: int
    ) -> None:
        crops = self._cut(view, image, rows, witnesses)
        looks.embeddings[rows], looks.looked[rows] = self._read(crops)

    def _read(self, crops: _Crops) -> tuple[Floats, Bools]:
        """Run the network, check it, and remember. Returns the embeddings, and which are looks."""
        pixels, contrast = standardised(crops.pixels)
        embeddings, shown = self._appearance.network.embed(pixels), legible(pixels, contrast)
        if count := crops.witnesses:
            likeness = self._appearance.likeness(embeddings[:count], crops.classes[:count])
            self.check.record(crops.classes[:count], np.where(shown[:count], likeness, -np.inf))
        if not self._believed:
            self._by_track = {}
        elif crops.tracks and (now := crops.stamp) is not None:
            recent = {t: v for t, v in self._by_track.items() if abs(now - v[1]) < LOOK_SECONDS}
            for track, new, fit in zip(crops.tracks, embeddings, shown.tolist(), strict=True):
                if fit:
                    old = recent[track][0] if track in recent else new
                    recent[track] = old + _NEW_LOOK_SHARE * (new - old), now
            self._by_track = recent
        return embeddings, shown


def _croppable(view: View, image: Pixels) -> Bools:
    """(n,) the boxes that are tall enough to have been learned, and mostly in the image."""
    shapes, (height, width) = view.shapes, image.shape[:2]
    starts = np.maximum(shapes.corners[:2], 0)
    inside = np.maximum(np.minimum(shapes.corners[2:], [[width], [height]]) - starts, 0)
    visible: Bools = inside[0] * inside[1] >= _MIN_VISIBLE * shapes.width * shapes.height
    return visible & (shapes.height >= MIN_CROP_HEIGHT)


def _cut_off(view: View, width: int) -> Bools:
    """(n,) the boxes at one side of the image. One as wide as the own bonnet is not among them."""
    left, right = view.shapes.corners[::2]
    at_side: Bools = np.minimum(left, width - right) < _EDGE * width
    return at_side & (view.shapes.width < width / 2)
