"""One KITTI, MOT or YOLO sequence with its images, frame by frame, as a camera would deliver it."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.label_check import check_pairing
from ctx_verifier.formats.bag import is_bag
from ctx_verifier.formats.identify import format_of
from ctx_verifier.formats.kitti.readers import KittiTracking
from ctx_verifier.formats.mot.readers import MotSequences
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import open_files
from ctx_verifier.formats.yolo.readers import YoloFiles
from ctx_verifier.frames import Camera, Detections, Frame
from ctx_verifier.images.decode import read_image
from ctx_verifier.images.folder import ImageFolder

# Every frame up to the last gets its messages, so a stray huge number must not fill the disk.
MAX_FRAMES = 1_000_000
_MAX_SECONDS = 2**31 - 1  # A ROS stamp holds no more.

_log = logging.getLogger(__name__)


class KittiSequence:
    """The only sequence in `detections`, or the one that `options` picks.

    recording: the frames that have a box or a label.
    numbers: every frame from the first to the last that has a box, a label or an image.
    camera: the size of the images, else that of the recording.
    first: the number that the format gives a sequence's first frame.
    """

    def __init__(
        self, detections: Path, labels: Path | None, images: Path | None, options: ReadOptions
    ) -> None:
        # KITTI's reader finds only the images of frames with boxes, and the others need theirs too.
        own_images = format_of(detections) in ("MOT", "YOLO")
        options = replace(options, images=images if own_images else None)
        files = None if is_bag(detections) else open_files(detections, labels, options)
        if not isinstance(files, KittiTracking | MotSequences | YoloFiles):
            raise InputError(f"{detections}: not a KITTI tracking sequence, nor a MOT or YOLO one")
        if len(files.recordings) != 1:
            raise InputError(f"{detections}: holds several sequences; pick one with --sequences")
        if labels:
            check_pairing(files.recordings, detections, labels)
        [self.recording] = files.recordings
        names, frames = self.recording.frame_names or (), self.recording.frames
        if any(frame.stamp is None for frame in frames):
            raise InputError(f"{detections}: holds stills; for numbered frames, give --fps")
        self._found = {int(n): frame.detections for n, frame in zip(names, frames, strict=True)}
        name = self.recording.name
        if isinstance(files, KittiTracking):
            self.fps, self.first = options.frame_rate, 0
            self.images = ImageFolder(images).of_sequence(name, self._found, True) if images else {}
        else:
            [self.fps], [self.images] = files.frame_rates, files.images
            self.first = min(1, *self._found, *self.images, 1)
        if images and not self.images:
            raise InputError(f"{images}: has no images of {name} named by frame, like 000000.png")

        present = [*self._found, *self.images]
        self.numbers = range(min(present, default=0), max(present, default=-1) + 1)
        if not 0 < self.numbers.stop <= min(MAX_FRAMES, _MAX_SECONDS * self.fps):
            raise InputError(
                f"{detections}: has {self.numbers.stop:,} frames at {self.fps:g} a second; a "
                f"drive takes 1 to {MAX_FRAMES:,}, within ROS's range of time"
            )
        if 0 < len(self.images) < (count := len(self.numbers)):
            _log.warning(
                "%s: %d of %d frames have no image",
                images or detections,
                count - len(self.images),
                count,
            )
        self.camera = next((frame.camera for frame in frames), None)
        if self.images:
            height, width = read_image(self.images[min(self.images)]).shape[:2]
            self.camera = Camera(width, height)

    def shot(self, number: int) -> tuple[Frame, NDArray[Any] | None]:
        """A frame, and its BGR image if it has one."""
        found = self._found.get(number) or Detections([], [], [])
        pixels = read_image(self.images[number]) if number in self.images else None
        return Frame(found, self.camera, number / self.fps), pixels
