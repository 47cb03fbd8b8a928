"""Whether labels belong to the detections that they were given with."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.label_check import check_labels
from ctx_verifier.frames import Detections, canonical_class
from ctx_verifier.geometry import ious
from ctx_verifier.recordings import Labels, Recording

# Matching compares every box of an image with every label.
MAX_PAIRS = 5_000_000
_NEAR_IOU = 0.3
# With this many boxes and objects in one sequence, no match at all is not bad luck.
_PLENTY = 50

_log = logging.getLogger(__name__)


def check_pairing(recordings: Sequence[Recording], detections: Path, labels: Path) -> None:
    """Raise InputError if the labels are of other frames or classes, and warn of what they lack."""
    for recording in recordings:
        _check_size(recording, detections)
    boxes = [_count(frame.detections for frame in run.frames) for run in recordings]
    objects = [_count(run.labelled.values()) for run in recordings]
    detected, labelled = set().union(*boxes), set().union(*objects)
    if not detected:
        return
    try:
        check_labels(recordings)
    except InputError as error:
        raise InputError(f"{labels}: does not fit {detections}: {error}") from None
    hint = ""
    if "pedestrian" in detected - labelled and "person_sitting" in labelled:
        hint = "; in KITTI labels `Person` is a sitting person, so write `Pedestrian`"
    mismatch = f"{labels}: the labels match no detection in {detections}"
    if not detected & labelled:
        raise InputError(
            f"{mismatch}: they name {_listed(labelled)}, "
            f"and the detections {_listed(detected)}{hint}"
        )
    agreeing = [_agrees(recording) for recording in recordings]
    for recording, agrees, found, truth in zip(recordings, agreeing, boxes, objects, strict=True):
        if not agrees and ((found & truth).total() >= _PLENTY or not any(agreeing)):
            raise InputError(
                f"{mismatch}: no box overlaps an object of its class in {recording.name}; "
                "are they of the same frames, at the same image size?"
            )
    if missing := detected - labelled:
        _log.warning("%s: no object is labelled as %s%s", labels, _listed(missing), hint)
    frames = sum(len(recording.frames) for recording in recordings)
    if (count := sum(len(recording.labelled) for recording in recordings)) < frames:
        _log.warning(
            "%s: labels only %d of %d frames; the others are neither scored nor learned from",
            *(labels, count, frames),
        )
    for recording in recordings:
        _warn_if_labels_end_early(recording, labels)


def _check_size(recording: Recording, detections: Path) -> None:
    for name, frame, labels in zip(
        recording.frame_names or (), recording.frames, recording.labels or (), strict=True
    ):
        if labels and len(frame.detections) * len(labels) > MAX_PAIRS:
            raise InputError(
                f"{detections}: frame {name} of {recording.name} has {len(frame.detections):,} "
                f"boxes and {len(labels):,} labels; their product may be {MAX_PAIRS:,} at most"
            )


def _agrees(recording: Recording) -> bool:
    return any(
        canonical_class(frame.detections.classes[row]) == canonical_class(labels.classes[column])
        for frame, labels in zip(recording.frames, recording.labels or (), strict=True)
        if labels
        for row, column in zip(
            *(ious(frame.detections.boxes, labels.boxes) >= _NEAR_IOU).nonzero(), strict=True
        )
    )


def _warn_if_labels_end_early(recording: Recording, labels: Path) -> None:
    labelled = recording.labelled
    boxes = [len(recording.frames[index].detections) for index in labelled]
    end = max((n for n, truth in enumerate(labelled.values(), 1) if truth), default=0)
    if (late := sum(boxes[end:])) >= max(_PLENTY, sum(boxes) / 4):
        _log.warning(
            "%s: %d boxes of %s come after its last label, and so count as false",
            *(labels, late, recording.name),
        )


def _count(images: Iterable[Detections | Labels]) -> Counter[str]:
    return Counter(canonical_class(name) for image in images for name in image.classes)


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)[:10]) + (", ..." if len(names) > 10 else "") or "nothing"
