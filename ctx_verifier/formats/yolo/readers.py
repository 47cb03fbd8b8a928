"""YOLO's text files as recordings: a set of stills for each folder, a sequence for each video."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.label_check import mark_unlabelled
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.text import natural_order, read_text
from ctx_verifier.formats.yolo.dataset import (
    Description,
    Split,
    find_description,
    images_in,
    is_yaml,
    listed_splits,
    read_description,
    splits_in,
)
from ctx_verifier.formats.yolo.files import Naming, Rows, read_files
from ctx_verifier.frames import Camera, Detections, Frame, Verdict
from ctx_verifier.geometry import ious
from ctx_verifier.images.files import image_size
from ctx_verifier.images.folder import ImageFolder, attach_images
from ctx_verifier.recordings import Labels, Recording

_NUMBERED = re.compile(r"(.*\D|)(\d{1,12})")
_VIDEO_FRAME = re.compile(r".+_(0|[1-9]\d*)")  # Ultralytics does not pad a frame's number.
# Files are a video if most of their frames have a box that continues one of the frame before.
_CONTINUING_IOU = 0.6
_SAMPLED_STEPS = 100

_log = logging.getLogger(__name__)


@dataclass
class _Shot:
    """One image, which may lack any of its files.

    drawn: Ultralytics' copy with the boxes painted on it, which is good for its size alone.
    """

    stem: str
    found: Rows | None = None
    truth: Rows | None = None
    image: Path | None = None
    drawn: Path | None = None


@dataclass
class _Run:
    """What becomes a recording. numbers: each shot's frame in a video; None for stills."""

    name: str
    shots: list[_Shot]
    numbers: list[int] | None = None


