import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ctx_verifier.context.calibration import sigmoid
from ctx_verifier.decision.correction import blended
from ctx_verifier.training.blend import choose_blend
from ctx_verifier.training.pairs import Boxes

ROWS = 8000
ODDS, HINT, NOISE, MORE_NOISE = 2 * np.random.default_rng(0).normal(size=(4, ROWS))
TRUE = sigmoid(ODDS + HINT) > np.random.default_rng(1).random(ROWS)
ZEROS, HALVES = np.zeros(ROWS, int), np.arange(ROWS) % 2
RAW = [0, 1, 0, 0]


def blend_of(trees, classes=ZEROS, sources=ZEROS, true=TRUE):
    boxes, terms = Boxes(ZEROS, classes, ODDS, true, ZEROS == 0), np.array([ODDS, NOISE, trees])
    blend = choose_blend(terms, boxes, ZEROS == 0, sources, 2)
    return blend.T.tolist(), blended(blend, terms, classes)


def test_noise_gets_no_say():
    assert blend_of(MORE_NOISE)[0] == [RAW, RAW]


def test_a_real_hint_ranks_better_and_stays_calibrated():
    _, scores = blend_of(HINT)
    assert roc_auc_score(TRUE, scores) > roc_auc_score(TRUE, ODDS + HINT) - 0.005
    for low in (0, 0.25, 0.5, 0.75):
        band = (low <= scores) & (scores < low + 0.25)
        assert TRUE[band].mean() == pytest.approx(scores[band].mean(), abs=0.04)


def test_a_class_that_the_trees_harm_keeps_its_ranking():
    (helped, harmed), _ = blend_of(np.where(HALVES, -HINT, HINT), classes=HALVES)
    assert helped[3] > 0
    assert harmed == RAW


def test_a_gain_on_one_source_does_not_buy_a_loss_on_another():
    sources = (np.arange(ROWS) % 3 == 0).astype(int)
    trees = np.where(sources, -HINT, HINT)
    assert blend_of(trees)[0][0][3] > 0
    assert blend_of(trees, sources=sources)[0][0] == RAW


def test_without_false_boxes_the_ranking_is_kept():
    assert blend_of(HINT, true=ZEROS == 0)[0] == [RAW, RAW]
