"""What pruning costs: objects lost, in the worst drive too, and along each object's track."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

from ctx_verifier.arrays import Bools
from ctx_verifier.evaluation.matching import FALSE, covers, match
from ctx_verifier.evaluation.metrics import of_class
from ctx_verifier.frames import Detections, Verdict, canonical_class
from ctx_verifier.recordings import Labels, Recording


@dataclass(frozen=True)
class PruningFigures:
    """One class's figures. An object counts once for each frame, a track once in all.

    false_boxes, false_boxes_removed: before pruning, and how many fewer there are after it.
    objects_covered: labelled objects of any class or size that a box of this class covers.
    objects_lost: those that no kept box of this class covers.
    objects_left_bare: those that no kept box of any class covers.
    worst_drive: the recording that loses the largest share; None when nothing is lost.
    tracks, tracks_never_published: the tracks ever covered, and those lost in every such frame.
    longest_dropout: the most frames that one track lost with no publication between them.
    published_within_one_frame_percent: of the tracks with a true box, from the first such box.
    longest_delay: the longest such wait in frames, among the tracks that were published.

    The figures of tracks are None when the labels have no track ids.
    """

    false_boxes: int
    false_boxes_removed: int
    false_boxes_removed_percent: float
    objects_covered: int
    objects_lost: int
    objects_lost_percent: float
    objects_left_bare: int
    worst_drive: str | None
    worst_drive_lost_percent: float
    tracks: int | None
    tracks_never_published: int | None
    longest_dropout: int | None
    published_within_one_frame_percent: float | None
    longest_delay: int | None


@dataclass
class _Track:
    """One labelled object's frames so far. `first_true` is the frame of its first true box."""

    published: bool = False
    dropout: int = 0
    longest_dropout: int = 0
    first_true: int | None = None
    delay: float = math.inf

    def update(self, frame: int, true: bool, kept: bool) -> None:
        self.published |= kept
        self.dropout = 0 if kept else self.dropout + 1
        self.longest_dropout = max(self.longest_dropout, self.dropout)
        if true and self.first_true is None:
            self.first_true = frame
        if kept and self.first_true is not None:
            self.delay = min(self.delay, frame - self.first_true)


@dataclass
class _Tally:
    """One class's running counts. `covered` and `lost` are by drive, `tracks` by drive and id."""

    false_before: int = 0
    false_after: int = 0
    bare: int = 0
    covered: Counter[int] = field(default_factory=Counter)
    lost: Counter[int] = field(default_factory=Counter)
    tracks: dict[tuple[int, int], _Track] = field(default_factory=lambda: defaultdict(_Track))

    def figures(self, drives: Sequence[str]) -> PruningFigures:
        shares = {drive: _percent(lost, self.covered[drive]) for drive, lost in self.lost.items()}
        worst = max(shares, key=shares.__getitem__, default=None)
        tracks = self.tracks.values()
        delays = [track.delay for track in tracks if track.first_true is not None]
        on_time = sum(delay <= 1 for delay in delays)
        removed = self.false_before - self.false_after
        return PruningFigures(
            false_boxes=self.false_before,
            false_boxes_removed=removed,
            false_boxes_removed_percent=_percent(removed, self.false_before),
            objects_covered=self.covered.total(),
            objects_lost=self.lost.total(),
            objects_lost_percent=_percent(self.lost.total(), self.covered.total()),
            objects_left_bare=self.bare,
            worst_drive=None if worst is None else drives[worst],
            worst_drive_lost_percent=max(shares.values(), default=0.0),
            tracks=len(tracks) or None,
            tracks_never_published=sum(not track.published for track in tracks) if tracks else None,
            longest_dropout=max((track.longest_dropout for track in tracks), default=None),
            published_within_one_frame_percent=_percent(on_time, len(delays)) if delays else None,
            longest_delay=max((int(delay) for delay in delays if delay < math.inf), default=None),
        )


def pruning_figures(
    recordings: Sequence[Recording], verdicts: Sequence[Sequence[Verdict]], rules: str
) -> dict[str, PruningFigures]:
    """The figures of each class that has boxes, by canonical name."""
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for drive, (recording, answers) in enumerate(zip(recordings, verdicts, strict=True)):
        for frame, labels in recording.labelled.items():
            verdict = answers[frame]
            if len(verdict.input):
                _count_false(tallies, verdict, labels, rules)
                _count_lost(tallies, verdict, labels, rules, drive, frame)
    drives = [recording.name for recording in recordings]
    return {name: tallies[name].figures(drives) for name in sorted(tallies)}


def _count_false(tallies: dict[str, _Tally], verdict: Verdict, labels: Labels, rules: str) -> None:
    before = _false_classes(verdict.input.with_scores(verdict.scores), labels, rules)
    after = before if verdict.keep.all() else _false_classes(verdict.detections, labels, rules)
    for name in before:
        tallies[name].false_before += 1
    for name in after:
        tallies[name].false_after += 1


def _false_classes(detections: Detections, labels: Labels, rules: str) -> list[str]:
    false = match(detections, labels, rules).outcomes == FALSE
    return list(map(canonical_class, compress(detections.classes, false)))


def _count_lost(
    tallies: dict[str, _Tally], verdict: Verdict, labels: Labels, rules: str, drive: int, frame: int
) -> None:
    cover = covers(verdict.input, labels)
    published = _covered(cover, verdict.keep)
    matched = match(verdict.input, labels, rules).label_index
    for name in set(map(canonical_class, verdict.input.classes)):
        tally, in_class = tallies[name], of_class(verdict.input.classes, name)
        kept, true = _covered(cover, in_class & verdict.keep), set(matched[in_class].tolist())
        for label in _covered(cover, in_class):
            tally.covered[drive] += 1
            if label not in kept:
                tally.lost[drive] += 1
                tally.bare += label not in published
            if (track := int(labels.tracks[label])) >= 0:
                tally.tracks[drive, track].update(frame, label in true, label in kept)


def _covered(cover: Bools, boxes: Bools) -> set[int]:
    """The labels that any of the chosen boxes covers."""
    return set(cover[boxes].nonzero()[1].tolist())


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0
