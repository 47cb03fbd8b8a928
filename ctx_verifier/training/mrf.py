"""Fitting `--method mrf`: Inoue, Furuta, Yamasaki and Aizawa."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.context.calibration import sigmoid
from ctx_verifier.context.hoiem import WindowContext
from ctx_verifier.context.scene import Scene
from ctx_verifier.decision.method import Energy, Method
from ctx_verifier.decision.pruning import join, pose_problem
from ctx_verifier.decision.qpbo import minimise
from ctx_verifier.decision.svm import FAINTEST_SCENE, SvmRescorer
from ctx_verifier.decision.window_coupling import WindowCoupling
from ctx_verifier.errors import InputError
from ctx_verifier.training.calibration import fit_calibration
from ctx_verifier.training.examples import Example
from ctx_verifier.training.hoiem import fit_window_context
from ctx_verifier.training.pairs import Boxes, refusing_what_cannot_be_judged, thirds
from ctx_verifier.training.settings import Settings

BETAS = (0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
_LOSSES = np.array([0.01, 0.02, 0.05, 0.1])  # shares of true windows at which betas are compared
_TUNING_PAIRS = 400_000
_JUNK = -1.0  # local log odds
_ENOUGH = 100  # true and false windows above that


@refusing_what_cannot_be_judged()
def fit(examples: Sequence[Example], class_count: int, settings: Settings) -> Method:
    """Beta and the SVM learn from the context of frames that the Cauchy models have not seen."""
    options, boxes = settings.mrf, Boxes.of(examples)
    if len(np.unique(boxes.true[boxes.known])) < 2:
        raise InputError("the mrf method needs both true and false boxes to learn from")
    scenes = _scenes(examples)
    calibration = fit_calibration(*boxes.labelled(), class_count)
    odds = calibration.logits(boxes.scores, boxes.classes)
    local = np.split(sigmoid(odds), np.flatnonzero(np.diff(boxes.frames)) + 1)

    def fit_context(chosen: Sequence[Example]) -> WindowContext:
        return fit_window_context(chosen, class_count, options.horizon, settings.seed)

    third = thirds(examples)
    by_third = [fit_context(list(compress(examples, third != held))) for held in range(3)]
    unseen = [by_third[held] for held in third]
    cases = zip(unseen, examples, local, strict=True)
    windows = np.concatenate([model.measure(each.view, own) for model, each, own in cases])
    features = np.column_stack([odds, windows])
    svm = _fit_svm(features, scenes, boxes, class_count, options.svm_c)
    beta = options.beta
    if beta is None:
        beta = _tune_beta(examples, unseen, local, boxes, odds)

    context = fit_context(examples)
    evidence = (context, Scene(scenes.shape[1])) if scenes.size else (context,)
    return Method(calibration, evidence, svm, WindowCoupling(context, float(beta)))


def _scenes(examples: Sequence[Example]) -> Floats:
    """(frames, scenes) probabilities; no columns when no frame has any."""
    scenes = [np.zeros(0) if each.view.scene is None else each.view.scene for each in examples]
    if len({scene.shape for scene in scenes}) > 1 or not np.isfinite(scenes).all():
        raise InputError("a scene term needs one classifier's probabilities for every frame")
    return np.array(scenes)


def _contenders(odds: Floats, boxes: Boxes) -> Bools:
    """The poster's SVM sees what pruning leaves; ours leaves out windows that are plain junk."""
    likely = boxes.known & (odds > _JUNK)
    enough = np.bincount(boxes.true[likely], minlength=2).min() >= _ENOUGH
    return likely if enough else boxes.known


def _fit_svm(
    features: Floats, scenes: Floats, boxes: Boxes, class_count: int, cost: float
) -> SvmRescorer:
    """One SVM. A scene favours some classes over others, so it has weights for each class."""
    known, width = _contenders(features[:, 0], boxes), features.shape[1]
    middle, spread = features[known].mean(axis=0), np.maximum(features[known].std(axis=0), 1e-6)
    strong = sparse.csr_matrix(scenes * (scenes >= FAINTEST_SCENE))[boxes.frames[known]].tocoo()
    columns = strong.col + boxes.classes[known][strong.row] * scenes.shape[1]
    shape = (known.sum(), class_count * scenes.shape[1])
    by_class = sparse.csr_matrix((strong.data, (strong.row, columns)), shape=shape)
    design = sparse.hstack([sparse.csr_matrix((features[known] - middle) / spread), by_class])
    svm = LinearSVC(C=cost, dual=False).fit(design, boxes.true[known])
    weights = svm.coef_[0, :width] / spread
    scene_weights = svm.coef_[0, width:].reshape(class_count, scenes.shape[1])
    return SvmRescorer(weights, scene_weights, float(svm.intercept_[0] - weights @ middle))


def _tune_beta(
    examples: Sequence[Example],
    contexts: Sequence[WindowContext],
    local: Sequence[Floats],
    boxes: Boxes,
    odds: Floats,
) -> float:
    """The beta that keeps the fewest false windows at equal losses of true ones."""
    step = int((np.bincount(boxes.frames) ** 2).sum()) // _TUNING_PAIRS + 1
    frames = zip(examples[::step], contexts[::step], local[::step], strict=True)
    pairwise = join(
        [
            pose_problem(each.view, own, np.zeros(len(own)), WindowCoupling(context, 1.0))
            for each, context, own in frames
        ]
    ).energy
    rows = boxes.frames % step == 0
    true, false = boxes.true[rows], (boxes.known & ~boxes.true)[rows]
    if not true.any():
        return 0.0
    return min(BETAS, key=lambda beta: _false_kept(pairwise, beta, odds[rows], true, false))


def _false_kept(pairwise: Energy, beta: float, odds: Floats, true: Bools, false: Bools) -> float:
    linear, weights = odds + beta * pairwise.linear, beta * pairwise.weights
    # These cuts would lose about the wanted shares; interpolation makes the losses equal.
    shares = np.concatenate([[0], _LOSSES / 2, _LOSSES, 1.5 * _LOSSES[-1:]])
    lost, kept = [0.0], [float(false.sum())]
    for cut in np.quantile(linear[true], np.unique(shares)):
        pruned = minimise(Energy(linear - cut, pairwise.first, pairwise.second, weights))
        lost.append(float(pruned[true].mean()))
        kept.append(float((false & ~pruned).sum()))
    return float(np.interp(_LOSSES, np.maximum.accumulate(lost), kept).mean())