class YoloFiles:
    """A text file, a folder of them, a data set's or a run's folder, or a data.yaml.

    recordings: they list the images that have a file, and with labels all of the split's.
    frame_rates, images: each recording's rate, and a video's images by frame number.
    """

    def __init__(self, detections: Path, labels: Path | None, options: ReadOptions) -> None:
        self._source, self._options = detections, options
        self._descriptions: list[Path] = []
        self._given_images = ImageFolder(options.images) if options.images else None
        known = splits_in(labels) if labels else []
        runs = [
            run
            for split in splits_in(detections)
            if split.texts or not is_yaml(detections)
            for run in _runs(split.name, self._shots(split, labels, known), options)
        ]
        named = _by_name(runs, detections)
        self._runs = [named[name] for name in options.pick(named, detections)]
        if options.fps is None and any(run.numbers for run in self._runs):
            _log.warning(
                "%s: holds the frames of a video, taken to be %g a second; state that with --fps",
                *(detections, options.frame_rate),
            )
        self.frame_rates = [options.frame_rate] * len(self._runs)
        self.images = [self._video_images(run) for run in self._runs]

        # The images give the sizes that turn fractions into pixels.
        unscaled = [self._in_fractions(run) for run in self._runs]
        paths = [[shot.image for shot in run.shots] for run in self._runs]
        if options.images or any(map(any, paths)):
            unscaled = attach_images(options.images or detections, unscaled, paths)
        self.recordings = mark_unlabelled(
            [
                self._in_pixels(recording, run, labelled=labels is not None)
                for recording, run in zip(unscaled, self._runs, strict=True)
            ]
        )

    def _shots(self, split: Split, labels: Path | None, known: list[Split]) -> list[_Shot]:
        """The images of one folder of predictions, with their labels."""
        own = self._description(self._source, split)
        paired = _paired_splits(split, known, self._source, labels) if labels else []
        theirs = [self._description(labels, each) for each in paired if labels]
        given = self._options.class_names
        stated = read_description(given) if isinstance(given, Path) else None
        naming = self._naming(stated or (None if given else own or next(iter(theirs), None)))
        if naming.keypoints is None and own:
            naming = naming._replace(keypoints=own.keypoints)

        found = read_files(list(split.texts.values()), naming, scored=True)
        shots = {stem: _Shot(stem, rows) for stem, rows in zip(split.texts, found, strict=True)}
        images = {}
        if (
            not (split.images or paired)
            and (described := stated or own)
            and is_yaml(described.path)
        ):
            images = _unique_images(listed_splits(described.path))
        for each, description in zip(paired, theirs, strict=True):
            meaning = self._naming(description) if description else naming
            truth = read_files(list(each.texts.values()), meaning, scored=False)
            for stem in (*each.texts, *each.images):
                shots.setdefault(stem, _Shot(stem))
            for stem, rows in zip(each.texts, truth, strict=True):
                shots[stem].truth = rows
            images |= each.images
        images |= split.images
        if self._given_images:
            names = [f"{split.name}/{stem}" for stem in shots]
            paths = self._given_images.of_stills(names)
            images = {stem: path for stem, path in zip(shots, paths, strict=True) if path}
        beside = split.folder.resolve()
        drawn = images_in(beside.parent) if beside.name == "labels" else {}
        for stem, shot in shots.items():
            shot.image, shot.drawn = images.get(stem), drawn.get(stem)
        return sorted(shots.values(), key=lambda shot: natural_order(shot.stem))

    def _description(self, source: Path, split: Split) -> Description | None:
        path = source if is_yaml(source) else find_description(split.folder)
        if path is None:
            return None
        self._descriptions.append(path)
        return read_description(path)

    def _naming(self, description: Description | None) -> Naming:
        """What the numbers mean by a description, or with none by the options."""
        stated = self._options.keypoints
        keypoints = stated and stated[0] * stated[1]
        if description is None:
            return Naming(self._options.names, "--class-names", keypoints)
        path, names, described = description
        return Naming(names, str(path), described if keypoints is None else keypoints)

    def _video_images(self, run: _Run) -> dict[int, Path]:
        """A video's images are named like its files, or by number as a KITTI sequence's are."""
        if run.numbers is None:
            return {}
        shots = dict(zip(run.numbers, run.shots, strict=True))
        images = {number: shot.image for number, shot in shots.items() if shot.image}
        if self._given_images and not images:
            images = self._given_images.of_sequence(run.name, run.numbers, len(self._runs) == 1)
            for number, shot in shots.items():
                shot.image = images.get(number)
        return images

    def _in_fractions(self, run: _Run) -> Recording:
        """The run as a recording with no camera yet."""
        nothing, rate = Detections([], [], []), self._options.frame_rate
        found = [shot.found for shot in run.shots]
        boxes = [Detections(r.boxes, r.scores, r.classes) if r else nothing for r in found]
        if run.numbers is None:
            return Recording(run.name, list(map(Frame, boxes)), None, [s.stem for s in run.shots])
        frames = [Frame(each, None, n / rate) for each, n in zip(boxes, run.numbers, strict=True)]
        return Recording(run.name, frames, None, list(map(str, run.numbers)))

    def _in_pixels(self, recording: Recording, run: _Run, *, labelled: bool) -> Recording:
        sizes = [
            frame.camera or self._options.camera or (image_size(shot.drawn) if shot.drawn else None)
            for frame, shot in zip(recording.frames, run.shots, strict=True)
        ]
        of_video = next(filter(None, sizes), None) if run.numbers else None
        frames, labels = [], []
        for frame, shot, size in zip(recording.frames, run.shots, sizes, strict=True):
            camera = size or of_video
            scale = _scale(camera, shot)
            found, truth = frame.detections, shot.truth
            boxes = Detections(found.boxes * scale, found.scores, found.classes)
            frames.append(Frame(boxes, camera, frame.stamp))
            if truth:
                tracks = truth.tracks if run.numbers else -1
                labels.append(Labels(truth.boxes * scale, truth.classes, tracks=tracks))
            elif labelled:
                labels.append(Labels([], []))
        return replace(recording, frames=frames, labels=labels if labelled else None)

    def rewritten(self, verdicts: Sequence[Sequence[Verdict]]) -> dict[Path, str]:
        """The new text of each file, given the verdicts on each unlabelled recording's frames.

        A folder keeps its data.yaml or classes.txt, so that it can be read as the input was.
        """
        texts = {
            rows.path: rows.rewritten([(np.arange(len(rows.classes)), verdict)])
            for run, answers in zip(self._runs, verdicts, strict=True)
            for shot, verdict in zip(run.shots, answers, strict=True)
            if (rows := shot.found)
        }
        source = self._source.resolve()
        for path in self._descriptions:
            if path.resolve().is_relative_to(source):
                texts[self._source / path.resolve().relative_to(source)] = read_text(path)
        return texts


def _scale(camera: Camera | None, shot: _Shot) -> tuple[int, ...]:
    """The factors from fractions to pixels."""
    if camera:
        return (camera.width, camera.height) * 2
    for rows in (shot.found, shot.truth):
        if rows and rows.classes:
            raise InputError(
                f"{rows.path}: its boxes are fractions of an image that was not found; "
                "give --images, or --image-size"
            )
    return (1,) * 4


