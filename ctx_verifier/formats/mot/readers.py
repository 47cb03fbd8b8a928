"""MOTChallenge's sequences as recordings."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ctx_verifier.evaluation.label_check import mark_unlabelled
from ctx_verifier.formats.mot.files import Rows, read_rows
from ctx_verifier.formats.mot.folders import (
    SEQINFO,
    SequenceInfo,
    in_layout,
    is_sequence,
    label_files,
    read_info,
    sequence_files,
    sequence_folder,
)
from ctx_verifier.formats.numbered import with_labels
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.text import read_text
from ctx_verifier.frames import Frame, Verdict
from ctx_verifier.images.folder import ImageFolder, attach_images
from ctx_verifier.recordings import Recording

_log = logging.getLogger(__name__)


class MotSequences:
    """A file, a sequence's folder, or a folder of either.

    recordings: each lists the frames that have a box or a label.
    frame_rates, images: each recording's rate, and all its images by frame number.
    """

    def __init__(self, detections: Path, labels: Path | None, options: ReadOptions) -> None:
        found = sequence_files(detections, "det")
        files = {name: found[name] for name in options.pick(found, detections)}
        paired = label_files(files, labels) if labels else {}
        self._source, self._alone = detections, len(files) == 1
        self._given_images = ImageFolder(options.images) if options.images else None
        self._rows: list[Rows] = []
        self.recordings: list[Recording] = []
        self.frame_rates: list[float] = []
        self.images: list[dict[int, Path]] = []
        rates = [self._add(name, file, paired.get(name), options) for name, file in files.items()]
        if not all(rates):
            _log.warning(
                "%s: no %s gives the frame rate, so it is taken to be %g; state it with --fps",
                *(detections, SEQINFO, options.frame_rate),
            )
        self._warn_of_mixed_scales()
        self.recordings = mark_unlabelled(self.recordings)
        paths = [
            [images.get(int(number)) for number in recording.frame_names or ()]
            for recording, images in zip(self.recordings, self.images, strict=True)
        ]
        if options.images or any(map(any, paths)):
            self.recordings = attach_images(options.images or detections, self.recordings, paths)
        self.recordings = list(map(_with_one_camera, self.recordings))

    def _add(
        self, name: str, file: Path, labels: Path | None, options: ReadOptions
    ) -> float | None:
        """Read one sequence. Returns its frame rate, if anything states it."""
        in_images = self._sequence_in_images(name)
        folders = [sequence_folder(file), labels and sequence_folder(labels), in_images]
        infos = [read_info(folder) for folder in dict.fromkeys(folders) if folder]
        # An output or a tracker's file has no folder of its own, and borrows that of the labels.
        info = SequenceInfo(*(next(filter(None, each), None) for each in zip(*infos, strict=True)))
        options = replace(
            options, camera=options.camera or info.camera, fps=options.fps or info.fps
        )
        rows = read_rows(file, scored=True, length=info.length)
        camera = options.camera and options.kitti_camera(rows.boxes, file)
        boxes = rows.detections(options.names)
        frames = [Frame(boxes[number], camera, number / options.frame_rate) for number in boxes]
        recording = Recording(name, frames, frame_names=list(map(str, boxes)))
        if labels:
            objects = read_rows(labels, scored=False, length=info.length).labels(options.names)
            recording = with_labels(recording, objects, options)

        images = {}
        if self._given_images and not in_images:
            images = self._given_images.of_sequence(name, boxes, self._alone)
        elif folder := (read_info(in_images) if in_images else info).images:
            images = ImageFolder(folder, needed=False).numbered(name, boxes)
        self._rows.append(rows)
        self.recordings.append(recording)
        self.frame_rates.append(options.frame_rate)
        self.images.append(images)
        return options.fps

    def _sequence_in_images(self, name: str) -> Path | None:
        """`--images` may be a benchmark's folder of sequences, or one sequence's folder."""
        if self._given_images is None:
            return None
        root = self._given_images.root
        return next(filter(is_sequence, [root / name, *[root] * self._alone]), None)

    def _warn_of_mixed_scales(self) -> None:
        """MOT17 holds each video three times: with DPM's margins, and twice with probabilities."""
        examples = {}
        for recording in self.recordings:
            scores = [frame.detections.scores for frame in recording.frames if frame.detections]
            if scores:
                within = all(each.min() >= 0 and each.max() <= 1 for each in scores)
                examples[within] = recording.name
        if len(examples) > 1:
            _log.warning(
                "%s: the scores of %s are from 0 to 1, and those of %s are not; take one detector "
                "at a time, such as with --sequences '*-DPM'",
                *(self._source, examples[True], examples[False]),
            )

    def rewritten(self, verdicts: Sequence[Sequence[Verdict]]) -> dict[Path, str]:
        """The new text of each file, given the verdicts on each unlabelled recording's frames.

        A sequence's folder keeps its seqinfo.ini, so that it can be read as the input was.
        """
        texts = {}
        nested = set(in_layout(self._source, "det")) if self._source.is_dir() else set()
        for rows, answers in zip(self._rows, verdicts, strict=True):
            texts[rows.path] = rows.rewritten(zip(rows.by_frame().values(), answers, strict=True))
            if rows.path in nested and (info := rows.path.parents[1] / SEQINFO).is_file():
                texts[info] = read_text(info)
        return texts


def _with_one_camera(recording: Recording) -> Recording:
    """Where the images give the size, a frame with no image has it too."""
    camera = next((frame.camera for frame in recording.frames if frame.camera), None)
    if camera is None or all(frame.camera for frame in recording.frames):
        return recording
    frames = [replace(frame, camera=frame.camera or camera) for frame in recording.frames]
    return replace(recording, frames=frames)
