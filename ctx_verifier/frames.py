"""The data that every part speaks: boxes, their camera, the frame of both, and its verdict."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ctx_verifier.arrays import Bools, Floats, Ints, Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.reasons import for_class

if TYPE_CHECKING:
    from ctx_verifier.notices import Notice

MAX_CAMERAS = 16  # Of one verifier. Bounds its memory, should frame_ids count frames.
PEOPLE = ("pedestrian", "person_sitting", "cyclist", "rider")
_SYNONYMS = {"person": "pedestrian"}
_SIZE_TOLERANCE = 0.03  # The image sizes of KITTI's drives differ by about this share.


@lru_cache(maxsize=4096)
def canonical_class(name: str) -> str:
    """The name under which a class is matched: lower case, with `person` as `pedestrian`."""
    if not isinstance(name, str):
        raise InputError(f"a class is given by its name, such as 'car', not {name!r}")
    folded = name.strip().casefold()
    return _SYNONYMS.get(folded, folded)


@dataclass(frozen=True, init=False, eq=False)
class Detections:
    """The boxes of one image.

    boxes: (n, 4) corners x1, y1, x2, y2 in image pixels, y downwards.
    scores: (n,) on the detector's own scale.
    classes: n names, as the detector spells them.
    poses: (n,) viewing angles in radians (KITTI's alpha), NaN where unknown; or None.
    """

    boxes: Floats
    scores: Floats
    classes: tuple[str, ...]
    poses: Floats | None

    def __init__(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        classes: Sequence[str],
        poses: ArrayLike | None = None,
    ) -> None:
        count = len(classes)
        try:
            corners, values = np.asarray(boxes, np.float64), np.asarray(scores, np.float64)
            angles = None if poses is None else np.asarray(poses, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"boxes, scores and poses must be arrays of numbers: {error}"
            ) from None
        if corners.size == 0:
            corners = corners.reshape(0, 4)
        if isinstance(classes, str) or corners.shape != (count, 4) or values.shape != (count,):
            raise InputError(
                "detections need (n, 4) boxes, n scores and a list of n classes, not boxes of "
                f"shape {corners.shape}, scores of shape {values.shape} and {count} classes"
            )
        if angles is not None and angles.shape != (count,):
            raise InputError(f"{count} detections need {count} poses, not shape {angles.shape}")
        self.__dict__.update(boxes=corners, scores=values, classes=tuple(classes), poses=angles)

    def __len__(self) -> int:
        return len(self.classes)

    def select(self, rows: Bools | Ints) -> Detections:
        """The boxes picked by a mask or by indices."""
        picked = np.arange(len(self))[rows]
        return Detections(
            self.boxes[picked],
            self.scores[picked],
            [self.classes[row] for row in picked.tolist()],
            None if self.poses is None else self.poses[picked],
        )

    def with_scores(self, scores: ArrayLike) -> Detections:
        """The same boxes with other scores."""
        return Detections(self.boxes, scores, self.classes, self.poses)


@dataclass(frozen=True)
class Camera:
    """The size of the image that the boxes refer to, in pixels."""

    width: int
    height: int

    def __post_init__(self) -> None:
        if not (self.width > 0 and self.height > 0):
            raise InputError(f"an image size must be positive, not {self.width}x{self.height}")

    def resembles(self, other: Camera) -> bool:
        """Whether the sizes agree so closely that they may be one camera's."""
        return (
            max(abs(other.width / self.width - 1), abs(other.height / self.height - 1))
            <= _SIZE_TOLERANCE
        )


KITTI_CAMERA = Camera(1242, 375)
KITTI_FPS = 10.0


@dataclass(frozen=True, eq=False)
class Frame:
    """One image's detections.

    camera: None when the image size is unknown.
    stamp: the capture time in seconds; None for a still, which has no history.
    scene: the class probabilities of a scene classifier, for models with a scene term.
    image: (height, width, 3) bytes in OpenCV's order of blue, green and red, or (height, width)
        grey ones: the very picture in which the boxes were found. It is read only during `verify`.
    frame_id: the camera's name. Each has a history of its own.
    """

    detections: Detections
    camera: Camera | None = None
    stamp: float | None = None
    scene: Floats | None = None
    image: Pixels | None = None
    frame_id: str = ""

    def __post_init__(self) -> None:
        if self.camera is not None and not isinstance(self.camera, Camera):
            raise InputError(f"a camera is given as Camera(width, height), not {self.camera!r}")


_BY_BOX = ("scores", "probabilities", "judged", "rejected", "keep", "looked", "tracks")


@dataclass(eq=False)
class Verdict:
    """What became of each input box; every array has one entry for each, in the input's order.

    scores: the scores to publish, on the detector's own scale.
    probabilities: the calibrated probability that a box is true; NaN where it was not judged.
    judged: False where a box passes unchanged because it cannot be judged.
    rejected: the boxes that the MRF or an ignore region rejects, also when pruning is switched off.
    keep: the boxes to publish: all but the rejected ones, or all when pruning is switched off.
    looked: the boxes for which pixels were evidence.
    tracks: the number of each box's track, which no other track of this verifier has; else -1.
    notices: why boxes passed unchanged or were judged on less evidence; `str` gives a sentence.
    explain: works out `reasons`, which costs about as much as verifying.
    """

    input: Detections
    scores: Floats
    probabilities: Floats
    judged: Bools
    rejected: Bools
    keep: Bools
    notices: tuple[Notice, ...] = ()
    explain: Callable[[], list[str]] = field(default=list, repr=False)
    looked: Bools = field(default_factory=lambda: np.zeros(0, np.bool_))
    tracks: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def __post_init__(self) -> None:
        if not len(self.looked):
            self.looked = np.zeros(len(self.keep), np.bool_)
        if not len(self.tracks):
            self.tracks = np.full(len(self.keep), -1)

    @classmethod
    def unchanged(cls, detections: Detections, notices: Sequence[Notice]) -> Verdict:
        """The verdict on a frame of which nothing was judged."""
        nothing = np.zeros(len(detections), dtype=np.bool_)
        scores, unknown = detections.scores.copy(), np.full(len(detections), np.nan)
        return cls(detections, scores, unknown, nothing, nothing.copy(), ~nothing, tuple(notices))

    @classmethod
    def joined(cls, detections: Detections, parts: Sequence[tuple[list[int], Verdict]]) -> Verdict:
        """The verdict on some detections, from those on their parts, each with its rows."""
        notices = dict.fromkeys(notice for _, part in parts for notice in part.notices)
        whole, explained = cls.unchanged(detections, list(notices)), []
        for rows, part in parts:
            index = np.array(rows, np.intp)
            for name in _BY_BOX:
                getattr(whole, name)[index] = getattr(part, name)
            if rejected := index[part.rejected].tolist():
                explained.append((rejected, part.explain))
        whole.explain = partial(_joined_reasons, explained)
        return whole

    @property
    def detections(self) -> Detections:
        """The boxes to publish, with their new scores."""
        return self.input.with_scores(self.scores).select(self.keep)

    @cached_property
    def reasons(self) -> dict[int, str]:
        """The main reason for each rejected box, by its index. Worked out when first asked for."""
        explained = zip(np.flatnonzero(self.rejected).tolist(), self.explain(), strict=False)
        return {row: for_class(reason, self.input.classes[row]) for row, reason in explained}


def _joined_reasons(parts: list[tuple[list[int], Callable[[], list[str]]]]) -> list[str]:
    pairs = (pair for rows, explain in parts for pair in zip(rows, explain(), strict=False))
    return [reason for _, reason in sorted(pairs)]
