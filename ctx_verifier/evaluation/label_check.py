"""Whether labels belong to the detections that they come with, and which frames they leave out.

Labels of the wrong frames or classes still give figures and a model, only meaningless ones.
`check_labels` compares the labels with the boxes of their own frames and of every other frame.
`check_pairing` adds what can be said of two files. `mark_unlabelled` finds the frames that were
skipped in labelling, whose boxes would otherwise all count as false.
"""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.matching import COVER_IOU, objects
from ctx_verifier.frames import Detections, canonical_class
from ctx_verifier.geometry import ious
from ctx_verifier.recordings import Labels, Recording

MAX_PAIRS = 5_000_000  # Boxes times labels in one frame: matching holds a matrix of that size.
_HIT_IOU = 0.5  # From this IoU on, a box is a hit on an object.
_MIN_PAIRS = 50  # With fewer boxes or objects, a poor fit may be bad luck and is not refused.
_SHORT_FRAMES = 50  # Recordings with fewer labelled frames are also checked joined together.

# Labels whose frame numbers are shifted. An object's "fit" is its best IoU to the power below.
_FIT_POWER = 4  # Higher values show one frame's motion more, and chance overlaps less.
_SAMPLED_OBJECTS = 100  # These are compared with every frame, to find the likeliest shift.
_SHIFT_GAIN = 1.1  # A shift must raise the total fit by this factor. Lower finds subtler shifts.
_SHIFT_SIGMAS = 4.0  # It must also pass a sign test over the frames, by so many deviations.

# Labels of other scenes are refused when both of these hold.
_CHANCE_FACTOR = 3.0  # They fit their own frames at most this much better than any frame.
_FEW_HITS = 0.25  # Under this share of objects is hit. A static scene fits every frame, but well.

# Class names that are swapped or shifted.
_MISNAMED_FACTOR = 10  # Boxes lie on another class this much more often than the two are right.
_MIN_DISTINCT = 5  # On this many objects: one van that is called a car for a minute proves nothing.
_SAME_OBJECT_SECONDS = 5.0  # Without track ids, a class within this time counts as one object.
_OFTEN_MISNAMED = ("van", "cyclist", "person_sitting")  # Detectors give these a similar class.

# Labels of key frames only.
_MIN_SPARSE_FRAMES, _MIN_SPARSE_STILLS = 4, 8  # The fewest labelled frames that show a pattern.
_PATTERN_SHARE = 0.8  # The share of labelled frames that must follow the pattern.

# Reading, training and evaluation each call `check_labels`; a recording is checked only once.
_checked: WeakSet[Recording] = WeakSet()
_log = logging.getLogger(__name__)


def check_pairing(recordings: Sequence[Recording], detections: Path, labels: Path) -> None:
    """Raise InputError if the labels are of other frames or classes, and warn of what they lack."""
    for recording in recordings:
        _check_size(recording, detections)
    boxes = [_class_counts(frame.detections for frame in run.frames) for run in recordings]
    truths = [_class_counts(run.labelled.values()) for run in recordings]
    detected, labelled = set().union(*boxes), set().union(*truths)
    if not detected:
        return
    try:
        check_labels(recordings)
    except InputError as error:
        raise InputError(f"{labels}: does not fit {detections}: {error}") from None
    hint = ""
    if "pedestrian" in detected - labelled and "person_sitting" in labelled:
        hint = "; in KITTI labels `Person` is a sitting person, so write `Pedestrian`"
    mismatch = f"{labels}: the labels match no detection in {detections}"
    if not detected & labelled:
        raise InputError(
            f"{mismatch}: they name {_listed(labelled)}, "
            f"and the detections {_listed(detected)}{hint}"
        )
    matched = [_has_a_match(recording) for recording in recordings]
    for index, recording in enumerate(recordings):
        possible = (boxes[index] & truths[index]).total()
        if not matched[index] and (possible >= _MIN_PAIRS or not any(matched)):
            raise InputError(
                f"{mismatch}: no box overlaps an object of its class in {recording.name}; "
                "are they of the same frames, at the same image size?"
            )
    if missing := detected - labelled:
        _log.warning("%s: no object is labelled as %s%s", labels, _listed(missing), hint)
    frames = sum(len(recording.frames) for recording in recordings)
    if (count := sum(len(recording.labelled) for recording in recordings)) < frames:
        _log.warning(
            "%s: labels only %d of %d frames; the others are neither scored nor learned from",
            labels,
            count,
            frames,
        )
    for recording in recordings:
        _warn_if_labels_end_early(recording, labels)


