"""The forest, its fitting, and the correction that is built on it."""

import numpy as np
import pytest

from ctx_verifier.arrays import sigmoid
from ctx_verifier.decision.combiner import Correction
from ctx_verifier.decision.forest import Forest, Objective, fit_forest
from ctx_verifier.evidence.view import Feature
from ctx_verifier.reasons import LOW_SCORE, ODD_SHAPE, UNSEEN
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
    forests=tuple(map(random_forest, range(3, 7))),
    blends=tuple(np.random.default_rng(5).normal(size=(4, 5, 2))),
    floor=-0.5,
    smoothing=np.array([1, 0, -0.25]),
    feature_ids=("score", "aspect_ratio", "age"),
    typical=np.array([1.5, 0.5, 2.5]),
)


@pytest.mark.parametrize("mode", range(4))
def test_the_correction_follows_its_equations_with_each_modes_own_parts(mode):
    classes, odds = np.arange(20) % 2, np.linspace(-4, 4, 20)
    view = view_of([[0, 0, 9, 9]] * 20, classes)
    view.scores = odds / 2
    belief = CORRECTION.combine(view, mode, sigmoid(odds), FEATURES)
    needed, true = walk(CORRECTION.forests[mode], FEATURES)
    for row, (score, _, age) in enumerate(FEATURES):
        terms = [1, view.scores[row], np.arcsinh(view.scores[row]), score - age / 4, true[row]]
        expected = 1 / (1 + np.exp(-np.dot(CORRECTION.blends[mode][:, classes[row]], terms)))
        assert belief.probabilities[row] == pytest.approx(expected)
        assert belief.keep_log_odds[row] == pytest.approx(max(odds[row], -0.5) + needed[row])


def test_blame_is_the_keep_log_odds_regained_with_a_true_boxs_features():
    reasons = zip(CORRECTION.feature_ids, (LOW_SCORE, ODD_SHAPE, UNSEEN), strict=True)
    features = [Feature(name, "layout", reason) for name, reason in reasons]
    blame, forest = CORRECTION.blame(2, FEATURES, features), CORRECTION.forests[2]
    assert set(blame) == {ODD_SHAPE, UNSEEN}
    for column, reason in ((1, ODD_SHAPE), (2, UNSEEN)):
        mended = FEATURES.copy()
        mended[:, column] = CORRECTION.typical[column]
        regained = walk(forest, mended)[0] - walk(forest, FEATURES)[0]
        np.testing.assert_allclose(blame[reason], regained, atol=1e-9)


ROWS = 6000
SEEN, HELD_OUT = np.random.default_rng(0).normal(size=(2, ROWS, 4)).astype(np.float32)
ODDS, DRAWS = np.random.default_rng(1).normal(size=ROWS), np.random.default_rng(2).random(ROWS)
ONES = np.ones(ROWS)


def effect(features):
    return 3.0 * ((features[:, 0] > 0) & (features[:, 1] > 0)) - 1


LABELS = sigmoid(ODDS + effect(SEEN)) > DRAWS


def learned(labels=LABELS, weights=ONES, usable=(0, 1, 2, 3), features=SEEN):
    return fit_forest(
        features, [Objective(ODDS, labels, weights, np.array(usable), 60, 0.15)], seed=0
    )


def test_boosting_finds_a_known_correction_to_the_starting_odds():
    left = learned().predict(HELD_OUT)[0] - effect(HELD_OUT)
    assert np.mean(left**2) < 0.2 * effect(HELD_OUT).var()


def test_boosting_leaves_right_starting_odds_nearly_alone():
    assert np.abs(learned(sigmoid(ODDS) > DRAWS).predict(HELD_OUT)).mean() < 0.2


def test_boosting_reads_only_usable_columns():
    assert set(learned(usable=(1, 3)).columns.ravel()) == {1, 3}


def test_rows_of_no_weight_teach_nothing():
    weights = np.arange(ROWS) % 2
    flipped = learned(LABELS ^ (weights == 0), weights)
    np.testing.assert_array_equal(flipped.leaves, learned(LABELS, weights).leaves)
    assert not learned(weights=0 * ONES).predict(HELD_OUT).any()


def test_a_flag_among_constant_columns_is_learned():
    features = np.zeros((ROWS, 4), np.float32)
    features[:, 2] = flag = SEEN[:, 2] > 1
    forest = learned(sigmoid(ODDS - 2 * flag) > DRAWS, features=features)
    assert forest.predict(np.eye(4)[1:3])[0] == pytest.approx([0, -2], abs=0.3)
