"""The MRF's pairwise terms, the scene term and the SVM that rescores.

The poster omits its potentials, so these are our own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, logit, sigmoid
from ctx_verifier.decision.method import Belief, Combiner, Method
from ctx_verifier.decision.pruning import Coupling, Problem, join
from ctx_verifier.decision.qpbo import Energy, minimise
from ctx_verifier.errors import InputError, check_range
from ctx_verifier.evidence.calibration import fit_calibration
from ctx_verifier.evidence.examples import Boxes, Example, thirds
from ctx_verifier.evidence.view import CannotJudgeError, Evidence, Feature, View
from ctx_verifier.notices import MissingInput
from ctx_verifier.papers.inoue.context import FEATURES, WindowContext, fit_window_context
from ctx_verifier.reasons import MISFIT

# Smaller scene probabilities count as zero, which keeps the SVM's training matrix sparse.
FAINTEST_SCENE = 0.002
# The factors on them that are tried. A smaller one holds their many weights closer to zero.
_SCENE_SCALES = (0.03, 0.1, 0.3, 1.0)
BETAS = (0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0)  # The weights of the pairwise terms that are tried.
_LOSSES = np.array([0.01, 0.02, 0.05, 0.1])  # Shares of true windows at which betas are compared.
_TUNING_PAIRS = 400_000  # Frames are thinned to about this many pairs for that.
_JUNK_LOG_ODDS = -1.0  # The SVM does not learn from windows below this,
_ENOUGH_WINDOWS = 100  # if this many true ones, and this many false ones, are left.


@dataclass(frozen=True)
class MrfSettings:
    """Inoue et al.

    beta: the weight of the pairwise terms; None tunes it on held-out frames.
    horizon: the horizon's row, as a share of the image's height from the top.
    svm_c: the SVM's cost of an error.
    """

    beta: float | None = None
    horizon: float = 0.5
    svm_c: float = 1.0

    def __post_init__(self) -> None:
        if self.beta is not None:
            check_range("mrf.beta", self.beta, 0, 100, int, float)
        check_range("mrf.horizon", self.horizon, 0.01, 1, int, float)
        check_range("mrf.svm_c", self.svm_c, 0.0001, 1000, int, float)


@dataclass(frozen=True, eq=False)
class Scene(Evidence):
    """The frame's `size` scene probabilities, as features of each of its boxes."""

    size: int

    @property
    def features(self) -> tuple[Feature, ...]:
        """One for each class of the scene classifier."""
        return tuple(Feature(f"scene_{index}", "scene", MISFIT) for index in range(self.size))

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, size) the same row for every box."""
        if view.scene is None or view.scene.shape != (self.size,):
            raise CannotJudgeError(
                MissingInput(
                    "scene",
                    f"the model needs the {self.size} scene probabilities of the image, from the "
                    "ONNX classifier that it was trained with",
                )
            )
        if not np.isfinite(view.scene).all():
            raise CannotJudgeError(MissingInput("scene", "the scene probabilities are not finite"))
        return np.broadcast_to(view.scene, (len(view), self.size))


@dataclass(frozen=True, eq=False)
class WindowCoupling(Coupling):
    """Keeping two windows earns beta times their affinity: -beta a_ij (1 - y_i) (1 - y_j).

    An unlikely pair has a negative affinity, so the energy is not submodular. A pair weighs by its
    surer window's share of the frame, which keeps beta's meaning the same in a crowd.
    """

    context: WindowContext
    beta: float

    def energy(self, view: View, local: Floats) -> Energy:
        """An edge for every pair of windows."""
        weight = np.maximum(local[:, None], local) * (self.beta / (1 + local.sum()))
        reward = self.context.affinities(view).mean(axis=0) * weight
        first, second = np.nonzero(np.triu(reward))
        return Energy(reward.sum(axis=1), first, second, -reward[first, second])


@dataclass(frozen=True, eq=False)
class SvmRescorer(Combiner):
    """s = 1 / (1 + exp(-3 d)) for the decision value d.

    weights: (4,) for the local log odds and the three window features, shared by the classes.
    scene_weights: (classes, scenes); no columns for a model without a scene term.
    """

    weights: Floats
    scene_weights: Floats
    bias: float

    def combine(self, view: View, mode: int, local: Floats, evidence: Floats) -> Belief:
        """The poster prunes before it rescores, so the keep log odds are the local ones."""
        odds, windows, scene = (
            logit(local),
            evidence[:, : len(FEATURES)],
            evidence[0, len(FEATURES) :],
        )
        decision = self.weights[0] * odds + windows @ self.weights[1:]
        decision += self.scene_weights[view.classes] @ (scene * (scene >= FAINTEST_SCENE))
        return Belief.of(sigmoid(3 * (decision + self.bias)), local, odds)


def fit(examples: Sequence[Example], class_count: int, options: MrfSettings, seed: int) -> Method:
    """Beta and the SVM learn from the context of frames that the Cauchy models have not seen."""
    boxes = Boxes.of(examples)
    if len(np.unique(boxes.true[boxes.known])) < 2:
        raise InputError("the mrf method needs both true and false boxes to learn from")
    scenes = _scenes(examples)
    calibration = fit_calibration(*boxes.labelled(), class_count)
    odds = calibration.logits(boxes.scores, boxes.classes)
    local = np.split(sigmoid(odds), np.flatnonzero(np.diff(boxes.frames)) + 1)

    def fit_context(chosen: Sequence[Example]) -> WindowContext:
        return fit_window_context(chosen, class_count, options.horizon, seed)

    third = thirds(examples)
    by_third = [fit_context(list(compress(examples, third != held))) for held in range(3)]
    unseen = [by_third[held] for held in third]
    cases = zip(unseen, examples, local, strict=True)
    windows = np.concatenate([model.measure(each.view, own) for model, each, own in cases])
    features = np.column_stack([odds, windows])
    svm = _fit_svm(features, scenes, boxes, third, class_count, options.svm_c)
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
    likely = boxes.known & (odds > _JUNK_LOG_ODDS)
    enough = np.bincount(boxes.true[likely], minlength=2).min() >= _ENOUGH_WINDOWS
    return likely if enough else boxes.known


def _fit_svm(
    features: Floats, scenes: Floats, boxes: Boxes, third: Ints, class_count: int, cost: float
) -> SvmRescorer:
    """One SVM. A scene favours some classes over others, so it has weights for each class."""
    from scipy import sparse
    from sklearn.svm import LinearSVC  # Here, as verifying must not need it.

    known, width = _contenders(features[:, 0], boxes), features.shape[1]
    middle, spread = features[known].mean(axis=0), np.maximum(features[known].std(axis=0), 1e-6)
    strong = sparse.csr_matrix(scenes * (scenes >= FAINTEST_SCENE))[boxes.frames[known]].tocoo()
    columns = strong.col + boxes.classes[known][strong.row] * scenes.shape[1]
    shape = (known.sum(), class_count * scenes.shape[1])
    by_class = sparse.csr_matrix((strong.data, (strong.row, columns)), shape=shape)
    windows, true = sparse.csr_matrix((features[known] - middle) / spread), boxes.true[known]
    svm, parts = LinearSVC(C=cost, dual=False), third[boxes.frames[known]]

    def design(scale: float) -> Any:
        return sparse.hstack([windows, scale * by_class], format="csr")

    scale = 1.0
    if scenes.size:
        scale = min(_SCENE_SCALES, key=lambda each: _held_out_loss(svm, design(each), true, parts))
    svm.fit(design(scale), true)
    weights = svm.coef_[0, :width] / spread
    scene_weights = scale * svm.coef_[0, width:].reshape(class_count, scenes.shape[1])
    return SvmRescorer(weights, scene_weights, float(svm.intercept_[0] - weights @ middle))


def _held_out_loss(svm: Any, design: Any, true: Bools, parts: Ints) -> float:
    """The SVM's squared hinge loss on each part of the windows, when fitted on the others."""
    loss = 0.0
    for part in np.unique(parts):
        held = parts == part
        if len(np.unique(true[~held])) == 2:
            decision = svm.fit(design[~held], true[~held]).decision_function(design[held])
            margins = np.where(true[held], decision, -decision)
            loss += float(np.square(np.maximum(1 - margins, 0)).sum())
    return loss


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
            Problem.pairwise(each.view, own, WindowCoupling(context, 1.0))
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
