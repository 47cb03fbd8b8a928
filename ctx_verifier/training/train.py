"""From labelled recordings to a model: fit, cross-validate, and set the recall budget."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import compress

import numpy as np

from ctx_verifier.decision.method import Method
from ctx_verifier.decision.pruning import join, prune
from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.label_check import check_labels
from ctx_verifier.evaluation.matching import BOX_RULES
from ctx_verifier.evidence.appearance import Appearance
from ctx_verifier.evidence.examples import Example
from ctx_verifier.evidence.network import Network
from ctx_verifier.evidence.view import CAMERA, CannotJudgeError
from ctx_verifier.frames import canonical_class
from ctx_verifier.model import Model, fingerprint
from ctx_verifier.papers.inoue import method as inoue
from ctx_verifier.papers.oramas import method as oramas
from ctx_verifier.recordings import DONT_CARE, Recording
from ctx_verifier.screening import scale_for_fitting
from ctx_verifier.training import context
from ctx_verifier.training.budget import fit_budget
from ctx_verifier.training.data import Fitted, HeldOut, TrainingSet, common_camera
from ctx_verifier.training.rescoring import fit_rescoring
from ctx_verifier.training.settings import Settings
from ctx_verifier.training.validation import training_warnings, validation_figures
from ctx_verifier.workers import ONE_WORKER, Workers

Fit = Callable[[Sequence[Example]], Method]


def train(
    recordings: Sequence[Recording],
    settings: Settings | None = None,
    *,
    network: Model | Network | None = None,
    progress: bool = False,
) -> Model:
    """Fit a model to labelled recordings. It knows the classes that are detected and labelled.

    network: for recordings with images, the model whose appearance network to use; the bundled one
        when None. The new model holds a copy, and so takes on its licence.
    """
    settings = settings or Settings()
    workers = Workers(settings.jobs, progress)
    frames = [frame for recording in recordings for frame in recording.frames]
    has_images = any(run.images for run in recordings) or any(f.image is not None for f in frames)
    looks = has_images and settings.method == "context" and "appearance" not in settings.without
    network = (network or Model.bundled()) if looks else None
    data, scale = training_set(recordings, settings, _network_of(network), workers)

    fitted = _cross_fit(data, settings, workers)
    budget = fit_budget(fitted, data, settings.max_recall_loss)
    rescoring, published = fit_rescoring(fitted, data)

    cuts = budget.cuts(budget.default)[0, data.boxes.classes]
    figures = validation_figures(data, published, prune(fitted.held_out[0].problem, cuts))
    info = {
        "method": settings.method,
        "sequences": sorted({recording.name for recording in recordings}),
        "fingerprints": sorted({fingerprint(recording) for recording in recordings}),
        "settings": {name: value for name, value in asdict(settings).items() if name != "jobs"},
        "validation": {"folds": data.folds.description, "figures": figures},
        "warnings": training_warnings(data, figures, settings.method, budget, rescoring),
    }
    if data.appearance and isinstance(network, Model) and "licence" in network.info:
        info["licence"] = network.info["licence"]
    # The papers' methods always read pixel positions; the default one only through placement.
    tied_to_camera = settings.method != "context" or fitted.method.modes[0] & CAMERA
    camera = common_camera(frames) if tied_to_camera else None
    return Model(data.classes, scale, camera, fitted.method, budget, rescoring, info)


def training_set(
    recordings: Sequence[Recording],
    settings: Settings,
    network: Network | None = None,
    workers: Workers = ONE_WORKER,
) -> tuple[TrainingSet, str]:
    """Check the recordings, and match their boxes. Also returns their score scale."""
    frames = [frame for recording in recordings for frame in recording.frames]
    classes, scale = _classes(recordings), scale_for_fitting(frames, settings.score_scale)
    check_labels(recordings)
    appearance = Appearance.of(network, classes) if network else None
    rules = BOX_RULES[settings.protocol]
    return TrainingSet.of(recordings, classes, scale, rules, appearance, workers), scale


def _network_of(given: Model | Network | None) -> Network | None:
    if not isinstance(given, Model):
        return given
    if given.appearance is None:
        raise InputError("the model that is to give its network has none; `build` makes one")
    return given.appearance.network


def _classes(recordings: Sequence[Recording]) -> tuple[str, ...]:
    detected: set[str] = set()
    labelled: set[str] = set()
    for recording in recordings:
        if recording.labels is None or (recording.frames and not recording.labelled):
            raise InputError(f"{recording.name}: has no labels to train on")
        detected.update(*(frame.detections.classes for frame in recording.frames))
        labelled.update(*(labels.classes for labels in recording.labelled.values()))
    found, known = ({canonical_class(name) for name in names} for names in (detected, labelled))
    classes = (found & known) - {DONT_CARE}
    if not classes:
        raise InputError(
            f"the labels match no detections: the detected classes are {sorted(found)[:10]}, "
            f"and the labelled ones {sorted(known)[:10]}"
        )
    return tuple(sorted(classes))


def _cross_fit(data: TrainingSet, settings: Settings, workers: Workers) -> Fitted:
    """Fit the chosen method on everything, and judge each fold by a fit on the others."""
    if settings.method == "context":
        return context.cross_fit(data, settings, workers)
    class_count, seed = len(data.classes), settings.seed
    fits: dict[str, Fit] = {
        "cautious": partial(
            oramas.fit, class_count=class_count, options=settings.cautious, seed=seed
        ),
        "mrf": partial(inoue.fit, class_count=class_count, options=settings.mrf, seed=seed),
    }
    fit, examples, splits = fits[settings.method], data.examples, data.folds.splits
    calls = [
        (fit, list(compress(examples, split.train)), list(compress(examples, split.test)))
        for split in splits
    ]
    (method, _), *results = workers.map("fitting", _fit_and_assess, [(fit, examples, []), *calls])
    by_example: dict[int, HeldOut] = {}
    for split, (_, frames) in zip(splits, results, strict=True):
        by_example.update(zip(np.flatnonzero(split.test).tolist(), frames, strict=True))
    supports, problems = zip(*(by_example[index] for index in range(len(examples))), strict=True)
    return Fitted(method, [HeldOut(np.concatenate(supports), join(problems))])


def _fit_and_assess(
    fit: Fit, training: Sequence[Example], test: Sequence[Example]
) -> tuple[Method, list[HeldOut]]:
    try:
        method = fit(training)
        assessments = (method.assess(example.view) for example in test)
        return method, [HeldOut(each.belief.support, each.problem) for each in assessments]
    except CannotJudgeError as error:  # At run time such a frame would pass unchanged.
        raise InputError(f"cannot train: {error.notice}") from None
