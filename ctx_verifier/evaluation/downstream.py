"""What a stack that thresholds the score gets: from the raw boxes, and from the published ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, sigmoid
from ctx_verifier.evaluation.matching import covers, in_dont_care
from ctx_verifier.frames import Detections, Verdict, canonical_class
from ctx_verifier.recordings import Labels, Recording

THRESHOLDS = (0.3, 0.5, 0.7, 0.85)  # Where stacks commonly cut the score, as a probability.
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


class _Object(NamedTuple):
    """One label in one frame. track: its id, or -1."""

    drive: int
    frame: int
    row: int
    track: int


class _Box(NamedTuple):
    """One box, with its scores as probabilities. A pruned box is published at minus infinity."""

    raw_score: float
    published_score: float
    covered: list[_Object]
    on_nothing: bool


def as_probabilities(scores: Floats, score_scale: str) -> Floats:
    """Scores from 0 to 1, which is where the thresholds apply."""
    if score_scale == "probability":
        return scores
    return scores / 100 if score_scale == "percent" else sigmoid(scores)


def downstream_figures(
    recordings: Sequence[Recording], verdicts: Sequence[Sequence[Verdict]], score_scale: str
) -> dict[str, list[ThresholdFigures]]:
    """The figures at each of THRESHOLDS for each class that has boxes, by canonical name."""
    boxes: dict[str, list[_Box]] = defaultdict(list)
    for drive, (recording, answers) in enumerate(zip(recordings, verdicts, strict=True)):
        for frame, labels in recording.labelled.items():
            verdict = answers[frame]
            hits = Hits.of(verdict.input, labels)
            raw = as_probabilities(verdict.input.scores, score_scale)
            published = np.where(
                verdict.keep, as_probabilities(verdict.scores, score_scale), -np.inf
            )
            objects = [_Object(drive, frame, *label) for label in enumerate(labels.tracks.tolist())]
            for row, name in enumerate(verdict.input.classes):
                covered = list(compress(objects, hits.covers[row]))
                box = _Box(raw[row], published[row], covered, bool(hits.on_nothing[row]))
                boxes[canonical_class(name)].append(box)
    return {
        name: [_figures_at(threshold, boxes[name]) for threshold in THRESHOLDS]
        for name in sorted(boxes)
    }


def _figures_at(threshold: float, boxes: list[_Box]) -> ThresholdFigures:
    raw = [box for box in boxes if box.raw_score >= threshold]
    published = [box for box in boxes if box.published_score >= threshold]
    raw_objects = {each for box in raw for each in box.covered}
    objects = {each for box in published for each in box.covered}
    raw_first, first = _first_frames(raw_objects), _first_frames(objects)
    on_time = sum(first.get(track, np.inf) <= frame + 1 for track, frame in raw_first.items())
    return ThresholdFigures(
        threshold=threshold,
        raw_objects=len(raw_objects),
        objects=len(objects),
        objects_percent=100 * len(objects) / len(raw_objects) if raw_objects else None,
        objects_lost=len(raw_objects - objects),
        raw_boxes_on_nothing=sum(box.on_nothing for box in raw),
        boxes_on_nothing=sum(box.on_nothing for box in published),
        tracks=len(raw_first),
        tracks_on_time=on_time,
        tracks_on_time_percent=100 * (on_time / len(raw_first)) if raw_first else None,
    )


def _first_frames(objects: set[_Object]) -> dict[tuple[int, int], int]:
    """The first frame of each track among the objects, by drive and track id."""
    first: dict[tuple[int, int], int] = {}
    for drive, frame, _, track in objects:
        if track >= 0:
            first[drive, track] = min(frame, first.get((drive, track), frame))
    return first
