"""Labelled frames in the form that fitting takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ctx_verifier.arrays import Bools, Ints
from ctx_verifier.context.history import History
from ctx_verifier.context.view import View
from ctx_verifier.evaluation.matching import covers, match
from ctx_verifier.recordings import Labels, Recording
from ctx_verifier.screening import Screen


@dataclass(frozen=True, eq=False)
class Example:
    """One frame with at least one box that can be judged.

    drive: the index of its recording. Examples come drive by drive, in time order.
    outcomes: (n,) TRUE, FALSE or IGNORED, for the detector's own ranking.
    covers: (n, m) whether each box covers each labelled object.
    """

    drive: int
    view: View
    labels: Labels
    outcomes: Ints
    covers: Bools


def examples_of(
    recording: Recording, drive: int, classes: Sequence[str], score_scale: str, protocol: str
) -> list[Example]:
    """The labelled frames that hold something to judge, with the history of all frames."""
    screen, history = Screen(classes, score_scale), History()
    examples = []
    for frame, labels in zip(recording.frames, recording.labels or (), strict=True):
        view, judged, _ = screen(frame)
        if view is None:
            continue
        # On a copy, so that the measures that a view caches are not sent to every worker.
        view.past = history.update(replace(view))
        if labels is not None:
            outcomes, _ = match(frame.detections, labels, protocol)
            covered = covers(frame.detections, labels)
            examples.append(Example(drive, view, labels, outcomes[judged], covered[judged]))
    return examples
