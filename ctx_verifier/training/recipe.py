"""A recipe: the data sets that `build` makes a model from, and which sequences go to what.

The network and the combiner learn from different sequences. The network is too sure of the images
that it has seen, so a combiner or a recall budget fitted on those would trust it too far.
"""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ctx_verifier.arrays import Pixels, sigmoid
from ctx_verifier.errors import InputError, check_choice
from ctx_verifier.evidence.network import Network
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import is_coco, read_recordings
from ctx_verifier.formats.text import read_yaml
from ctx_verifier.frames import Camera, Frame, canonical_class
from ctx_verifier.model import Model, fingerprint
from ctx_verifier.recordings import Recording
from ctx_verifier.screening import score_scale_of, to_log_odds
from ctx_verifier.training.crops import LabelledSet
from ctx_verifier.training.settings import Settings
from ctx_verifier.training.train import train, training_set

BLOCK_IMAGES = 100  # A COCO file has no sequences, so each this many of its images count as one.
_DEFAULT_CROPS = 5_000_000
_COMBINER_EVERY = 3  # Unless the recipe names them, every third sequence goes to the combiner.
# Each key's type, and the type of its items. The keys of a set that are in _NEEDED must be there.
_RECIPE_KEYS: dict[str, tuple[Any, Any]] = {
    "sets": (list, dict),
    "combiner": (list, str),
    "held_out": (list, str),
    "same_drives": (dict, str),
    "crops": (int | float, None),
    "licence": (str, None),
    "settings": (dict, object),
}
_SET_KEYS: dict[str, tuple[Any, Any]] = {
    "name": (str, None),
    "labels": (str, None),
    "detections": (dict, str),
    "images": (str, None),
    "fps": (int | float, None),
    "image_size": (list, int),
    "sequences": (list, str),
    "classes": (list, str),
    "unlabelled": (list, str),
}
_NEEDED = ("name", "labels", "detections")


@dataclass(frozen=True)
class Recipe:
    """A recipe with its data read. Sequences are named SET/SEQUENCE, and sources `SET DETECTOR`.

    held_out: the sequences that nothing learns from.
    crops: how many the network learns from.
    """

    network: list[LabelledSet]
    combiner: list[Recording]
    held_out: list[Recording]
    crops: int = _DEFAULT_CROPS
    licence: str = ""
    settings: Settings = field(default_factory=Settings)

    def network_sets(self) -> list[LabelledSet]:
        """The network's data, with scores as probabilities."""
        return [
            each._replace(recordings=_as_probabilities(each.recordings)) for each in self.network
        ]

    def check(self) -> None:
        """Raise InputError if a network could not be trained, or would be of no use."""
        if self.settings.method != "context" or "appearance" in self.settings.without:
            raise InputError("the recipe's settings leave out appearance, which the network is for")
        if not self.network or not any(run.images for run in self.combiner):
            raise InputError("the network and the combiner each need sequences with images")
        training_set(self.combiner, self.settings)

    def fit(self, network: Model | Network, *, progress: bool = False) -> Model:
        """The model around a network. What a given model never saw goes to the combiner too."""
        shown, runs = [run for each in self.network for run in each.recordings], self.combiner
        if isinstance(network, Model):
            seen = set(network.info["sequences"])
            unseen = [run for run in shown if not (run.name in seen or network.trained_on(run))]
            runs = runs + unseen
        model = train(runs, self.settings, network=network, progress=progress)
        info: dict[str, Any] = {
            "sequences": sorted({*model.info["sequences"], *(run.name for run in shown)}),
            "fingerprints": sorted({*model.info["fingerprints"], *map(fingerprint, shown)}),
        }
        if self.licence and "licence" not in model.info:
            info["licence"] = self.licence
        return replace(model, info=model.info | info)


def read_recipe(path: Path) -> Recipe:
    """Read a recipe and all its sets. Raises InputError for a mistake in either."""
    values = read_yaml(path)
    try:
        _check(values, _RECIPE_KEYS, ("sets",), "the recipe")
        for entry in values["sets"]:
            _check(entry, _SET_KEYS, _NEEDED, "a set")
        settings = Settings.from_mapping(values.get("settings", {}))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

    aliases = values.get("same_drives", {})
    sets = [
        [
            replace(run, name=aliases.get(run.name, run.name))
            for run in _read_set(entry, path.parent)
        ]
        for entry in values["sets"]
    ]
    runs = [run for each in sets for run in each]
    if len({run.source for run in runs}) > 1:
        sets = [_as_probabilities(each) for each in sets]
        runs = [run for each in sets for run in each]
    names = {run.name for run in runs}
    held_out = _matching(values.get("held_out", ()), names, path)
    with_images = sorted({run.name for run in runs if run.images} - held_out)
    combiner = set(with_images[::_COMBINER_EVERY])
    if "combiner" in values:
        combiner = _matching(values["combiner"], names, path)

    def for_network(run: Recording) -> bool:
        return run.images is not None and run.name not in combiner | held_out

    network = [
        LabelledSet(own, entry.get("unlabelled", ()))
        for entry, each in zip(values["sets"], sets, strict=True)
        if (own := list(filter(for_network, each)))
    ]
    return Recipe(
        network,
        [run for run in runs if not for_network(run) and run.name not in held_out],
        [run for run in runs if run.name in held_out],
        int(values.get("crops", _DEFAULT_CROPS)),
        values.get("licence", ""),
        settings,
    )


