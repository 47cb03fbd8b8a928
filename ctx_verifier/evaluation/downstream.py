"""What a stack that thresholds the score gets: from the raw boxes, and from the published ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.evaluation.matching import covers, in_dont_care
from ctx_verifier.frames import Detections, canonical_class
from ctx_verifier.recordings import Labels, Recording
from ctx_verifier.verdict import Verdict

THRESHOLDS = (0.3, 0.5, 0.7, 0.85)
MIN_OBJECTS_PERCENT = 99  # Of the raw boxes' objects. A class that is given fewer is named.


class Hits(NamedTuple):
    """What one frame's boxes lie on, whether a detector or a tracker gave them.

    covers: (n, m) whether each box covers each labelled object, of any class or size.
    on_nothing: (n,) the boxes, small ones too, that cover none and are not in a DontCare region.
    """

    covers: Bools
    on_nothing: Bools

    @classmethod
    def of(cls, detections: Detections, labels: Labels) -> Hits:
        """Compare every box with every label."""
        covered = covers(detections, labels)
        return cls(covered, ~covered.any(axis=1) & ~in_dont_care(detections, labels))


@dataclass(frozen=True)
class ThresholdFigures:
    """One class's boxes that score `threshold` or more. An object counts once for each frame.

    raw_objects, objects: the objects that the raw and the published boxes cover.
    objects_percent: the second as a share of the first; None when the raw boxes cover none.
    objects_lost: those that only the raw boxes cover.
    raw_boxes_on_nothing, boxes_on_nothing: see Hits.
    tracks: the labelled tracks that a raw box ever covers; 0 when the labels have no track ids.
    tracks_on_time: those that a published box covers at most one frame later than the first.
    """

    threshold: float
    raw_objects: int
    objects: int
    objects_percent: float | None
    objects_lost: int
    raw_boxes_on_nothing: int
    boxes_on_nothing: int
    tracks: int
    tracks_on_time: int
    tracks_on_time_percent: float | None

    @property
    def falls_short(self) -> bool:
        """Whether too few objects are published."""
        return 100 * self.objects < MIN_OBJECTS_PERCENT * self.raw_objects


def as_probabilities(scores: Floats, score_scale: str) -> Floats:
    """Scores from 0 to 1, which is where the thresholds apply."""
    if score_scale == "probability":
        return scores
    return scores / 100 if score_scale == "percent" else expit(scores)


def downstream_figures(
    recordings: Sequence[Recording], verdicts: Sequence[Sequence[Verdict]], score_scale: str
) -> dict[str, list[ThresholdFigures]]:
    """The figures at each of THRESHOLDS for each class that has boxes, by canonical name."""
    frames = [
        (drive, index, answers[index], labels)
        for drive, (recording, answers) in enumerate(zip(recordings, verdicts, strict=True))
        for index, labels in recording.labelled.items()
        if len(answers[index].input)
    ]
    if not frames:
        return {}
    drives, indices, answers, truths = zip(*frames, strict=True)
    names = np.array([canonical_class(name) for each in answers for name in each.input.classes])
    raw = as_probabilities(np.concatenate([each.input.scores for each in answers]), score_scale)
    published = as_probabilities(np.concatenate([each.scores for each in answers]), score_scale)
    published[~np.concatenate([each.keep for each in answers])] = -np.inf
    on_nothing, boxes, objects = _pooled_hits([each.input for each in answers], truths)
    counts = [len(labels) for labels in truths]
    tracks = _number_tracks(
        np.repeat(drives, counts), np.concatenate([labels.tracks for labels in truths])
    )
    frame_of = np.repeat(indices, counts)

    def at(threshold: float, own: Bools) -> ThresholdFigures:
        before, after = own & (raw >= threshold), own & (published >= threshold)
        raw_covered, covered = np.unique(objects[before[boxes]]), np.unique(objects[after[boxes]])
        due, first = (_first_frames(each, tracks, frame_of) for each in (raw_covered, covered))
        on_time = first[due < np.inf] <= due[due < np.inf] + 1
        return ThresholdFigures(
            threshold=threshold,
            raw_objects=len(raw_covered),
            objects=len(covered),
            objects_percent=100 * len(covered) / len(raw_covered) if len(raw_covered) else None,
            objects_lost=len(np.setdiff1d(raw_covered, covered, assume_unique=True)),
            raw_boxes_on_nothing=int(np.count_nonzero(before & on_nothing)),
            boxes_on_nothing=int(np.count_nonzero(after & on_nothing)),
            tracks=len(on_time),
            tracks_on_time=int(np.count_nonzero(on_time)),
            tracks_on_time_percent=100 * float(on_time.mean()) if len(on_time) else None,
        )

    masks = ((name, names == name) for name in np.unique(names).tolist())
    return {name: [at(threshold, own) for threshold in THRESHOLDS] for name, own in masks}


def _pooled_hits(found: Sequence[Detections], truths: Sequence[Labels]) -> tuple[Bools, Ints, Ints]:
    """Over all frames' rows end to end: the boxes on nothing, and each covering (box, label)."""
    on_nothing, boxes, objects, box_count, label_count = [], [], [], 0, 0
    for detections, labels in zip(found, truths, strict=True):
        hits = Hits.of(detections, labels)
        rows, columns = hits.covers.nonzero()
        on_nothing.append(hits.on_nothing)
        boxes.append(box_count + rows)
        objects.append(label_count + columns)
        box_count, label_count = box_count + len(detections), label_count + len(labels)
    return np.concatenate(on_nothing), np.concatenate(boxes), np.concatenate(objects)


def _number_tracks(drives: Ints, ids: Ints) -> Ints:
    """Numbers from 0 that no two drives share, and -1 for a label without a track."""
    distinct, ranks = np.unique(ids, return_inverse=True)
    numbers = np.unique(drives * len(distinct) + ranks, return_inverse=True)[1]
    return np.where(ids < 0, -1, numbers)


def _first_frames(covered: Ints, tracks: Ints, frame_of: Ints) -> Floats:
    """For each track, the first frame in which it is among the covered labels, or infinity."""
    tracked = covered[tracks[covered] >= 0]
    first = np.full(tracks.max(initial=-1) + 1, np.inf)
    seen, starts = np.unique(tracks[tracked], return_index=True)
    first[seen] = frame_of[tracked[starts]]
    return first