def check_labels(recordings: Sequence[Recording]) -> None:
    """Raise InputError, naming the likely cause, if labels do not fit their recording's boxes."""
    labelled = [
        recording for recording in recordings if recording.labelled and recording not in _checked
    ]
    for recording, marked in zip(labelled, mark_unlabelled(labelled), strict=True):
        if marked is not recording:
            raise InputError(
                f"{recording.name}: only {len(marked.labelled)} of {len(marked.frames)} frames "
                "seem to have been labelled; give the others None in place of empty labels"
            )
    short = [recording for recording in labelled if len(recording.labelled) < _SHORT_FRAMES]
    joined = [_joined(short)] if len(short) > 1 else []
    for recording in labelled + joined:
        fit = _LabelFit(recording)
        if cause := fit.shifted_frames() or fit.misnamed_class() or fit.no_better_than_chance():
            raise InputError(f"{recording.name}: {cause}")
    _checked.update(labelled)


def mark_unlabelled(recordings: Sequence[Recording]) -> list[Recording]:
    """Where only every n-th frame has labels, put None in place of the empty ones between."""
    skipped = [_skipped_frames(recording) for recording in recordings]
    # Counted over all recordings, as a short clip may have only one or two labelled frames.
    key_frames = sum(np.count_nonzero(~mask) for mask in skipped if mask.any())
    marked = []
    for recording, mask in zip(recordings, skipped, strict=True):
        if mask.any() and key_frames >= _MIN_SPARSE_FRAMES:
            labels = [None if mask[index] else each for index, each in recording.labelled.items()]
            recording = replace(recording, labels=labels)
        marked.append(recording)
    return marked


def are_key_frames(present: Sequence[bool]) -> bool:
    """Whether the frames that have a label file or entry were picked from among the others."""
    return sum(present) >= _MIN_SPARSE_FRAMES and _are_isolated(np.flatnonzero(present))


def _check_size(recording: Recording, detections: Path) -> None:
    for name, frame, labels in zip(
        recording.frame_names or (), recording.frames, recording.labels or (), strict=True
    ):
        if labels and len(frame.detections) * len(labels) > MAX_PAIRS:
            raise InputError(
                f"{detections}: frame {name} of {recording.name} has {len(frame.detections):,} "
                f"boxes and {len(labels):,} labels; their product may be {MAX_PAIRS:,} at most"
            )


def _has_a_match(recording: Recording) -> bool:
    """Whether any box overlaps an object of its own class."""
    for index, labels in recording.labelled.items():
        found = recording.frames[index].detections
        for row, column in np.argwhere(ious(found.boxes, labels.boxes) >= COVER_IOU).tolist():
            if canonical_class(found.classes[row]) == canonical_class(labels.classes[column]):
                return True
    return False


def _warn_if_labels_end_early(recording: Recording, labels: Path) -> None:
    labelled = recording.labelled
    boxes = [len(recording.frames[index].detections) for index in labelled]
    end = max((n for n, truth in enumerate(labelled.values(), 1) if truth), default=0)
    if (late := sum(boxes[end:])) >= max(_MIN_PAIRS, sum(boxes) / 4):
        _log.warning(
            "%s: %d boxes of %s come after its last label, and so count as false",
            labels,
            late,
            recording.name,
        )


def _class_counts(images: Iterable[Detections | Labels]) -> Counter[str]:
    return Counter(canonical_class(name) for image in images for name in image.classes)


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)[:10]) + (", ..." if len(names) > 10 else "") or "nothing"


def _are_isolated(indices: Ints) -> bool:
    """Whether most of the ascending indices have no neighbour among them."""
    apart = np.diff(indices) > 1
    return bool(len(indices) and np.mean(np.r_[True, apart] & np.r_[apart, True]) >= _PATTERN_SHARE)


def _skipped_frames(recording: Recording) -> Bools:
    """The frames whose empty labels mean "not labelled" rather than "no object"."""
    nonempty = np.array([bool(labels) for labels in recording.labels or ()], dtype=np.bool_)
    none = np.zeros_like(nonempty)
    if len(recording.labelled) < len(nonempty) or not nonempty.any():
        return none
    video = recording.frames[0].stamp is not None
    skipped = ~nonempty & _between_steps(_frame_numbers(recording), nonempty)
    if 2 * skipped.sum() < nonempty.sum():
        # In video an object lasts, so labels in single frames are key frames at any spacing.
        return ~nonempty if video and _are_isolated(np.flatnonzero(nonempty)) else none
    enough_stills = nonempty.sum() >= _MIN_SPARSE_STILLS
    if video or (enough_stills and _seem_to_show_objects(recording, nonempty, skipped)):
        return skipped
    return none


