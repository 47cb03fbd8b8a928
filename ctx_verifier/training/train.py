"""Training."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from importlib import import_module

import numpy as np

from ctx_verifier.decision.budget import Budget
from ctx_verifier.frames import canonical_class
from ctx_verifier.model import Model, fingerprint
from ctx_verifier.recordings import Recording
from ctx_verifier.training.examples import examples_of
from ctx_verifier.training.settings import Settings


def train(
    recordings: Sequence[Recording], settings: Settings | None = None, *, progress: bool = False
) -> Model:
    """Fit a model to labelled recordings."""
    settings = settings or Settings()
    frames = [frame for recording in recordings for frame in recording.frames]
    classes = sorted({canonical_class(n) for frame in frames for n in frame.detections.classes})
    scores = np.concatenate([frame.detections.scores for frame in frames])
    scale = settings.score_scale or ("probability" if 0 <= scores.min() <= scores.max() <= 1 else "logit")
    examples = [
        example
        for drive, recording in enumerate(recordings)
        for example in examples_of(recording, drive, classes, scale, settings.protocol)
    ]
    method = import_module(f"ctx_verifier.training.{settings.method}").fit(examples, len(classes), settings)
    shape = (2, len(classes), 1)
    info = {
        "method": settings.method,
        "sequences": [recording.name for recording in recordings],
        "fingerprints": [fingerprint(recording) for recording in recordings],
        "settings": asdict(settings),
        "validation": {},
        "warnings": [],
    }
    budget = Budget(np.zeros(shape), np.zeros(shape), settings.max_recall_loss)
    return Model(tuple(classes), scale, frames[0].camera, method, budget, info)
