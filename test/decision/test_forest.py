"""The forest, and the correction that is built on it."""

import numpy as np
import pytest

from ctx_verifier.arrays import sigmoid
from ctx_verifier.decision.correction import Correction
from ctx_verifier.decision.forest import Forest
from ctx_verifier.evidence.features import LOW_SCORE, ODD_SHAPE, UNSEEN
from ctx_verifier.frames import KITTI_CAMERA
from support.examples import view_of

FEATURES = np.random.default_rng(0).integers(-3, 4, (20, 3)).astype(float)  # often on a threshold


def random_forest(seed, trees=9):
    rng = np.random.default_rng(seed)
    columns, thresholds = rng.integers(3, size=(4, trees)), rng.integers(-2, 3, (4, trees))
    return Forest(columns, thresholds * 1.0, rng.normal(size=(trees, 16)), np.arange(trees) % 2)


def walk(forest, features):
    sums = np.zeros((forest.outputs.max() + 1, len(features)))
    for row, tree in np.ndindex(len(features), len(forest.leaves)):
        questions = zip(forest.columns[:, tree], forest.thresholds[:, tree], strict=True)
        leaf = sum(2**bit for bit, (k, edge) in enumerate(questions) if features[row, k] > edge)
        sums[forest.outputs[tree], row] += forest.leaves[tree, leaf]
    return sums


@pytest.mark.parametrize("rows", [1, 20])
def test_prediction_equals_walking_each_tree(rows):
    forest = random_forest(1, trees=300)
    np.testing.assert_allclose(forest.predict(FEATURES[:rows]), walk(forest, FEATURES[:rows]))


def test_forests_side_by_side_keep_their_outputs():
    first, second = random_forest(1), random_forest(2, trees=4)
    expected = np.vstack([walk(first, FEATURES), walk(second, FEATURES)])
    np.testing.assert_allclose(first.beside(second).predict(FEATURES), expected)


CORRECTION = Correction(
    forests=(random_forest(3), random_forest(4)),
    forest_of=(0, 0, 1, 1),
    blends=tuple(np.random.default_rng(5).normal(size=(4, 5, 2))),
    floor=-0.5,
    steadiness=np.array([1, 0, -0.25]),
    names=("score", "aspect ratio", "age"),
    reasons=(LOW_SCORE, ODD_SHAPE, UNSEEN),
    typical=np.array([1.5, 0.5, 2.5]),
)


@pytest.mark.parametrize("mode", range(4))
def test_the_correction_follows_its_equations_with_each_modes_own_parts(mode):
    classes, odds = np.arange(20) % 2, np.linspace(-4, 4, 20)
    view = view_of([[0, 0, 9, 9]] * 20, classes, camera=KITTI_CAMERA if mode < 2 else None)
    view.scores = odds / 2
    view.past = None if mode % 2 else FEATURES
    belief = CORRECTION.combine(view, sigmoid(odds), FEATURES)
    needed, true = walk(CORRECTION.forests[mode // 2], FEATURES)
    for row, (score, _, age) in enumerate(FEATURES):
        terms = [1, view.scores[row], np.arcsinh(view.scores[row]), score - age / 4, true[row]]
        expected = 1 / (1 + np.exp(-np.dot(CORRECTION.blends[mode][:, classes[row]], terms)))
        assert belief.probabilities[row] == pytest.approx(expected)
        assert belief.worth[row] == pytest.approx(max(odds[row], -0.5) + needed[row])


def test_blame_is_the_worth_regained_with_a_true_boxs_features():
    blame, forest = CORRECTION.blame(2, FEATURES), CORRECTION.forests[1]
    assert set(blame) == {ODD_SHAPE, UNSEEN}
    for column, reason in ((1, ODD_SHAPE), (2, UNSEEN)):
        mended = FEATURES.copy()
        mended[:, column] = CORRECTION.typical[column]
        regained = walk(forest, mended)[0] - walk(forest, FEATURES)[0]
        np.testing.assert_allclose(blame[reason], regained, atol=1e-9)