def _check(
    values: Mapping[str, Any], keys: Mapping[str, Any], needed: Sequence[str], what: str
) -> None:
    for key, value in values.items():
        check_choice(f"a name in {what}", key, tuple(keys))
        kind, item_kind = keys[key]
        items = value.values() if isinstance(value, dict) else value
        if not isinstance(value, kind) or not (
            item_kind is None or all(isinstance(item, item_kind) for item in items)
        ):
            hint = "; put names such as 0001 in quotes" if item_kind is str else ""
            raise InputError(f"{key} in {what} has the wrong form{hint}: {value!r}")
        if isinstance(value, int | float) and (value is True or not 0 < value < float("inf")):
            raise InputError(f"{key} in {what} is a number above 0, not {value!r}")
    if len(values.get("image_size", "xy")) != 2:
        raise InputError(f"image_size in {what} is [width, height]")
    if missing := [key for key in needed if not values.get(key)]:
        raise InputError(f"{what} needs {' and '.join(missing)}")


def _matching(patterns: Sequence[str], names: set[str], path: Path) -> set[str]:
    """The names that some patterns, such as bdd100k/4[0-7], select. Each must select one."""
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise InputError(f"{path}: no sequence is named {pattern}; one is {min(names)}")
    return {name for pattern in patterns for name in fnmatch.filter(names, pattern)}


def _read_set(entry: Mapping[str, Any], folder: Path) -> Iterator[Recording]:
    def located(text: str) -> Path:
        return folder / os.path.expandvars(text)

    options = ReadOptions(
        sequences=tuple(entry["sequences"]) if "sequences" in entry else None,
        camera=Camera(*entry["image_size"]) if "image_size" in entry else None,
        fps=entry.get("fps"),
        images=located(entry["images"]) if "images" in entry else None,
    )
    classes = set(map(canonical_class, entry.get("classes", ())))
    for detector, text in entry["detections"].items():
        runs = read_recordings(located(text), located(entry["labels"]), options)
        for run in _blocks(runs[0]) if is_coco(located(text)) else runs:
            frames = [_only(classes, frame) for frame in run.frames] if classes else run.frames
            name, source = f"{entry['name']}/{run.name}", f"{entry['name']} {detector}"
            yield replace(run, name=name, source=source, frames=frames)


def _only(classes: set[str], frame: Frame) -> Frame:
    rows = [
        i for i, name in enumerate(frame.detections.classes) if canonical_class(name) in classes
    ]
    return replace(frame, detections=frame.detections.select(np.array(rows, np.intp)))


def _shifted(images: Callable[[int], Pixels | None], start: int, index: int) -> Pixels | None:
    return images(start + index)


def _blocks(stills: Recording) -> Iterator[Recording]:
    for number, start in enumerate(range(0, len(stills.frames), BLOCK_IMAGES)):
        rows = slice(start, start + BLOCK_IMAGES)
        yield Recording(
            f"{number:02d}",
            stills.frames[rows],
            stills.labels and stills.labels[rows],
            stills.frame_names and stills.frame_names[rows],
            images=partial(_shifted, stills.images, start) if stills.images else None,
        )


def _as_probabilities(runs: Sequence[Recording]) -> list[Recording]:
    """Each detector's scores as a model for probabilities sees them, given its score scale."""
    scales = {
        source: score_scale_of(
            [f for run in runs if run.source == source for f in run.frames], None
        )
        for source in {run.source for run in runs}
    }

    def converted(frame: Frame, scale: str) -> Frame:
        scores = sigmoid(to_log_odds(frame.detections.scores, scale))
        return replace(frame, detections=frame.detections.with_scores(scores))

    return [
        run
        if (scale := scales[run.source]) == "probability"
        else replace(run, frames=[converted(frame, scale) for frame in run.frames])
        for run in runs
    ]
