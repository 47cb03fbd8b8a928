"""YOLO's text files as recordings: a set of stills for each folder, a sequence for each video."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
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
from ctx_verifier.formats.yolo.pairing import pair_splits
from ctx_verifier.frames import Camera, Detections, Frame, Verdict
from ctx_verifier.geometry import ious
from ctx_verifier.images.files import image_size
from ctx_verifier.images.folder import ImageFolder, Paths, attach_images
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
        self._images_of_data_set = cache(_images_of_data_set)
        splits = [
            split for split in splits_in(detections) if split.texts or not is_yaml(detections)
        ]
        pairs = pair_splits(splits, detections, labels) if labels else [[] for _ in splits]
        runs = [
            run
            for split, paired in zip(splits, pairs, strict=True)
            for run in _runs(split.name, self._shots(split, labels, paired), options)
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

    def _shots(self, split: Split, labels: Path | None, paired: list[Split]) -> list[_Shot]:
        """The images of one folder of predictions, with their labels."""
        own = self._description(self._source, split)
        theirs = [self._description(labels, each) for each in paired if labels]
        given = self._options.class_names
        stated = read_description(given) if isinstance(given, Path) else None
        naming = self._naming(stated or (None if given else own or next(iter(theirs), None)))
        if naming.keypoints is None and own:
            naming = naming._replace(keypoints=own.keypoints)

        found = read_files(list(split.texts.values()), naming, scored=True)
        shots = {stem: _Shot(stem, rows) for stem, rows in zip(split.texts, found, strict=True)}
        for each, description in zip(paired, theirs, strict=True):
            meaning = self._naming(description) if description else naming
            truth = read_files(list(each.texts.values()), meaning, scored=False)
            for stem in each.stems:
                shots.setdefault(stem, _Shot(stem))
            for stem, rows in zip(each.texts, truth, strict=True):
                shots[stem].truth = rows
        ordered = sorted(shots.values(), key=lambda shot: (natural_order(shot.stem), shot.stem))
        self._find_images(ordered, [split, *paired], stated or own)
        return ordered

    def _find_images(
        self, shots: list[_Shot], splits: list[Split], description: Description | None
    ) -> None:
        """splits: the predictions' own, then those of their labels."""
        sources = [split.images for split in splits if split.images]
        if not sources and description and is_yaml(description.path):
            sources = [self._images_of_data_set(description.path)]
        paths: Paths = [next(filter(None, (of.get(s.stem) for of in sources)), None) for s in shots]
        if self._given_images:
            paths = self._given_images.of_stills([f"{splits[0].name}/{s.stem}" for s in shots])
        folder = splits[0].folder.resolve()
        drawn = images_in(folder.parent) if folder.name == "labels" else {}
        for shot, path in zip(shots, paths, strict=True):
            shot.image, shot.drawn = path, drawn.get(shot.stem)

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


def _images_of_data_set(path: Path) -> dict[str, Path]:
    """The images of a data.yaml whose name is in one split only."""
    named = defaultdict(list)
    for split in listed_splits(path):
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
