"""The trained state and its file: a zip of plain arrays with a JSON header, and no pickle."""

from __future__ import annotations

import hashlib
import json
import logging
import os
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ctx_verifier.atomic import atomic_output
from ctx_verifier.decision.budget import Budget, check_budget
from ctx_verifier.decision.combiner import Correction
from ctx_verifier.decision.forest import Forest
from ctx_verifier.decision.method import Method, modes_of
from ctx_verifier.decision.pruning import DuplicateCoupling
from ctx_verifier.decision.rescoring import Rescoring, Response
from ctx_verifier.errors import InputError
from ctx_verifier.evidence.appearance import Appearance
from ctx_verifier.evidence.calibration import Calibration
from ctx_verifier.evidence.history import TrackEvidence
from ctx_verifier.evidence.layout import Layout
from ctx_verifier.evidence.marked import Marked
from ctx_verifier.evidence.network import Network
from ctx_verifier.evidence.overlap import Overlap
from ctx_verifier.evidence.placement import Placement
from ctx_verifier.evidence.view import CAMERA, PAST, CannotJudgeError, Looks, Past, View
from ctx_verifier.evidence.vote import InvariantVote
from ctx_verifier.frames import KITTI_CAMERA, Camera
from ctx_verifier.papers.inoue.context import CauchyBayes, WindowContext
from ctx_verifier.papers.inoue.method import Scene, SvmRescorer, WindowCoupling
from ctx_verifier.papers.oramas.method import (
    KdeCombiner,
    RelationalOnly,
    RelationalScore,
    Relationships,
)
from ctx_verifier.papers.oramas.tables import Tables
from ctx_verifier.recordings import Recording
from ctx_verifier.screening import SCORE_SCALES

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 1 << 30
BUNDLED = Path(__file__).with_name("bundled.npz")

# What a file may hold: frozen dataclasses of arrays, JSON values, other parts and tuples of those.
# These names and the classes' field names are the format. Changing one needs a migration.
PARTS: dict[str, type[Any]] = {
    "method": Method,
    "budget": Budget,
    "rescoring": Rescoring,
    "calibration": Calibration,
    # The default method
    "layout": Layout,
    "overlap": Overlap,
    "placement": Placement,
    "past": TrackEvidence,
    "invariant_vote": InvariantVote,
    "appearance": Appearance,
    "network": Network,
    "marked": Marked,
    "correction": Correction,
    "forest": Forest,
    "duplicate_coupling": DuplicateCoupling,
    # Oramas et al.
    "relational_score": RelationalScore,
    "relationships": Relationships,
    "tables": Tables,
    "kde_combiner": KdeCombiner,
    "relational_only": RelationalOnly,
    # Inoue et al.
    "window_context": WindowContext,
    "cauchy_bayes": CauchyBayes,
    "scene": Scene,
    "svm_rescorer": SvmRescorer,
    "window_coupling": WindowCoupling,
}
KINDS = {part: kind for kind, part in PARTS.items()}
_INFO_KEYS = {"method", "sequences", "fingerprints", "settings", "validation", "warnings"}
_MAX_CROP_SIDE = 512
_TRIAL_CLASSES = 32  # In one trial frame, which keeps the check of a large model quick.


