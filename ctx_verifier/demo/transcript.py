"""The node's messages for each frame: read back as a verdict, and written to files."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TextIO

import numpy as np
from rclpy.serialization import deserialize_message

from ctx_verifier.arrays import Bools
from ctx_verifier.demo.drives import DETECTIONS, TYPES
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Detections, Verdict
from ctx_verifier.messages import cdr
from ctx_verifier.messages.answers import REASON_PREFIX
from ctx_verifier.messages.codec import Message
from ctx_verifier.messages.stream import DetectionStream

# What KITTI files hold in place of an unknown angle and 3D box.
_NO_POSE, _NO_3D_BOX = -10.0, "-1 -1 -1 -1000 -1000 -1000 -10"
_NOTHING = Detections([], [], [])


class Transcript:
    """Writes the input and the kept boxes in KITTI's tracking format, from frame number `first`."""

    def __init__(self, sent: TextIO, kept: TextIO, first: int) -> None:
        self._files, self._number = (sent, kept), first

    def add(self, sent: bytes, kept: bytes) -> None:
        """Take one frame's messages."""
        for file, data in zip(self._files, (sent, kept), strict=True):
            file.writelines(_rows(self._number, _boxes_in(data)))
        self._number += 1


def read_verdict(stream: DetectionStream, sent: bytes, kept: bytes, rejected: bytes) -> Verdict:
    """What the node made of a frame, with boxes in image pixels and classes by name."""
    verdict = _verdict(*map(_boxes_in, (sent, kept, rejected)))
    if not len(verdict.input):
        return verdict
    message = cdr.decode(sent)
    (reading,) = stream.read(message)
    verdict = replace(verdict, input=reading.frame.detections.select(_whole(message)))
    if verdict.rejected.any():
        boxes = deserialize_message(rejected, TYPES[DETECTIONS]).detections
        notes = (box.results[-1].hypothesis.class_id for box in boxes)
        verdict.reasons = {
            row: note.removeprefix(REASON_PREFIX)
            for row, note in zip(np.flatnonzero(verdict.rejected).tolist(), notes, strict=True)
            if note.startswith(REASON_PREFIX)
        }
    return verdict


def _whole(message: Message) -> Bools:
    return np.asarray(np.isfinite(message.scores) & np.isfinite(message.boxes).all(axis=1))


def _boxes_in(data: bytes) -> Detections:
    """The detections that a file can hold: those with a score and a box."""
    try:
        message = cdr.decode(data)
    except InputError:  # the node passes such a message on, and warns of it
        return _NOTHING
    names = ["_".join(name.decode(errors="replace").split()) or "_" for name in message.class_ids]
    found = Detections(message.boxes, message.scores, names, message.poses())
    return found.select(_whole(message))


def _rows(number: int, found: Detections) -> Iterator[str]:
    poses = np.full(len(found), np.nan) if found.poses is None else found.poses
    for name, pose, box, score in zip(
        found.classes, np.nan_to_num(poses, nan=_NO_POSE), found.boxes, found.scores, strict=True
    ):
        corners = " ".join(f"{corner:.2f}" for corner in box)
        yield f"{number} -1 {name} -1 -1 {pose:g} {corners} {_NO_3D_BOX} {float(score)!r}\n"


def _verdict(sent: Detections, kept: Detections, rejected: Detections) -> Verdict:
    """Both answers keep the input's order, so each input box is the next of one of them."""
    keep, scores = np.zeros(len(sent), dtype=bool), np.empty(len(sent))
    taken = 0
    for row, (box, name) in enumerate(zip(sent.boxes, sent.classes, strict=True)):
        keep[row] = (
            taken < len(kept) and name == kept.classes[taken] and (box == kept.boxes[taken]).all()
        )
        taken += int(keep[row])
    if taken != len(kept) or len(kept) + len(rejected) != len(sent):
        raise InputError("the verifier's kept and rejected boxes are not those that it was sent")
    scores[keep], scores[~keep] = kept.scores, rejected.scores
    unknown = np.full(len(sent), np.nan)  # Messages carry no probability.
    return Verdict(sent, scores, unknown, scores != sent.scores, ~keep, keep)
