"""The training set: examples, their folds, and which boxes cover which objects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, starmap
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.decision.method import Method
from ctx_verifier.decision.pruning import Problem
from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.matching import IGNORED, TRUE, covers, match
from ctx_verifier.evidence.appearance import Appearance
from ctx_verifier.evidence.examples import Boxes, Example
from ctx_verifier.evidence.history import History
from ctx_verifier.evidence.looks import Looker
from ctx_verifier.evidence.view import View
from ctx_verifier.frames import Camera, Frame
from ctx_verifier.recordings import Recording
from ctx_verifier.screening import Screen, image_fault
from ctx_verifier.training.folds import Folds, make_folds
from ctx_verifier.workers import ONE_WORKER, Workers

_FRAMES_PER_TRACK = 25  # Assumed for video whose labels have no track ids.


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Everything that fitting reads. Arrays over boxes follow the order of `examples`.

    rules: the scoring rules that call a box true or false, `driving` or `voc`.
    appearance: what gave the examples their looks; None if they have none.
    """

    recordings: Sequence[Recording]
    classes: tuple[str, ...]
    rules: str
    examples: Sequence[Example]
    boxes: Boxes
    coverage: Coverage
    folds: Folds
    appearance: Appearance | None = None

    @classmethod
    def of(
        cls,
        recordings: Sequence[Recording],
        classes: tuple[str, ...],
        score_scale: str,
        rules: str,
        appearance: Appearance | None = None,
        workers: Workers = ONE_WORKER,
    ) -> TrainingSet:
        """Match the boxes with the labels, look at them, and split the frames into folds."""
        calls = [
            (recording, drive, classes, score_scale, rules, appearance)
            for drive, recording in enumerate(recordings)
        ]
        # Without images, sending the frames to other processes takes longer than the work.
        runs = (
            workers.map("looking", examples_of, calls)
            if appearance
            else starmap(examples_of, calls)
        )
        examples = list(chain.from_iterable(runs))
        if not any(example.view.looks for example in examples):
            appearance = None
        folds, boxes = make_folds(examples, recordings), Boxes.of(examples)
        if not boxes.true.any():
            raise InputError(
                "the labels match no detections: no box lies on an object of its class"
            )
        coverage = Coverage.of(examples, len(classes))
        return cls(recordings, classes, rules, examples, boxes, coverage, folds, appearance)


class HeldOut(NamedTuple):
    """What one mode concludes of every training box, each judged by a fit that did not see it."""

    support: Floats
    problem: Problem


class Fitted(NamedTuple):
    """A method fitted on all the examples, and the held-out results of each of its modes."""

    method: Method
    held_out: Sequence[HeldOut]


def views_of(
    recording: Recording, screen: Screen, looker: Looker | None
) -> Iterator[tuple[int, View, Bools]]:
    """Each frame with something to judge: its index, its view with past and looks, and its mask."""
    history = History()
    for index, frame in enumerate(recording.frames_with_images() if looker else recording.frames):
        view, judged, *_ = screen(frame)
        if view is not None:
            # On a copy, so that the measures that a view caches are not sent to every worker.
            copy = replace(view)
            view.past = copy.past = history.update(copy)
            if looker:
                view.looks = looker.update(copy, None if image_fault(frame) else frame.image)
            yield index, view, judged


def examples_of(
    recording: Recording,
    drive: int,
    classes: Sequence[str],
    score_scale: str,
    rules: str,
    appearance: Appearance | None = None,
) -> list[Example]:
    """The labelled frames that hold something to judge, with the history of all frames."""
    looker = Looker(appearance, None, every_class=True) if appearance else None
    examples = []
    for index, view, judged in views_of(recording, Screen(classes, score_scale), looker):
        frame, labels = recording.frames[index], (recording.labels or ())[index]
        if labels is not None:
            outcomes, _ = match(frame.detections, labels, rules)
            covered = covers(frame.detections, labels)
            true, known = outcomes[judged] == TRUE, outcomes[judged] != IGNORED
            examples.append(Example(drive, view, labels, true, known, covered[judged]))
    return examples


class Coverage(NamedTuple):
    """Which boxes cover which targets. A target is an object in a frame, once for each class on it.

    box, target: one entry for each box on an object.
    classes, frames: those of each target.
    tracks: a number for each target's labelled track, or -1 where the labels have no ids.
    track_shares: the share of its track that each target is, so that they sum to the tracks.
    """

    box: Ints
    target: Ints
    classes: Ints
    frames: Ints
    tracks: Ints
    track_shares: Floats

    @classmethod
    def of(cls, examples: Sequence[Example], class_count: int) -> Coverage:
        """Number the examples' boxes and objects straight through."""
        sizes = np.array([example.covers.shape for example in examples])
        starts = sizes.cumsum(axis=0) - sizes
        box, covered = np.concatenate(
            [np.argwhere(each.covers) + start for each, start in zip(examples, starts, strict=True)]
        ).T
        classes = np.concatenate([example.view.classes for example in examples])
        keys, target = np.unique(covered * class_count + classes[box], return_inverse=True)
        objects, target_classes = np.divmod(keys, class_count)
        frames = np.repeat(np.arange(len(sizes)), sizes[:, 1])[objects]

        ids = np.concatenate([example.labels.tracks for example in examples])[objects]
        drives = np.array([example.drive for example in examples])[frames]
        _, track, lengths = np.unique(
            [drives, ids, target_classes], axis=1, return_inverse=True, return_counts=True
        )
        assumed = np.array([1 if e.view.stamp is None else _FRAMES_PER_TRACK for e in examples])
        tracks = np.where(ids >= 0, track.ravel(), -1)
        length = np.where(ids >= 0, lengths[tracks], assumed[frames])
        return cls(box, target, target_classes, frames, tracks, 1 / length)

    def lost(self, pruned: Bools) -> Bools:
        """The targets that are left with no box."""
        kept_boxes = np.bincount(self.target[~pruned[self.box]], minlength=len(self.classes))
        lost: Bools = kept_boxes == 0
        return lost


def common_camera(frames: Sequence[Frame]) -> Camera | None:
    """The one camera that saw every frame, if there is one."""
    first = frames[0].camera if frames else None
    cameras = {frame.camera for frame in frames}
    return first if first and all(each and first.resembles(each) for each in cameras) else None
