"""Whether labels belong to the detections that they were given with."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from ctx_verifier.errors import InputError
from ctx_verifier.frames import Frame, canonical_class
from ctx_verifier.geometry import ious
from ctx_verifier.recordings import Labels, Recording

_NEAR_IOU = 0.3

_log = logging.getLogger(__name__)


def check_pairing(recordings: Sequence[Recording], detections: Path, labels: Path) -> None:
    """Raise InputError if there are boxes, but none lies on a labelled object of its class."""
    pairs = [
        pair
        for recording in recordings
        for pair in zip(recording.frames, recording.labels or (), strict=True)
    ]
    detected = _classes(name for frame, _ in pairs for name in frame.detections.classes)
    labelled = _classes(name for _, truth in pairs for name in truth.classes)
    if not detected:
        return
    hint = ""
    if "pedestrian" in detected - labelled and "person_sitting" in labelled:
        hint = "; in KITTI labels `Person` is a sitting person, so write `Pedestrian`"
    mismatch = f"{labels}: the labels match no detection in {detections}"
    if not detected & labelled:
        raise InputError(
            f"{mismatch}: they name {_listed(labelled)}, "
            f"and the detections {_listed(detected)}{hint}"
        )
    if not any(_agree(*pair) for pair in pairs):
        raise InputError(
            f"{mismatch}: no box overlaps an object of its class; "
            "are they of the same frames, at the same image size?"
        )
    if missing := detected - labelled:
        _log.warning("%s: no object is labelled as %s%s", labels, _listed(missing), hint)


def _agree(frame: Frame, labels: Labels) -> bool:
    found = frame.detections
    return any(
        canonical_class(name) == canonical_class(found.classes[row])
        for column, name in enumerate(labels.classes)
        for row in (ious(found.boxes, labels.boxes[[column]]) >= _NEAR_IOU).nonzero()[0]
    )


def _classes(names: Iterable[str]) -> set[str]:
    return {canonical_class(name) for name in set(names)}


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)[:10]) + (", ..." if len(names) > 10 else "") or "nothing"
