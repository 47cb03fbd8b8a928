"""The trained state and its file: a zip of plain arrays with a JSON header, and no pickle."""

from __future__ import annotations

import hashlib
import json
import os
import pkgutil
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ctx_verifier import context, decision
from ctx_verifier.atomic import atomic_output
from ctx_verifier.decision.budget import Budget
from ctx_verifier.decision.method import Method
from ctx_verifier.decision.rescoring import Rescoring
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera
from ctx_verifier.model_check import check_info, check_parts, require
from ctx_verifier.parts import pack, unpack
from ctx_verifier.recordings import Recording
from ctx_verifier.screening import SCORE_SCALES

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 1 << 30
BUNDLED = Path(__file__).with_name("bundled.npz")


class _UnsupportedError(Exception):
    """The file may be sound, but this release does not read it."""


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that verifying needs, and a record of where it came from.

    classes: canonical names; other classes pass unchanged.
    score_scale: "probability", "logit" or "margin".
    camera: the camera that it was trained on; None when it is tied to none.
    info: plain JSON: `method`, `sequences`, `fingerprints`, `settings`, `validation`, `warnings`.
    """

    classes: tuple[str, ...]
    score_scale: str
    camera: Camera | None
    method: Method
    budget: Budget
    rescoring: Rescoring
    info: dict[str, Any]

    @classmethod
    def bundled(cls) -> Model:
        """The model that comes with the package."""
        return cls.load(BUNDLED)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        """Read a model file. Raises InputError if it is missing, damaged or too new."""
        _import_parts()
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
        if header["format_version"] > FORMAT_VERSION:
            raise _UnsupportedError(
                f"the model has format version {header['format_version']}, and this release reads "
                f"up to {FORMAT_VERSION}: upgrade ctx_verifier"
            )
        require(header["format_version"] >= 1, "it has no format version")
        require(header["score_scale"] in SCORE_SCALES, "its score scale is unknown")
        require(isinstance(header["classes"], list), "its classes are not a list")
        check_info(header["info"])
        method = unpack(header["method"], arrays)
        if header["format_version"] == 1:
            # It published probabilities, and so recorded nothing of what a changed score costs.
            rescoring = Rescoring.generic(len(header["classes"]), method.uses_history)
        else:
            rescoring = unpack(header["rescoring"], arrays)
        model = cls(
            tuple(header["classes"]),
            header["score_scale"],
            None if header["camera"] is None else Camera(*header["camera"]),
            method,
            unpack(header["budget"], arrays),
            rescoring,
            header["info"],
        )
        check_parts(model.classes, model.method, model.budget, model.rescoring)
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, whole or not at all."""
        arrays: dict[str, Any] = {}
        header = {
            "format_version": FORMAT_VERSION,
            "classes": self.classes,
            "score_scale": self.score_scale,
            "camera": self.camera and (self.camera.width, self.camera.height),
            "method": pack(self.method, arrays),
            "budget": pack(self.budget, arrays),
            "rescoring": pack(self.rescoring, arrays),
            "info": self.info,
        }
        arrays["header"] = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
        with atomic_output(Path(path)) as draft, draft.open("wb") as file:
            np.savez_compressed(file, **arrays)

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


def _import_parts() -> None:
    for package in (context, decision):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            import_module(module.name)
