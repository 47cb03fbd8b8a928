import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from ctx_verifier.arrays import sigmoid
from ctx_verifier.decision.combiner import SMOOTHED, Terms
from ctx_verifier.evidence.examples import Boxes
from ctx_verifier.training.blend import choose_blend, fit_lines
from ctx_verifier.training.data import TrainingSet
from ctx_verifier.training.folds import Folds

ROWS = 8000
ODDS, HINT, NOISE, MORE_NOISE = 2 * np.random.default_rng(0).normal(size=(4, ROWS))
TRUE = sigmoid(ODDS + HINT) > np.random.default_rng(1).random(ROWS)
ZEROS, HALVES = np.zeros(ROWS, int), np.arange(ROWS) % 2
RAW = [0, 0]  # the weights of the smoothed score and the trees


def blend_of(trees, classes=ZEROS, sources=ZEROS, true=TRUE, scores=3 + ODDS, drives=ZEROS):
    """The chosen weights and the probabilities that they give. Each box has a frame of its own."""
    boxes = Boxes(np.arange(ROWS), classes, scores, true, ZEROS == 0)
    folds = Folds([], drives, sources, "", False)
    data = TrainingSet([], ("car", "pedestrian"), "driving", [], boxes, None, folds)
    terms = Terms(classes, scores, sigmoid(scores), ODDS + NOISE / 8, np.array([ZEROS, trees]))
    blend = choose_blend(terms, ZEROS == 0, data)
    return blend[SMOOTHED:].T.tolist(), terms.belief(blend, floor=0).probabilities


def test_noise_gets_no_say():
    assert blend_of(MORE_NOISE)[0] == [RAW, RAW]


def test_a_real_hint_ranks_better():
    _, scores = blend_of(HINT)
    assert roc_auc_score(TRUE, scores) > roc_auc_score(TRUE, ODDS + HINT) - 0.005


def test_scores_that_are_too_sure_come_out_calibrated():
    _, scores = blend_of(MORE_NOISE, scores=ODDS / 4 + 1)
    for low in (0, 0.25, 0.5, 0.75):
        band = (low <= scores) & (scores < low + 0.25)
        assert TRUE[band].mean() == pytest.approx(scores[band].mean(), abs=0.04)


def test_a_detector_that_is_calibrated_and_not_helped_keeps_its_very_scores():
    true = sigmoid(ODDS) > np.random.default_rng(2).random(ROWS)
    assert blend_of(MORE_NOISE, true=true, scores=ODDS)[1] == pytest.approx(sigmoid(ODDS))


def test_a_class_that_the_trees_harm_keeps_its_ranking():
    (helped, harmed), _ = blend_of(np.where(HALVES, -HINT, HINT), classes=HALVES)
    assert helped[1] > 0
    assert harmed == RAW


def test_a_gain_on_one_source_does_not_buy_a_loss_on_another():
    sources = (np.arange(ROWS) % 3 == 0).astype(int)
    trees = np.where(sources, -HINT, HINT)
    assert blend_of(trees)[0][0][1] > 0
    assert blend_of(trees, sources=sources)[0][0] == RAW


def test_without_false_boxes_the_ranking_is_kept():
    assert blend_of(HINT, true=ZEROS == 0)[0] == [RAW, RAW]


def test_a_long_drive_has_about_the_say_of_a_short_one():
    short = np.arange(ROWS) < 500
    true = (np.arange(ROWS) % 10 == 0) == short  # A tenth of the short drive, the rest of the long.
    _, probabilities = blend_of(MORE_NOISE, true=true, drives=short.astype(int))
    assert probabilities.mean() == pytest.approx((0.1 + 0.9) / 2, abs=0.02)


RNG = np.random.default_rng(0)
VALUES, CLASSES, WEIGHTS = RNG.normal(5, 2, 6000), np.arange(6000) % 2, RNG.uniform(0, 2, 6000)
LABELS = sigmoid(np.where(CLASSES, VALUES - 4, VALUES / 2 - 3)) > RNG.random(6000)


def sklearn_line(rows):
    fitted = LogisticRegression(C=1e6, tol=1e-8).fit(
        VALUES[rows, None], LABELS[rows], WEIGHTS[rows]
    )
    return pytest.approx([fitted.intercept_[0], fitted.coef_[0, 0]], abs=0.01)


def test_a_weak_ridge_gives_each_class_its_own_logistic_fit():
    lines = fit_lines(VALUES, LABELS, CLASSES, 2, WEIGHTS, ridge=1e-3)
    assert np.transpose(lines).tolist() == [sklearn_line(CLASSES == 0), sklearn_line(CLASSES == 1)]


def test_a_strong_ridge_gives_every_class_the_shared_fit_also_one_without_boxes():
    lines = fit_lines(VALUES, LABELS, CLASSES, 3, WEIGHTS, ridge=1e9)
    assert np.transpose(lines).tolist() == [sklearn_line(CLASSES >= 0)] * 3


def test_a_line_never_reverses_the_ranking():
    assert (fit_lines(-VALUES, LABELS, CLASSES, 2, WEIGHTS, ridge=1).slopes > 0).all()
