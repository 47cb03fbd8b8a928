"""KITTI files as recordings. Tracking has a file for each sequence, object one for each image."""

from __future__ import annotations

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ctx_verifier.arrays import Ints
from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.label_check import are_key_frames, mark_unlabelled
from ctx_verifier.formats.kitti.files import Rows, label_files, read_rows, text_files
from ctx_verifier.formats.numbered import rows_by_frame, with_labels
from ctx_verifier.formats.read_options import ReadOptions, unpadded
from ctx_verifier.formats.text import natural_order, read_text
from ctx_verifier.frames import Frame, Verdict
from ctx_verifier.images.folder import ImageFolder, attach_images
from ctx_verifier.recordings import Labels, Recording


class KittiTracking:
    """A file or a folder of sequences. A recording lists the frames that have a box or a label."""

    def __init__(self, detections: Path, labels: Path | None, options: ReadOptions) -> None:
        found = text_files(detections)
        files = {name: found[name] for name in options.pick(found, detections)}
        self._rows = [read_rows(file, tracking=True, scored=True) for file in files.values()]
        self._by_frame = [rows_by_frame(rows.columns["frame"]) for rows in self._rows]
        self.recordings = []
        for rows, by_frame in zip(self._rows, self._by_frame, strict=True):
            camera = options.kitti_camera(rows.boxes, rows.path)
            frames = [
                Frame(rows.detections(indices), camera, number / options.frame_rate)
                for number, indices in by_frame.items()
            ]
            names = [str(number) for number in by_frame]
            self.recordings.append(Recording(rows.path.stem, frames, frame_names=names))
        if labels is not None:
            paired = label_files(files, labels)
            self.recordings = mark_unlabelled(
                [
                    with_labels(each, tracking_labels(paired[each.name]), options)
                    for each in self.recordings
                ]
            )
        if options.images:
            self.recordings = ImageFolder(options.images).attach_to_sequences(
                self.recordings, one_camera=not options.camera
            )

    def rewritten(self, verdicts: Sequence[Sequence[Verdict]]) -> dict[Path, str]:
        """The new text of each file, given the verdicts on each unlabelled recording's frames."""
        return {
            rows.path: rows.rewritten(zip(by_frame.values(), answers, strict=True))
            for rows, by_frame, answers in zip(self._rows, self._by_frame, verdicts, strict=True)
        }


def tracking_labels(path: Path) -> dict[int, Labels]:
    """The labels of a tracking file, by frame."""
    return read_rows(path, tracking=True, scored=False).labels_by_frame()


class KittiObject:
    """A folder of stills: one recording for each drive, or one in all if the drives are unknown."""

    def __init__(self, detections: Path, labels: Path | None, options: ReadOptions) -> None:
        files = text_files(detections)
        table = options.drives
        if table is None and (labels is not None or options.sequences is not None):
            table = _find_drives_table(detections, labels)
        drives = _by_drive(files, table) if table else {detections.resolve().stem: list(files)}
        drives = {name: drives[name] for name in options.pick(drives, table or detections)}
        files = {image: files[image] for images in drives.values() for image in images}

        self._rows = {
            image: read_rows(file, tracking=False, scored=True) for image, file in files.items()
        }
        boxes = np.concatenate([rows.boxes for rows in self._rows.values()])
        camera = options.kitti_camera(boxes, detections)
        frames = {
            image: Frame(rows.detections(_all_rows(rows)), camera)
            for image, rows in self._rows.items()
        }
        truth = None if labels is None else _labels_by_image(files, frames, labels)
        recordings = []
        for name, images in drives.items():
            drive_labels = None if truth is None else [truth.get(image) for image in images]
            recording = Recording(name, [frames[image] for image in images], drive_labels, images)
            if truth is None or recording.labelled:
                recordings.append(recording)
        self.recordings = mark_unlabelled(recordings)
        if options.images:
            folder = ImageFolder(options.images)
            paths = [folder.of_stills(each.frame_names or ()) for each in self.recordings]
            self.recordings = attach_images(
                folder.root, self.recordings, paths, one_camera=not options.camera
            )

    def rewritten(self, verdicts: Sequence[Sequence[Verdict]]) -> dict[Path, str]:
        """The new text of each file, given the verdicts on each recording's frames."""
        answers = (verdict for drive in verdicts for verdict in drive)
        return {
            rows.path: rows.rewritten([(_all_rows(rows), verdict)])
            for rows, verdict in zip(self._rows.values(), answers, strict=True)
        }


def _all_rows(rows: Rows) -> Ints:
    return np.arange(len(rows.classes))


def _labels_by_image(
    files: dict[str, Path], frames: dict[str, Frame], labels: Path
) -> dict[str, Labels]:
    """The labels of each labelled image: all of them, or every n-th if only those were labelled."""
    images, found = sorted(files, key=natural_order), text_files(labels)
    # Key frames may have been picked in the order of the names, or in that of the drives.
    if any(are_key_frames([image in found for image in order]) for order in (images, files)):
        return {image: _read_labels(found[image]) for image in images if image in found}
    paired = label_files(files, labels)
    truth = [_read_labels(paired[image]) for image in images]
    [whole] = mark_unlabelled([Recording("", [frames[image] for image in images], truth, images)])
    return {images[index]: each for index, each in whole.labelled.items()}


def _read_labels(path: Path) -> Labels:
    rows = read_rows(path, tracking=False, scored=False)
    return rows.labels(_all_rows(rows))


def _find_drives_table(detections: Path, labels: Path | None) -> Path | None:
    folders = [*([labels.resolve().parent] if labels else []), *detections.resolve().parents[:2]]
    return next((path for folder in folders if (path := folder / "drives.csv").is_file()), None)


def _by_drive(files: dict[str, Path], table: Path) -> dict[str, list[str]]:
    """Each drive's images, in the order of the `frame` column if there is one."""
    reader = csv.DictReader(read_text(table).splitlines(), restval="")
    drive_of, frame_of = {}, {}
    try:
        reader.fieldnames = [name.strip().casefold() for name in reader.fieldnames or ()]
        for row in reader:
            image, drive = row["image"].strip(), row["drive"].strip()
            if image or drive:
                key = unpadded(image)  # Spreadsheets drop the zeros of 000123.
                drive_of[key], frame_of[key] = drive, float(row.get("frame", 0))
    except (KeyError, ValueError, csv.Error):
        raise InputError(
            f"{table}:{reader.line_num}: expected the comma-separated columns image, drive "
            "and, optionally, a frame number, under a header with those names"
        ) from None
    drives = defaultdict(list)
    for image, file in files.items():
        if not drive_of.get(unpadded(image)):
            raise InputError(f"{table}: gives no drive for the image of {file}")
        drives[drive_of[unpadded(image)]].append(image)
    return {
        drive: sorted(drives[drive], key=lambda image: frame_of[unpadded(image)])
        for drive in sorted(drives)
    }