class _UnsupportedError(Exception):
    """The file may be sound, but this release does not read it."""


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that verifying needs, and a record of where it came from.

    classes: canonical names; other classes pass unchanged.
    score_scale: one of SCORE_SCALES.
    camera: the camera that it was trained on; None when it is tied to none.
    info: plain JSON: `method`, `sequences`, `fingerprints`, `settings`, `validation`, `warnings`.
    format_version: that of the file that it was read from. It is always saved in the current one.
    """

    classes: tuple[str, ...]
    score_scale: str
    camera: Camera | None
    method: Method
    budget: Budget
    rescoring: Rescoring
    info: dict[str, Any]
    format_version: int = FORMAT_VERSION

    @classmethod
    def bundled(cls) -> Model:
        """The model that comes with the package."""
        return cls.load(BUNDLED)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        """Read a model file. Raises InputError if it is missing, damaged or too new."""
        try:
            with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                return cls._read(arrays)
        except _UnsupportedError as error:
            raise InputError(f"{path}: {error}") from None
        except OSError as error:
            raise InputError(f"{path}: cannot read the model: {error.strerror or error}") from None
        except Exception as error:  # Foreign contents can fail in any way.
            cause = " ".join(str(error).split())
            raise InputError(f"{path}: not a ctx_verifier model, or damaged ({cause})") from error

    @classmethod
    def _read(cls, arrays: Any) -> Model:
        if sum(member.file_size for member in arrays.zip.infolist()) > MAX_UNPACKED_BYTES:
            raise _UnsupportedError(f"a model may unpack to {MAX_UNPACKED_BYTES >> 20} MB at most")
        header = json.loads(arrays["header"].tobytes())
        version = header["format_version"]
        if version > FORMAT_VERSION:
            raise _UnsupportedError(
                f"the model has format version {version}, and this release reads "
                f"up to {FORMAT_VERSION}: upgrade ctx_verifier"
            )
        _require(version >= 1, "it has no format version")
        _require(isinstance(header["classes"], list), "its classes are not a list")
        if version == 1:
            method, budget, rescoring = _unpack_format_1(header, arrays)
        else:
            method, budget, rescoring = (
                _unpack(header[key], arrays) for key in ("method", "budget", "rescoring")
            )
        camera = None if header["camera"] is None else Camera(*header["camera"])
        classes, scale = tuple(header["classes"]), header["score_scale"]
        model = cls(classes, scale, camera, method, budget, rescoring, header["info"], version)
        _check(model)
        if version == 1:
            logging.getLogger(__name__).warning(
                "the model has format version 1, whose pruning can lose several times its recall "
                "budget on other drives: train or adapt it again"
            )
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, whole or not at all."""
        arrays: dict[str, Any] = {}
        header = {
            "format_version": FORMAT_VERSION,
            "classes": self.classes,
            "score_scale": self.score_scale,
            "camera": self.camera and (self.camera.width, self.camera.height),
            "method": _pack(self.method, arrays),
            "budget": _pack(self.budget, arrays),
            "rescoring": _pack(self.rescoring, arrays),
            "info": self.info,
        }
        arrays["header"] = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
        with atomic_output(Path(path)) as draft, draft.open("wb") as file:
            np.savez_compressed(file, **arrays)

    @property
    def scene_size(self) -> int:
        """How many scene probabilities it needs with each frame; 0 when it needs no images."""
        return sum(kind.size for kind in self.method.evidence if isinstance(kind, Scene))

    @property
    def appearance(self) -> Appearance | None:
        """Its network and what it reads from that, if it has one."""
        return next((kind for kind in self.method.evidence if isinstance(kind, Appearance)), None)

    @property
    def uses_appearance(self) -> bool:
        """Whether it looks at a frame's image, when there is one."""
        return self.appearance is not None

    def trained_on(self, recording: Recording) -> bool:
        """Whether a labelled recording was in the training data, under any name or detector."""
        has_objects = any(map(len, recording.labelled.values()))
        return has_objects and fingerprint(recording) in self.info["fingerprints"]


