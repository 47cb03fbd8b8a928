"""KITTI's tracking format: one file for each sequence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctx_verifier.arrays import Ints
from ctx_verifier.evaluation.label_check import mark_unlabelled
from ctx_verifier.formats.kitti_folders import label_files, text_files
from ctx_verifier.formats.kitti_rows import Rows, read_rows
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.frames import Detections, Frame
from ctx_verifier.recordings import Recording
from ctx_verifier.verdict import Verdict

_NO_ROWS = np.empty(0, dtype=np.int64)


class KittiTracking:
    """A file or a folder of sequences. A recording lists the frames that have a box or a label."""

    def __init__(self, detections: Path, labels: Path | None, options: ReadOptions) -> None:
        found = text_files(detections)
        files = {name: found[name] for name in options.pick(found, detections)}
        self._rows = [read_rows(file, tracking=True, scored=True) for file in files.values()]
        self._frames = [_rows_by_frame(rows) for rows in self._rows]
        self.recordings = []
        for rows, frames in zip(self._rows, self._frames, strict=True):
            camera = options.kitti_camera(rows.boxes, rows.path)
            self.recordings.append(
                Recording(
                    rows.path.stem,
                    [
                        Frame(rows.detections(at), camera, n / options.fps)
                        for n, at in frames.items()
                    ],
                    frame_names=[str(number) for number in frames],
                )
            )
        if labels is not None:
            paired = label_files(files, labels)
            self.recordings = mark_unlabelled(
                [with_labels(each, paired[each.name], options) for each in self.recordings]
            )

    def rewritten(self, verdicts: Sequence[Sequence[Verdict]]) -> dict[Path, str]:
        """The new text of each file, given the verdicts on each unlabelled recording's frames."""
        return {
            rows.path: rows.rewritten(zip(frames.values(), answers, strict=True))
            for rows, frames, answers in zip(self._rows, self._frames, verdicts, strict=True)
        }


def with_labels(recording: Recording, labels: Path, options: ReadOptions) -> Recording:
    """Join a label file to a recording whose frame names are frame numbers.

    A labelled frame that the recording lacks is added with no boxes, since its objects are misses.
    """
    rows = read_rows(labels, tracking=True, scored=False)
    labelled = _rows_by_frame(rows)
    frames = dict(zip(map(int, recording.frame_names or ()), recording.frames, strict=True))
    numbers = sorted({*frames, *labelled})
    nothing = Detections([], [], [])
    known, last = next(iter(frames.items()), (0, Frame(nothing, options.camera, 0.0)))
    for number in numbers:
        if number in frames:
            known, last = number, frames[number]
        else:
            stamp = None if last.stamp is None else last.stamp + (number - known) / options.fps
            frames[number] = Frame(nothing, last.camera, stamp)
    return replace(
        recording,
        frames=[frames[number] for number in numbers],
        labels=[rows.labels(labelled.get(number, _NO_ROWS)) for number in numbers],
        frame_names=[str(number) for number in numbers],
    )


def _rows_by_frame(rows: Rows) -> dict[int, Ints]:
    frame = rows.columns["frame"].astype(np.int64)
    order = np.argsort(frame, kind="stable")
    numbers, starts = np.unique(frame[order], return_index=True)
    return dict(zip(numbers.tolist(), np.split(order, starts)[1:], strict=True))