def _between_steps(numbers: Ints, nonempty: Bools) -> Bools:
    """If the labelled frames are every n-th one, the frames between them; otherwise none."""
    picked = numbers[nonempty]
    gaps = np.diff(picked)
    step, count = Counter(gaps.tolist()).most_common(1)[0] if len(gaps) else (1, 0)
    if step == 1 or 2 * count < len(gaps) or np.mean(gaps % step == 0) < _PATTERN_SHARE:
        return np.zeros_like(nonempty)
    previous = picked[np.maximum(picked.searchsorted(numbers, "right") - 1, 0)]
    between: Bools = (numbers - previous) % step != 0
    return between


def _seem_to_show_objects(recording: Recording, nonempty: Bools, skipped: Bools) -> bool:
    """Whether skipped stills have a high-scoring box over half as often as labelled ones do."""
    best = np.array([frame.detections.scores.max(initial=-np.inf) for frame in recording.frames])
    sure = (best >= np.median(best[nonempty])) & (best > -np.inf)
    return bool(2 * sure[skipped].mean() > sure[nonempty].mean())


def _frame_numbers(recording: Recording) -> Ints:
    """The frames' names if they are rising numbers, else their places."""
    names = recording.frame_names or ()
    if names and all(name.isdecimal() and len(name) < 19 for name in names):
        numbers = np.array([int(name) for name in names])
        if (np.diff(numbers) > 0).all():
            return numbers
    return np.arange(len(recording.frames))


def _joined(recordings: Sequence[Recording]) -> Recording:
    names = [recording.name for recording in recordings]
    return Recording(
        ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else ""),
        [frame for recording in recordings for frame in recording.frames],
        [labels for recording in recordings for labels in recording.labels or ()],
        [
            f"{name} of {recording.name}"
            for recording in recordings
            for name in recording.frame_names or range(len(recording.frames))
        ],
    )