def fingerprint(recording: Recording) -> str:
    """A digest of a recording's labelled boxes, which identify the drive."""
    digest = hashlib.sha256()
    for labels in recording.labelled.values():
        digest.update(np.sort(labels.boxes, axis=None).round().astype("<i8").tobytes())
    return digest.hexdigest()[:16]


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    """The JSON form of a value, with its arrays moved into `arrays`."""
    if type(value) in KINDS:
        state = {field.name: _pack(getattr(value, field.name), arrays) for field in fields(value)}
        return {"kind": KINDS[type(value)], "fields": state}
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, tuple):
        return [_pack(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any, arrays: Any) -> Any:
    """The inverse of `_pack`."""
    if isinstance(value, list):
        return tuple(_unpack(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        array = arrays[value["array"]]
        _require(not np.isnan(array).any(), "an array holds NaN")
        return array
    return PARTS[value["kind"]](
        **{name: _unpack(item, arrays) for name, item in value["fields"].items()}
    )


def _unpack_format_1(header: dict[str, Any], arrays: Any) -> tuple[Method, Budget, Rescoring]:
    """Format 1 had the same four modes in every model, and published probabilities.

    It recorded nothing of what a changed score costs, so it gets the generic rescoring.
    """
    stored = header["method"]["fields"]
    evidence = _unpack(stored["evidence"], arrays)
    modes = modes_of(evidence)
    kept = [(PAST | CAMERA, CAMERA, PAST, 0).index(inputs) for inputs in modes]
    stored["modes"] = list(modes)
    if stored["combiner"]["kind"] == "correction":
        old = stored["combiner"]["fields"]
        stored["combiner"]["fields"] = {
            "forests": [old["forests"][old["forest_of"][mode]] for mode in kept],
            "blends": [old["blends"][mode] for mode in kept],
            "floor": old["floor"],
            "feature_ids": [feature.id for kind in evidence for feature in kind.features],
            "smoothing": old["steadiness"],
            "typical": old["typical"],
        }
    budget = _unpack(header["budget"], arrays).for_modes(kept)
    return (
        _unpack(header["method"], arrays),
        budget,
        Rescoring.generic(modes, len(header["classes"])),
    )


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _check(model: Model) -> None:
    """Raise an error unless the parts fit together, so that a bad file cannot fail mid-drive."""
    info, method, budget, count = model.info, model.method, model.budget, len(model.classes)
    _require(model.score_scale in SCORE_SCALES, "its score scale is unknown")
    _require(
        count and all(isinstance(name, str) for name in model.classes), "its classes are not names"
    )
    _require(
        set(info) >= _INFO_KEYS
        and "protocol" in info["settings"]
        and set(info["validation"]) >= {"folds", "figures"},
        "its record of training is incomplete",
    )
    _require(
        len(method.calibration.log_odds) == len(budget.lowest) == count
        and (budget.highest is None or len(budget.highest) == count)
        and budget.depths.shape == budget.losses.shape
        and budget.cuts(check_budget(budget.default)).shape == (len(method.modes), count)
        and model.rescoring.responses.shape == (len(method.modes), len(Response._fields), count),
        "its arrays do not fit its classes",
    )
    _require(method.modes == modes_of(method.evidence), "its modes do not fit its evidence")
    _require(np.isfinite(model.rescoring.responses).all(), "its rescoring is not finite")
    if isinstance(method.combiner, Correction):
        measured = tuple(feature.id for feature in method.features)
        _require(method.combiner.feature_ids == measured, "its trees read other features")
    for first in range(0, count, _TRIAL_CLASSES):
        view = _trial_view(range(count)[first : first + _TRIAL_CLASSES], model.scene_size)
        seen = _trial_looks(model.appearance.network, len(view)) if model.appearance else None
        for camera, past, looks in product((view.camera, None), (view.past, None), (seen, None)):
            with suppress(CannotJudgeError), np.errstate(all="ignore"):
                _try_frame(model, replace(view, camera=camera, past=past, looks=looks))


def _trial_looks(network: Network, count: int) -> Looks:
    _require(0 < network.side <= _MAX_CROP_SIDE, "its network's crops are too large")
    embedding = network.embed(np.ones((1, network.side, network.side, 3), np.float32))
    zeros = np.zeros(count)
    return Looks(embedding.repeat(count, axis=0), zeros, zeros == 0, zeros, zeros > 0)


def _trial_view(labels: range, scene_size: int) -> View:
    """Two overlapping boxes of each class, with all that any evidence needs."""
    count = 2 * len(labels)
    steps = np.arange(count, dtype=np.float64)
    return View(
        boxes=steps[:, None] + [100, 150, 200, 220],
        classes=np.repeat(labels, 2),
        scores=steps / count,
        poses=steps,
        camera=KITTI_CAMERA,
        stamp=0.0,
        scene=np.zeros(scene_size),
        past=Past(np.zeros((count, len(TrackEvidence.features))), steps),
    )


def _try_frame(model: Model, view: View) -> None:
    assessment = model.method.assess(view)
    published = model.rescoring.publish(view, assessment.mode, assessment.belief.support)
    model.method.explain(assessment, cuts=view.scores, rejected=np.arange(len(view)) == 0)
    results = [assessment.belief.probabilities, assessment.problem.energy.linear, published]
    _require(np.isfinite(results).all(), "it gives scores that are not finite")