def _paired_splits(split: Split, known: list[Split], detections: Path, labels: Path) -> list[Split]:
    """The labelled splits that a folder of predictions was made on."""
    if detections.is_file() and not is_yaml(detections):
        [stem] = split.texts
        if labels.is_file() and not is_yaml(labels):  # Two files given by hand are a pair.
            [only] = known
            image = dict(zip([stem], only.images.values(), strict=False))
            return [replace(only, texts={stem: labels}, images=image)]
        known = [
            replace(each, texts=_pick(each.texts, stem), images=_pick(each.images, stem))
            for each in known
        ]
    shared = [split.texts.keys() & {*each.texts, *each.images} for each in known]
    paired = [each for each, stems in zip(known, shared, strict=True) if stems]
    if not split.texts and len(known) == 1:  # Nothing was detected.
        return known
    if not paired:
        example = next(iter(split.texts.values()), detections)
        raise InputError(f"{labels}: has no label file or image named like {example}")
    stems = [stem for each in paired for stem in {*each.texts, *each.images}]
    if len(stems) > len(set(stems)):
        paired, both = [each for each in paired if each.name == split.name], paired
        if len(paired) != 1:
            raise InputError(
                f"{labels}: {both[0].name} and {both[1].name} use the same file names; "
                f"give the folder of one, such as {both[-1].folder}"
            )
    labelled = {stem for each in paired for stem in (*each.texts, *each.images)}
    if strays := [file for stem, file in split.texts.items() if stem not in labelled]:
        # Of numbered frames, a data set may hold only those that were labelled.
        if any(each.images for each in paired) and not _NUMBERED.fullmatch(strays[0].stem):
            raise InputError(f"{labels}: has no label file or image named like {strays[0]}")
        _log.warning(
            "%s: has no label file or image for %d of the predictions, such as %s; unless only "
            "every n-th frame is labelled, their boxes count as false",
            *(labels, len(strays), strays[0].name),
        )
    return paired


def _pick(files: dict[str, Path], stem: str) -> dict[str, Path]:
    return {stem: files[stem]} if stem in files else {}


def _unique_images(splits: Sequence[Split]) -> dict[str, Path]:
    """The images whose name is in one split only."""
    named = defaultdict(list)
    for split in splits:
        for stem, image in split.images.items():
            named[stem].append(image)
    return {stem: images[0] for stem, images in named.items() if len(images) == 1}


def _runs(name: str, shots: list[_Shot], options: ReadOptions) -> list[_Run]:
    """The videos among a folder's images, then the stills.

    With a stated frame rate, every name that ends in a number is a frame.
    """
    groups = defaultdict(list)
    for shot in shots:
        numbered = _NUMBERED.fullmatch(shot.stem)
        if numbered and (options.fps or _VIDEO_FRAME.fullmatch(shot.stem)):
            groups[numbered[1]].append((int(numbered[2]), shot))
    runs = []
    for prefix, group in groups.items():
        frames = dict(group)  # They are in the order of their numbers.
        if len(frames) == len(group) and (options.fps or _boxes_continue(frames)):
            runs.append(_Run(prefix.rstrip("_-. ") or name, list(frames.values()), list(frames)))
    in_videos = {shot.stem for run in runs for shot in run.shots}
    stills = [shot for shot in shots if shot.stem not in in_videos]
    return [*runs, _Run(name, stills)] if stills or not runs else runs


def _boxes_continue(frames: dict[int, _Shot]) -> bool:
    """Whether files are a video's. Stills too are named like photo_12."""
    boxes = [shot.found.boxes for shot in frames.values() if shot.found and shot.found.classes]
    steps = list(pairwise(boxes))[:: 1 + len(boxes) // _SAMPLED_STEPS]
    best = [ious(before[:_SAMPLED_STEPS], after[:_SAMPLED_STEPS]).max() for before, after in steps]
    return bool(best and np.median(best) >= _CONTINUING_IOU)


def _by_name(runs: list[_Run], source: Path) -> dict[str, _Run]:
    """Two folders may each hold a `frame_12.txt`, so later runs of a name are numbered."""
    named: dict[str, _Run] = {}
    for run in runs:
        if run.name in named:
            run.name = f"{run.name} ({len(named) + 1})"
        named[run.name] = run
    if not named:
        raise InputError(f"{source}: its splits have no text files")
    return named
