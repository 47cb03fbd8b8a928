from types import SimpleNamespace

import numpy as np
import pytest

from ctx_verifier.decision.pruning import Problem
from ctx_verifier.decision.qpbo import Energy
from ctx_verifier.evidence.examples import Boxes
from ctx_verifier.evidence.view import LOOKS
from ctx_verifier.training.budget import fit_budget
from ctx_verifier.training.data import Coverage, Fitted, HeldOut, TrainingSet
from ctx_verifier.training.folds import Folds

KEEP_ODDS = np.random.default_rng(0).normal(size=9000)


def cut(keep_odds, loss, sources=0, drives=9, track_length=1, inputs=0, mode=0):
    """The cut for some drives, in which each object has one box of the given keep log odds."""
    rows, none = np.arange(len(keep_odds)), np.zeros(0, int)
    problem = Problem(Energy(keep_odds, none, none, np.zeros(0)), rows < 0, (none, none))
    folds = Folds([], rows % drives, 0 * rows + sources, "", False)
    coverage = Coverage(rows, rows, 0 * rows, rows, rows, np.full(len(rows), 1 / track_length))
    fitted = Fitted(SimpleNamespace(modes=[mode]), [HeldOut(None, problem)])
    boxes = Boxes(rows, 0 * rows, keep_odds, rows > 0, rows >= 0)
    frames = [SimpleNamespace(view=SimpleNamespace(inputs=each)) for each in 0 * rows + inputs]
    data = TrainingSet([], ("car", "tram"), "driving", frames, boxes, coverage, folds)
    seen, absent = fit_budget(fitted, data, 0.01).cuts(loss)[0]
    assert absent < -1000
    return seen


@pytest.mark.parametrize("loss", [0.01, 0.05, 0.2])
def test_on_like_drives_most_of_the_budget_is_spent_and_no_more(loss):
    assert 0.5 * loss < np.mean(cut(KEEP_ODDS, loss) > KEEP_ODDS) <= loss


def test_losses_that_crowd_into_one_drive_leave_a_wider_margin():
    crowded = np.sort(KEEP_ODDS).reshape(9, -1).T.ravel()
    assert np.mean(cut(crowded, 0.01) > KEEP_ODDS) <= 0.005


def test_the_worst_source_sets_the_cut():
    weak = np.arange(len(KEEP_ODDS)) % 4 == 0
    keep_odds = KEEP_ODDS - 2 * weak
    assert 0 < np.mean(keep_odds[weak] < cut(keep_odds, 0.05, weak)) <= 0.05 / 3


def test_too_few_objects_cannot_show_that_pruning_is_safe():
    assert cut(KEEP_ODDS[:90], 0.01) < -1000


def test_few_drives_or_few_tracks_cannot_show_it_however_many_frames_they_have():
    assert cut(KEEP_ODDS, 0.01, drives=3) < -1000
    assert cut(KEEP_ODDS, 0.01, track_length=400) < -1000
    assert cut(KEEP_ODDS, 0.01, drives=5) < cut(KEEP_ODDS, 0.01, drives=20)


def test_with_looks_the_worst_source_still_keeps_to_the_budget():
    weak = np.arange(len(KEEP_ODDS)) % 4 == 0
    keep_odds = KEEP_ODDS - 2 * weak
    lost = np.mean(keep_odds[weak] < cut(keep_odds, 0.05, weak, inputs=LOOKS, mode=LOOKS))
    assert 0.05 / 3 < lost < 0.05


def test_frames_without_looks_do_not_thin_out_what_looks_lose():
    seen = np.arange(len(KEEP_ODDS)) % 2 == 0
    keep_odds = KEEP_ODDS + 100 * ~seen
    assert (
        0 < np.mean(keep_odds[seen] < cut(keep_odds, 0.05, inputs=LOOKS * seen, mode=LOOKS)) <= 0.05
    )
