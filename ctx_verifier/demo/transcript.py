"""The boxes that went into the node and came out of it, as counts, files and verdicts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TextIO

import numpy as np

from ctx_verifier.errors import InputError
from ctx_verifier.frames import Detections
from ctx_verifier.messages import cdr
from ctx_verifier.recordings import Recording
from ctx_verifier.verdict import Verdict

_NO_POSE, _NO_3D_BOX = -10.0, "-1 -1 -1 -1000 -1000 -1000 -10"
_NOTHING = Detections([], [], [])


class Transcript:
    """Writes the input and the kept boxes in KITTI's tracking format, from frame number `first`.

    labelled: the recording that is being played, if `verdicts` will be asked for.
    """

    def __init__(self, sent: TextIO, kept: TextIO, first: int, labelled: Recording | None) -> None:
        self.boxes = self.kept = self.rejected = 0
        self._files, self._number, self._labelled = (sent, kept), first, labelled
        self._answers: list[Verdict] = []

    def add(self, *messages: bytes) -> None:
        """Take one frame's input, kept and rejected messages."""
        sent, kept, rejected = map(_boxes_in, messages)
        self.boxes += len(sent)
        self.kept += len(kept)
        self.rejected += len(rejected)
        for file, found in zip(self._files, (sent, kept), strict=True):
            file.writelines(_rows(self._number, found))
        self._number += 1
        if self._labelled and len(sent):
            self._answers.append(_verdict(sent, kept, rejected))

    def verdicts(self) -> list[Verdict]:
        """The node's verdict on each frame of the labelled recording, with its class names."""
        answers = iter(self._answers)
        verdicts = []
        for frame in self._labelled.frames if self._labelled else ():
            found = frame.detections
            answer = next(answers, None) if len(found) else _verdict(_NOTHING, _NOTHING, _NOTHING)
            if answer is None or len(answer.input) != len(found):
                raise InputError("the frames that were played are not those that the labels count")
            verdicts.append(replace(answer, input=found))
        return verdicts


def _boxes_in(data: bytes) -> Detections:
    """The detections that a file can hold: those with a score and a box."""
    try:
        message = cdr.decode(data)
    except InputError:  # the node passes such a message on, and warns of it
        return _NOTHING
    names = ["_".join(name.decode(errors="replace").split()) or "_" for name in message.class_ids]
    found = Detections(message.boxes, message.scores, names, message.poses())
    return found.select(np.isfinite(found.scores) & np.isfinite(found.boxes).all(axis=1))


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
