"""Runs of frames with their labels: what training and evaluation take."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ctx_verifier.arrays import Bools, Floats, Ints, Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Frame

DONT_CARE = "dontcare"


@dataclass(frozen=True, init=False, eq=False)
class Labels:
    """The labelled objects of one image.

    boxes: (m, 4) corners in pixels.
    classes: m names; `DontCare` marks a region that was not labelled.
    occlusion: KITTI's level, 0 to 3.
    truncation: the fraction outside the image; KITTI tracking's levels 0, 1, 2 are 0, 0.5, 1.
    crowd: COCO's `iscrowd`, which also carries VOC's "difficult".
    tracks: an id that follows one object through a recording, or -1.
    """

    boxes: Floats
    classes: tuple[str, ...]
    occlusion: Floats
    truncation: Floats
    crowd: Bools
    tracks: Ints

    def __init__(
        self,
        boxes: ArrayLike,
        classes: Sequence[str],
        occlusion: ArrayLike = 0,
        truncation: ArrayLike = 0,
        crowd: ArrayLike = False,
        tracks: ArrayLike = -1,
    ) -> None:
        count = len(classes)
        corners = np.asarray(boxes, dtype=np.float64)
        if corners.size == 0:
            corners = corners.reshape(0, 4)
        if isinstance(classes, str):
            raise InputError(f"labels need a list of classes, not {classes!r}")
        if corners.shape != (count, 4):
            raise InputError(f"{count} labels need ({count}, 4) boxes, not shape {corners.shape}")
        self.__dict__.update(
            boxes=corners,
            classes=tuple(classes),
            occlusion=np.full(count, occlusion, dtype=np.float64),
            truncation=np.full(count, truncation, dtype=np.float64),
            crowd=np.full(count, crowd, dtype=np.bool_),
            tracks=np.full(count, tracks, dtype=np.int64),
        )

    def __len__(self) -> int:
        return len(self.classes)


@dataclass(frozen=True, eq=False)
class Recording:
    """The frames of one drive in time order, or a set of stills.

    labels: one entry for each frame, or None when unlabelled. A frame that has objects but no
        detections is listed too, since its objects are misses. An entry is None for a frame that
        was not labelled: it gives history, but is neither learned from nor scored.
    frame_names: each frame's number or image id in its file, for finding its image.
    source: the detector or data set. Training on several gives a model for unseen ones.
    images: gives a frame's image by its index, or None if it has none. A drive's images do not fit
        in memory, so they are read when needed. It must pickle, to reach other processes.
    """

    name: str
    frames: Sequence[Frame]
    labels: Sequence[Labels | None] | None = None
    frame_names: Sequence[str] | None = None
    source: str = ""
    images: Callable[[int], Pixels | None] | None = None

    def __post_init__(self) -> None:
        if self.labels is not None and len(self.labels) != len(self.frames):
            raise InputError(
                f"{self.name}: {len(self.frames)} frames, but labels for {len(self.labels)}"
            )

    @property
    def labelled(self) -> dict[int, Labels]:
        """The labels of the frames that were labelled, by index into `frames`."""
        return {index: each for index, each in enumerate(self.labels or ()) if each is not None}

    def frames_with_images(self) -> Iterator[Frame]:
        """The frames in order. Those with boxes carry their image, if they have one."""
        for index, frame in enumerate(self.frames):
            wanted = self.images and frame.image is None and len(frame.detections)
            yield replace(frame, image=self.images(index)) if self.images and wanted else frame
