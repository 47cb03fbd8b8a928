"""Verify the boxes of any 2D object detector by how well they fit their context."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctx_verifier import notices
    from ctx_verifier.errors import InputError
    from ctx_verifier.frames import Camera, Detections, Frame, Verdict
    from ctx_verifier.model import Model
    from ctx_verifier.notices import Notice
    from ctx_verifier.recordings import Labels, Recording
    from ctx_verifier.training.adapt import adapt
    from ctx_verifier.training.settings import Settings
    from ctx_verifier.training.train import train
    from ctx_verifier.verifier import Verifier

__version__ = "0.2.0"
__all__ = [
    "Camera",
    "Detections",
    "Frame",
    "InputError",
    "Labels",
    "Model",
    "Notice",
    "Recording",
    "Settings",
    "Verdict",
    "Verifier",
    "adapt",
    "notices",
    "train",
]

_HOMES = {
    "Camera": "frames",
    "Detections": "frames",
    "Frame": "frames",
    "InputError": "errors",
    "Labels": "recordings",
    "Model": "model",
    "Notice": "notices",
    "Recording": "recordings",
    "Settings": "training.settings",
    "Verdict": "frames",
    "Verifier": "verifier",
    "adapt": "training.adapt",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` loads no NumPy and verifying loads no scikit-learn.
    if name == "notices":
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
