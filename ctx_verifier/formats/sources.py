"""Open detections in any format as recordings."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.label_check import check_pairing, mark_unlabelled
from ctx_verifier.formats.bag import BagOptions, bags_in
from ctx_verifier.formats.coco import CocoResults
from ctx_verifier.formats.identify import common_format, format_of
from ctx_verifier.formats.identify import is_coco as is_coco
from ctx_verifier.formats.kitti.files import is_tracking, label_files, text_files
from ctx_verifier.formats.kitti.readers import KittiObject, KittiTracking, tracking_labels
from ctx_verifier.formats.mot import folders as mot_folders
from ctx_verifier.formats.mot.files import read_rows as read_mot_rows
from ctx_verifier.formats.mot.readers import MotSequences
from ctx_verifier.formats.numbered import with_labels
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.yolo.readers import YoloFiles
from ctx_verifier.images.folder import ImageFolder
from ctx_verifier.recordings import Labels, Recording

DetectionFiles = KittiTracking | KittiObject | CocoResults | MotSequences | YoloFiles
BAG_HAS_IMAGES = "a bag brings its own images; only with labels can a folder stand in for them"


def read_recordings(
    detections: str | os.PathLike[str],
    labels: str | os.PathLike[str] | None = None,
    options: ReadOptions | None = None,
) -> list[Recording]:
    """Read KITTI, MOT or YOLO text files or their folders, COCO results, or bags.

    Raises InputError for malformed input, and for labels that belong to other detections.
    """
    options = options or ReadOptions()
    source, truth = Path(detections), None if labels is None else Path(labels)
    if bags := bags_in(source):
        picked = {name: bags[name] for name in options.pick(bags, source)}
        recordings = _read_bags(picked, truth, options)
    else:
        recordings = open_files(source, truth, options).recordings
    if truth is not None:
        check_pairing(recordings, source, truth)
    return recordings


def open_files(detections: Path, labels: Path | None, options: ReadOptions) -> DetectionFiles:
    """Read detections that are not a bag, in a form that can also write them again."""
    paths = [detections] if labels is None else [detections, labels]
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    if bags := bags_in(detections):
        raise InputError(f"{detections}: holds bags; name one, such as {min(bags.values())}")
    match common_format(detections, labels):
        case "COCO":
            return CocoResults(detections, labels, options)
        case "MOT":
            return MotSequences(detections, labels, options)
        case "YOLO":
            return YoloFiles(detections, labels, options)
    tracking = is_tracking(file for path in paths for file in text_files(path).values())
    return (KittiTracking if tracking else KittiObject)(detections, labels, options)


def default_protocol(labels: Path) -> str:
    """The scoring rules that go with a format. COCO's and YOLO's labels are of any scene."""
    return "voc" if format_of(labels) in ("COCO", "YOLO") else "driving"


def _bag_labels(bags: dict[str, Path], labels: Path) -> dict[str, dict[int, Labels]]:
    """Each bag's labels, by its frames' numbers from 0."""
    found = format_of(labels)
    if found in ("COCO", "YOLO"):
        raise InputError(f"{labels}: holds {found} labels; a bag takes KITTI tracking or MOT ones")
    if found != "MOT":
        return {name: tracking_labels(file) for name, file in label_files(bags, labels).items()}
    return {
        name: {n - 1: each for n, each in read_mot_rows(file, scored=False).labels({}).items()}
        for name, file in mot_folders.label_files(bags, labels).items()
    }


def _read_bags(bags: dict[str, Path], labels: Path | None, options: ReadOptions) -> list[Recording]:
    # Imported here, as rosbags is slow to load and missing from apt.
    from ctx_verifier.formats.bag.read import read_bag

    paired = {} if labels is None else _bag_labels(bags, labels)
    wanted, recordings = options.bag or BagOptions(), []
    if options.images:
        if not paired:
            raise InputError(f"{options.images}: {BAG_HAS_IMAGES}")
        wanted = replace(wanted, use_images=False)
    for name, path in bags.items():
        # A link in a folder of bags gives its own name to its bag.
        found = read_bag(path, wanted, numbered=bool(paired), name=name)
        recordings += [with_labels(found[0], paired[name], options)] if paired else found
    if options.images:
        recordings = ImageFolder(options.images).attach_to_sequences(recordings)
    return mark_unlabelled(recordings)
