"""Fitting the bundled model to one camera and detector, without labels.

It learns from the recording's hindsight (hindsight.py) and from a person's marks (marks.py). Both
read the recording's pixels, if it has any.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools
from ctx_verifier.decision.combiner import Correction
from ctx_verifier.errors import InputError
from ctx_verifier.evidence.history import History
from ctx_verifier.evidence.looks import Looker
from ctx_verifier.evidence.view import LOOKS, PAST, View
from ctx_verifier.formats.marks import Mark
from ctx_verifier.frames import canonical_class
from ctx_verifier.model import Model
from ctx_verifier.recordings import Recording
from ctx_verifier.screening import Screen, image_fault, scale_for_fitting
from ctx_verifier.training import hindsight
from ctx_verifier.training.data import common_camera
from ctx_verifier.training.marks import MarkedTrack, held_out_figures, learn
from ctx_verifier.training.new_classes import with_classes
from ctx_verifier.workers import Workers

_MIN_BOXES = 30  # Of a class that the base model lacks, for it to be added.
_MAX_NEW_CLASSES = 100  # The commonest. Free text can give every box a class of its own.


class _Seen(NamedTuple):
    """A frame with boxes to judge: its view, and which of its boxes those are."""

    view: View
    judged: Bools


def adapt(
    recordings: Sequence[Recording],
    *,
    marks: Sequence[Mark] = (),
    base: Model | None = None,
    score_scale: str | None = None,
    jobs: int = -1,
    progress: bool = False,
) -> Model:
    """A model for these recordings' camera and detector. Without marks it prunes as `base` does.

    marks: from `read_marks`. What they change is in the model's `info["validation"]["marks"]`.
    base: a model for any camera and detector; the bundled one when None.
    """
    base = base or Model.bundled()
    if not isinstance(base.method.combiner, Correction) or base.method.modes[0] & ~LOOKS != PAST:
        raise InputError("only a `context` model with history and no placement can be adapted")
    frames = [frame for recording in recordings for frame in recording.frames]
    scale, workers = scale_for_fitting(frames, score_scale), Workers(jobs, progress)
    wide = replace(with_classes(base, _new_classes(recordings, base)), score_scale=scale)
    drives = workers.map("looking", _see, [(recording, wide) for recording in recordings])
    views = [[each.view for each in drive.values()] for drive in drives]
    tracks = _marked_tracks(marks, drives)
    with_past = sum(view.past is not None for drive in views for view in drive)
    if with_past < hindsight.MIN_FRAMES and not tracks:
        raise InputError(
            f"adapting needs marks, or at least {hindsight.MIN_FRAMES} frames of video with boxes "
            f"and with stamps that advance, less than a second apart; there are {with_past}"
        )

    model = replace(wide, camera=common_camera(frames))
    if with_past >= hindsight.MIN_FRAMES:
        model = hindsight.learn(model, views, workers)
    figures = []
    if tracks:
        every = [view for drive in views for view in drive]
        figures = held_out_figures(wide, model, every, tracks, len(base.classes))
        model = learn(model, every, tracks, len(base.classes))
    names = [recording.name for recording in recordings]
    validation = {"folds": "none: adapted without labels", "figures": [], "marks": figures}
    info = {"adapted_to": names, "validation": validation, "warnings": []}
    return replace(model, info=base.info | info)


def _new_classes(recordings: Sequence[Recording], base: Model) -> list[str]:
    found = (f.detections.classes for recording in recordings for f in recording.frames)
    counts = Counter(canonical_class(name) for names in found for name in names)
    # A number is no class yet: it means one thing in COCO, and another in VOC.
    return sorted(
        name
        for name, count in counts.most_common(_MAX_NEW_CLASSES)
        if count >= _MIN_BOXES and name not in base.classes and any(map(str.isalpha, name))
    )


def _see(recording: Recording, model: Model) -> dict[int, _Seen]:
    """The frames that hold something to judge, with their past and their looks, by index."""
    screen, history, looker = Screen(model.classes, model.score_scale), History(), None
    if appearance := model.appearance:
        detected = {canonical_class(n) for f in recording.frames for n in f.detections.classes}
        taught = {name for kind in appearance.network.kinds for name in kind}
        # The network cannot be checked on a class whose look is still to be learned.
        checked = detected.intersection(model.classes) <= taught
        looker = Looker(appearance, model.method.calibration if checked else None)
    seen = {}
    for index, frame in enumerate(recording.frames_with_images() if looker else recording.frames):
        view, judged, *_ = screen(frame)
        if view is not None:
            # On a copy, so that the measures that a view caches are not kept.
            copy = replace(view)
            view.past = copy.past = history.update(copy)
            if looker:
                view.looks = looker.update(copy, None if image_fault(frame) else frame.image)
            seen[index] = _Seen(view, judged)
    return seen


def _marked_tracks(marks: Sequence[Mark], drives: Sequence[dict[int, _Seen]]) -> list[MarkedTrack]:
    tracks = []
    for mark in marks:
        boxes = [
            (seen.view, int(np.count_nonzero(seen.judged[:row])))
            for frame, row in mark.boxes
            if (seen := drives[mark.recording].get(frame)) and seen.judged[row]
        ]
        if boxes and mark.mark != "unsure":
            tracks.append(MarkedTrack(boxes, mark.mark == "real"))
    return tracks
