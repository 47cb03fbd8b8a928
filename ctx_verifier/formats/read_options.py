"""What a user can say about detections that their files do not."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ctx_verifier import notices
from ctx_verifier.arrays import Floats
from ctx_verifier.errors import InputError
from ctx_verifier.formats.yolo.dataset import read_description
from ctx_verifier.frames import KITTI_CAMERA, KITTI_FPS, Camera

if TYPE_CHECKING:
    from ctx_verifier.formats.bag import BagOptions

# Real boxes stick out of their image, but their centres rarely do.
_MAX_SHARE_OUTSIDE = 0.05

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReadOptions:
    """How to read detections and labels.

    sequences: the names, numbers or patterns (`*-DPM`) of the sequences to read; None for all.
    camera: the image size; None for the format's own.
    fps: the frame rate of text files; None for a seqinfo.ini's, or else 10.
    image_info: a COCO instances file with the class names and image sizes of a results file.
    drives: a CSV file that gives the drive of each image in a KITTI object folder.
    bag: how to find and read the detections in a bag.
    images: the folder of the frames' images. A bag brings its own.
    class_names: for the numbers in YOLO or MOT detections: names by number, or the path of a
        data.yaml or a classes.txt.
    keypoints: the count and the dimensions of a YOLO pose, such as (17, 3); (0, 0) for no poses.
    """

    sequences: tuple[str, ...] | None = None
    camera: Camera | None = None
    fps: float | None = None
    image_info: Path | None = None
    drives: Path | None = None
    bag: BagOptions | None = None
    images: Path | None = None
    class_names: Mapping[int, str] | Path = field(default_factory=dict, hash=False)
    keypoints: tuple[int, int] | None = None

    @property
    def frame_rate(self) -> float:
        """The stated rate, else KITTI's."""
        return self.fps or KITTI_FPS

    @property
    def names(self) -> Mapping[int, str]:
        """The stated class names by number."""
        given = self.class_names
        return read_description(given).names if isinstance(given, Path) else given

    def pick(self, names: Collection[str], source: Path) -> list[str]:
        """The names that `sequences` selects, in their own order. `3` selects `0003`."""
        if self.sequences is None:
            return list(names)
        present, chosen = {unpadded(name) for name in names}, set()
        for wanted in self.sequences:
            matches = {unpadded(wanted)} & present or {
                unpadded(name) for name in names if fnmatchcase(name, wanted)
            }
            if not matches:
                listed = ", ".join(list(names)[:20]) + (", ..." if len(names) > 20 else "")
                raise InputError(f"{source}: has no sequence {wanted}; it has {listed}")
            chosen |= matches
        return [name for name in names if unpadded(name) in chosen]

    def kitti_camera(self, boxes: Floats, source: Path) -> Camera | None:
        """The given camera, else KITTI's if the boxes can have come from it, else None."""
        camera = self.camera or KITTI_CAMERA
        centres = boxes[:, :2] / 2 + boxes[:, 2:] / 2
        outside = np.count_nonzero((centres > (camera.width, camera.height)).any(axis=1))
        if outside <= _MAX_SHARE_OUTSIDE * len(boxes):
            return camera
        if self.images and not self.camera:  # They will give the size.
            return None
        _log.warning(
            "%s: %d of %d boxes lie outside %dx%d; %s",
            *(source, outside, len(boxes), camera.width, camera.height),
            "check --image-size"
            if self.camera
            else "this is not KITTI's camera, so describe it with --image-size and --fps",
        )
        return self.camera


def word_for_commands(notice: notices.Notice) -> str:
    """A notice whose advice names the command line's options."""
    return notice.worded(_advice(notice))


def _advice(notice: notices.Notice) -> str | None:
    match notice:
        case notices.ConstantScores():
            return "use a detector with real scores"
        case notices.WrongScale(likely=likely):
            return f"set --score-scale to {' or '.join(likely)}"
        case notices.FractionalBoxes():
            return (
                "write them in pixels, or for a bag give --network-size 1x1 --network-fit stretch"
            )
        case notices.BoxesOutside() | notices.BoxesOnLeft():
            return (
                "check --image-size and how the boxes are written; "
                "for a bag in network pixels, give --network-size and --network-fit"
            )
        case notices.OtherCamera() | notices.MissingInput(input="camera"):
            return "check --image-size"
        case notices.Blind(classes=()):  # If some classes are recognised, the images are right.
            return (
                "check that --images, or a bag's --camera-topic, gives the pictures in which the "
                "boxes were found"
            )
        case notices.ImageUnfit():
            return (
                "--images must be of the size in --image-size or the instances file, and a bag's "
                "of the size in its CameraInfo"
            )
        case notices.TooManyCameras():
            return "if all are of one camera, give --one-camera"
        case notices.UnmappedBoxes():
            return "give --image-size"
        case notices.ClassNumbers(listed=True):
            return "check --class-names"
        case notices.ClassNumbers():
            return "set --class-names (coco80, coco91, voc or a list)"
    return None


def unpadded(name: str) -> str:
    """A name without the zeros that pad a number."""
    return name.lstrip("0") or "0" if name.isdecimal() else name
