import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ctx_verifier.arrays import sigmoid
from ctx_verifier.decision.correction import blended, terms_of
from ctx_verifier.training.blend import choose_blend
from ctx_verifier.training.pairs import Boxes

ROWS = 8000
ODDS, HINT, NOISE, MORE_NOISE = 2 * np.random.default_rng(0).normal(size=(4, ROWS))
TRUE = sigmoid(ODDS + HINT) > np.random.default_rng(1).random(ROWS)
ZEROS, HALVES = np.zeros(ROWS, int), np.arange(ROWS) % 2
RAW = [0, 0]  # the weights of the steadied score and the trees


def blend_of(trees, classes=ZEROS, sources=ZEROS, true=TRUE, scores=3 + ODDS):
    boxes = Boxes(ZEROS, classes, scores, true, ZEROS == 0)
    terms = terms_of(scores, ODDS + NOISE / 8, np.array([ZEROS, trees]))
    blend = choose_blend(terms, boxes, ZEROS == 0, sources, ZEROS, 2)
    return blend[3:].T.tolist(), blended(blend, terms, classes)[0]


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
