"""From labelled recordings to a model: fit, cross-validate, and set the recall budget."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial

from ctx_verifier.decision.pruning import prune
from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.label_check import check_labels
from ctx_verifier.evaluation.matching import BOX_RULES
from ctx_verifier.frames import Camera, Frame, canonical_class
from ctx_verifier.model import Model, fingerprint
from ctx_verifier.recordings import DONT_CARE, Recording
from ctx_verifier.screening import scale_for_fitting
from ctx_verifier.training import cautious, context, mrf
from ctx_verifier.training.budget import Coverage, fit_budget
from ctx_verifier.training.examples import examples_of
from ctx_verifier.training.folds import FOLDS, GAP_SECONDS, make_folds
from ctx_verifier.training.held_out import Fitted, cross_fit
from ctx_verifier.training.pairs import Boxes
from ctx_verifier.training.rescoring import fit_rescoring
from ctx_verifier.training.settings import Settings
from ctx_verifier.training.validation import (
    ranking_warnings,
    restraint_warnings,
    validation_figures,
)
from ctx_verifier.workers import Workers

_CROSS_FITS: dict[str, Callable[..., Fitted]] = {
    "context": context.cross_fit,
    "cautious": partial(cross_fit, cautious.fit),
    "mrf": partial(cross_fit, mrf.fit),
}


def train(
    recordings: Sequence[Recording], settings: Settings | None = None, *, progress: bool = False
) -> Model:
    """Fit a model to labelled recordings. It knows the classes that are detected and labelled."""
    settings = settings or Settings()
    frames = [frame for recording in recordings for frame in recording.frames]
    classes, scale = _classes(recordings), scale_for_fitting(frames, settings.score_scale)
    check_labels(recordings)
    rules = BOX_RULES[settings.protocol]
    examples = [
        example
        for drive, recording in enumerate(recordings)
        for example in examples_of(recording, drive, classes, scale, rules)
    ]
    folds = make_folds(examples, recordings)
    boxes = Boxes.of(examples)
    if not boxes.true.any():
        raise InputError("the labels match no detections: no box lies on an object of its class")

    workers = Workers(settings.jobs, progress)
    fitted = _CROSS_FITS[settings.method](examples, folds, len(classes), settings, workers)
    coverage, loss = Coverage.of(examples, len(classes)), settings.max_recall_loss
    budget = fit_budget(fitted, coverage, boxes, len(classes), folds, loss)
    pruned = prune(fitted.problems[0], budget.cuts(loss)[0, boxes.classes])
    rescoring, published = fit_rescoring(
        fitted, examples, boxes, coverage, folds, len(classes), rules
    )
    figures = validation_figures(recordings, examples, classes, rules, published, pruned, coverage)

    warnings = ranking_warnings(figures, settings.method)
    warnings += restraint_warnings(classes, budget, rescoring)
    if folds.by_time and any(frame.stamp is not None for frame in frames):
        warnings.append(
            f"with fewer than {FOLDS} sequences, validation used blocks of time with gaps of up to "
            f"{GAP_SECONDS:g} s: on other drives, gains may be smaller and losses larger"
        )
    info = {
        "method": settings.method,
        "sequences": sorted({recording.name for recording in recordings}),
        "fingerprints": sorted({fingerprint(recording) for recording in recordings}),
        "settings": {name: value for name, value in asdict(settings).items() if name != "jobs"},
        "validation": {"folds": folds.description, "figures": figures},
        "warnings": warnings,
    }
    return Model(classes, scale, common_camera(frames), fitted.method, budget, rescoring, info)


def _classes(recordings: Sequence[Recording]) -> tuple[str, ...]:
    detected: set[str] = set()
    labelled: set[str] = set()
    for recording in recordings:
        if recording.labels is None or (recording.frames and not recording.labelled):
            raise InputError(f"{recording.name}: has no labels to train on")
        detected.update(*(frame.detections.classes for frame in recording.frames))
        labelled.update(*(labels.classes for labels in recording.labelled.values()))
    found, known = ({canonical_class(name) for name in names} for names in (detected, labelled))
    if not found & known - {DONT_CARE}:
        raise InputError(
            f"the labels match no detections: the detected classes are {sorted(found)[:10]}, "
            f"and the labelled ones {sorted(known)[:10]}"
        )
    return tuple(sorted(found & known - {DONT_CARE}))


def common_camera(frames: Sequence[Frame]) -> Camera | None:
    """The one camera that saw every frame, if there is one."""
    first, cameras = (
        next((frame.camera for frame in frames), None),
        {frame.camera for frame in frames},
    )
    return first if first and all(each and first.resembles(each) for each in cameras) else None
