"""Fitting the bundled model to one camera and detector, without labels.

It learns from the recording's hindsight (hindsight.py) and from a person's marks (marks.py). Both
read the recording's pixels, if it has any.
"""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools
from ctx_verifier.decision.combiner import Correction
from ctx_verifier.errors import InputError
from ctx_verifier.evidence.looks import Looker
from ctx_verifier.evidence.view import LOOKS, PAST, View
from ctx_verifier.formats.marks import Mark
from ctx_verifier.frames import Detections, Frame, canonical_class
from ctx_verifier.model import Model
from ctx_verifier.recordings import Recording
from ctx_verifier.regions import Region, RegionsLike, ignored_rows, regions_of
from ctx_verifier.screening import Screen, scale_for_fitting
from ctx_verifier.training import hindsight
from ctx_verifier.training.data import common_camera, views_of
from ctx_verifier.training.marks import MarkedTrack, held_out_figures, is_fixed_ghost, learn
from ctx_verifier.training.new_classes import with_classes
from ctx_verifier.workers import Workers

_MIN_BOXES = 30  # Of a class that the base model lacks, for it to be added.
_MAX_NEW_CLASSES = 100  # The commonest. Free text can give every box a class of its own.

_log = logging.getLogger(__name__)


class _Judged(NamedTuple):
    """A frame with boxes to judge: its view, and which of its boxes those are."""

    view: View
    mask: Bools


def adapt(
    recordings: Sequence[Recording],
    *,
    marks: Sequence[Mark] = (),
    base: Model | None = None,
    score_scale: str | None = None,
    ignore_regions: RegionsLike = (),
    jobs: int = -1,
    progress: bool = False,
) -> Model:
    """A model for these recordings' camera and detector. Without marks it prunes as `base` does.

    marks: from `read_marks`. What they change is in the model's `info["validation"]["marks"]`.
    base: a model for any camera and detector; the bundled one when None.
    ignore_regions: boxes in these are not learned from. The model does not keep them.
    """
    base = base or Model.bundled()
    if regions := regions_of(ignore_regions):
        recordings = [
            replace(each, frames=[_unnamed_in(regions, frame) for frame in each.frames])
            for each in recordings
        ]
    if not isinstance(base.method.combiner, Correction) or base.method.modes[0] & ~LOOKS != PAST:
        raise InputError("only a `context` model with history and no placement can be adapted")
    frames = [frame for recording in recordings for frame in recording.frames]
    scale, workers = scale_for_fitting(frames, score_scale), Workers(jobs, progress)
    wide = replace(with_classes(base, _new_classes(recordings, base)), score_scale=scale)
    drives = workers.map("looking", _views, [(recording, wide) for recording in recordings])
    views = [[each.view for each in drive.values()] for drive in drives]
    tracks = _marked_tracks(marks, drives)
    if not any(drives):
        raise InputError(
            f"no box is of a class that can be judged: {', '.join(wide.classes)}, or any other "
            f"with a name and {_MIN_BOXES} boxes; numeric class ids need their names"
        )
    if unused := sum(mark.mark != "unsure" for mark in marks) - len(tracks):
        _log.warning("%d marks are not used: their boxes cannot be judged, or are too rare", unused)
    with_past = sum(view.past is not None for drive in views for view in drive)
    if with_past < hindsight.MIN_FRAMES and not tracks:
        raise InputError(
            f"adapting needs marks of real or ghost, or at least {hindsight.MIN_FRAMES} frames of "
            "video with boxes and with stamps that advance, less than a second apart; "
            f"there are {with_past}"
        )

    model = replace(wide, camera=common_camera(frames))
    if with_past >= hindsight.MIN_FRAMES:
        model = hindsight.learn(model, views, workers)
    figures = []
    if tracks:
        every = [view for drive in views for view in drive]
        figures = held_out_figures(wide, model, every, tracks, len(base.classes))
        before, model = model.budget, learn(model, every, tracks, len(base.classes))
        moved = (before.depths != model.budget.depths).any(axis=(0, 2))
        for row in figures:
            label = model.classes.index(row["class"])
            fixed = [
                each
                for each in tracks
                if each.label == label and is_fixed_ghost(each, model, every)
            ]
            row["cut_set"] = bool(moved[label])
            row["fixed_places"] = [each.place.round().astype(int).tolist() for each in fixed]
    names = [recording.name for recording in recordings]
    validation = {"folds": "none: adapted without labels", "figures": [], "marks": figures}
    info = {"adapted_to": names, "validation": validation, "warnings": []}
    return replace(model, info=base.info | info)


def _unnamed_in(regions: Sequence[Region], frame: Frame) -> Frame:
    """Without a class, the boxes in regions cannot be judged, but keep the rows that marks name."""
    found, inside = frame.detections, ignored_rows(regions, frame)
    classes = ["" if row in inside else name for row, name in enumerate(found.classes)]
    return replace(frame, detections=Detections(found.boxes, found.scores, classes, found.poses))


def _new_classes(recordings: Sequence[Recording], base: Model) -> list[str]:
    found = (f.detections.classes for recording in recordings for f in recording.frames)
    counts = Counter(canonical_class(name) for names in found for name in names)
    # A number is no class yet: it means one thing in COCO, and another in VOC.
    return sorted(
        name
        for name, count in counts.most_common(_MAX_NEW_CLASSES)
        if count >= _MIN_BOXES and name not in base.classes and any(map(str.isalpha, name))
    )


def _views(recording: Recording, model: Model) -> dict[int, _Judged]:
    """The frames that hold something to judge, with their past and their looks, by index."""
    appearance, calibration = model.appearance, model.method.calibration
    looker = Looker(appearance, calibration, every_class=True) if appearance else None
    views = views_of(recording, Screen(model.classes, model.score_scale), looker)
    return {index: _Judged(view, judged) for index, view, judged in views}


def _marked_tracks(
    marks: Sequence[Mark], drives: Sequence[dict[int, _Judged]]
) -> list[MarkedTrack]:
    tracks = []
    for mark in marks:
        boxes = [
            (seen.view, int(np.count_nonzero(seen.mask[:row])))
            for frame, row in mark.boxes
            if (seen := drives[mark.recording].get(frame)) and seen.mask[row]
        ]
        if boxes and mark.mark != "unsure":
            tracks.append(MarkedTrack(boxes, mark.mark == "real"))
    return tracks
