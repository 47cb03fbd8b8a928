import numpy as np
import pytest

from ctx_verifier.arrays import sigmoid
from ctx_verifier.training.boosting import Goal, fit_forest

ROWS = 6000
FEATURES, UNSEEN = np.random.default_rng(0).normal(size=(2, ROWS, 4)).astype(np.float32)
ODDS, DRAWS = np.random.default_rng(1).normal(size=ROWS), np.random.default_rng(2).random(ROWS)
ONES = np.ones(ROWS)


def effect(features):
    return 3.0 * ((features[:, 0] > 0) & (features[:, 1] > 0)) - 1


LABELS = sigmoid(ODDS + effect(FEATURES)) > DRAWS


def learned(labels=LABELS, weights=ONES, usable=(0, 1, 2, 3), features=FEATURES):
    return fit_forest(features, [Goal(ODDS, labels, weights, np.array(usable), 60, 0.15)], seed=0)


def test_it_finds_a_known_correction_to_the_starting_odds():
    left = learned().predict(UNSEEN)[0] - effect(UNSEEN)
    assert np.mean(left**2) < 0.2 * effect(UNSEEN).var()


def test_it_leaves_right_starting_odds_nearly_alone():
    assert np.abs(learned(sigmoid(ODDS) > DRAWS).predict(UNSEEN)).mean() < 0.2


def test_it_reads_only_usable_columns():
    assert set(learned(usable=(1, 3)).columns.ravel()) == {1, 3}


def test_rows_of_no_weight_teach_nothing():
    weights = np.arange(ROWS) % 2
    flipped = learned(LABELS ^ (weights == 0), weights)
    np.testing.assert_array_equal(flipped.leaves, learned(LABELS, weights).leaves)
    assert not learned(weights=0 * ONES).predict(UNSEEN).any()


def test_a_flag_among_constant_columns_is_learned():
    features = np.zeros((ROWS, 4), np.float32)
    features[:, 2] = flag = FEATURES[:, 2] > 1
    forest = learned(sigmoid(ODDS - 2 * flag) > DRAWS, features=features)
    assert forest.predict(np.eye(4)[1:3])[0] == pytest.approx([0, -2], abs=0.3)