class _FrameObjects(NamedTuple):
    """The objects of one frame. identities: a key that an object keeps from frame to frame."""

    boxes: Floats
    classes: list[str]
    identities: list[Hashable]

    @classmethod
    def of(cls, labels: Labels, index: int, stamp: float | None) -> _FrameObjects:
        rows = objects(labels)
        identities: list[Hashable] = []
        for row, track in enumerate(labels.tracks[rows].tolist()):
            if track >= 0:
                identities.append(("track", track))
            elif stamp is None:
                identities.append(("still", index, row))
            else:
                identities.append(("period", stamp // _SAME_OBJECT_SECONDS))
        names = [canonical_class(name) for name in compress(labels.classes, rows)]
        return cls(labels.boxes[rows], names, identities)


class _LabelFit:
    """How one recording's labels fit its boxes. Each check gives a cause for refusal, or None."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        found = [frame.detections for frame in recording.frames]
        # A box that is not finite lies on nothing.
        boxes = np.concatenate([each.boxes for each in found])
        boxes[~np.isfinite(boxes).all(axis=1)] = 0
        self._boxes = np.split(boxes, np.cumsum([len(each) for each in found])[:-1])
        truths = {
            index: _FrameObjects.of(labels, index, recording.frames[index].stamp)
            for index, labels in recording.labelled.items()
        }
        self._labelled = {index: truth for index, truth in truths.items() if truth.classes}
        detected = Counter(canonical_class(name) for at in truths for name in found[at].classes)
        labelled = Counter(name for truth in truths.values() for name in truth.classes)
        self._detected_classes = set(detected)
        self._possible_hits = (detected & labelled).total()
        self._object_count = labelled.total()
        self._own_overlaps = list(self._overlaps(0))
        self._own_fits = _fits(self._own_overlaps)
        self._fit_by_shift = self._sampled_fits()

    def shifted_frames(self) -> str | None:
        """The labels fit the boxes of earlier or later frames far better."""
        likeliest = int(self._fit_by_shift.argmax()) - len(self._boxes)
        if likeliest == 0 or not self._fit_by_shift.any():
            return None
        tried = {
            shift: _fits(self._overlaps(shift)) for shift in range(likeliest - 1, likeliest + 2)
        }
        shift = max(tried, key=lambda shift: tried[shift].sum())
        gains = tried[shift] - self._own_fits
        sigmas = np.sign(gains).sum() / np.sqrt(max(np.count_nonzero(gains), 1))
        if tried[shift].sum() < _SHIFT_GAIN * self._own_fits.sum() or sigmas < _SHIFT_SIGMAS:
            return None
        index, numbers = list(self._labelled)[gains.argmax()], _frame_numbers(self._recording)
        names = self._recording.frame_names or numbers.tolist()
        video = self._recording.frames[0].stamp is not None
        count = abs(numbers[index + shift] - numbers[index] if video else shift)
        unit = "frame" if video else "image"
        return (
            f"the labels fit the boxes {count} {unit}{'s' * int(count > 1)} "
            f"{'later' if shift > 0 else 'earlier'} better than their own, such as the labels of "
            f"{unit} {names[index]} and the boxes of {unit} {names[index + shift]}; "
            f"number the {unit}s of both alike"
        )

    def misnamed_class(self) -> str | None:
        """The boxes of one class lie on the objects of another."""
        # `hits` and `objects_hit` are by the box's class and the label's.
        hits: Counter[tuple[str, str]] = Counter()
        objects_hit: dict[tuple[str, str], set[Hashable]] = defaultdict(set)
        distinct: dict[str, set[Hashable]] = defaultdict(set)
        for (index, truth), overlap in zip(self._labelled.items(), self._own_overlaps, strict=True):
            for name, identity in zip(truth.classes, truth.identities, strict=True):
                distinct[name].add(identity)
            box_classes = self._recording.frames[index].detections.classes
            for row, column in np.argwhere(overlap >= _HIT_IOU).tolist():
                pair = canonical_class(box_classes[column]), truth.classes[row]
                hits[pair] += 1
                objects_hit[pair].add(truth.identities[row])
        right = sum(count for (called, name), count in hits.items() if called == name)
        mostly_wrong = _MISNAMED_FACTOR * right < hits.total()
        for (called, name), count in hits.most_common():
            rarely_right = _MISNAMED_FACTOR * (hits[called, called] + hits[name, name]) <= count
            never_right = not right and count >= _MIN_PAIRS
            many = never_right or len(objects_hit[called, name]) >= _MIN_DISTINCT
            # A detector that lacks a class gives a similar one: no fault while most are right.
            confused = name in self._detected_classes and len(distinct[called]) >= _MIN_DISTINCT
            if rarely_right and many and (confused or mostly_wrong) and name not in _OFTEN_MISNAMED:
                return (
                    f"the boxes called {called} lie on objects labelled {name} {count} times, and "
                    f"on {called} {hits[called, called]} times; are the category ids or class "
                    "names shifted or swapped?"
                )
        return None

    def no_better_than_chance(self) -> str | None:
        """The labels fit their own frames' boxes no better than those of any frame."""
        hits = sum(
            np.count_nonzero((overlap >= _HIT_IOU).any(axis=1)) for overlap in self._own_overlaps
        )
        if self._possible_hits < _MIN_PAIRS or hits >= _FEW_HITS * self._possible_hits:
            return None
        frames = len(self._boxes)
        fit_elsewhere = np.delete(self._fit_by_shift, frames).sum() / max(frames - 1, 1)
        # Boxes at another scale or in another layout miss in every frame alike.
        if hits and self._own_fits.sum() > _CHANCE_FACTOR * fit_elsewhere * self._object_count:
            return None
        return (
            f"the labels match the detections no better than chance: a box lies on {hits} of "
            f"{self._object_count} objects; are they of the same frames, at the same image size, "
            "and with boxes in the same layout?"
        )

    def _overlaps(self, shift: int) -> Iterator[Floats]:
        """For each frame with objects, their IoUs with the boxes `shift` frames later."""
        for index, truth in self._labelled.items():
            inside = 0 <= index + shift < len(self._boxes)
            yield ious(truth.boxes, self._boxes[index + shift] if inside else np.zeros((0, 4)))

    def _sampled_fits(self) -> Floats:
        """The mean fit of sampled objects at each shift. With n frames, entry n is no shift."""
        frames, sizes = len(self._boxes), np.array([len(boxes) for boxes in self._boxes])
        fits, nonempty = np.zeros(2 * frames), np.flatnonzero(sizes)
        rows = [(index, box) for index, truth in self._labelled.items() for box in truth.boxes]
        sample = np.random.default_rng(0).permutation(len(rows))[:_SAMPLED_OBJECTS].tolist()
        boxes, starts = np.concatenate(self._boxes), (np.cumsum(sizes) - sizes)[nonempty]
        if not len(boxes):
            return fits
        for index, box in (rows[row] for row in sample):
            best = np.maximum.reduceat(ious(box[None], boxes)[0], starts)
            fits[nonempty - index + frames] += best**_FIT_POWER / len(sample)
        return fits


def _fits(overlaps: Iterable[Floats]) -> Floats:
    """Each frame's summed fit."""
    return np.array([(each.max(axis=1, initial=0) ** _FIT_POWER).sum() for each in overlaps])
