import numpy as np
import pytest

from ctx_verifier.decision.method import Energy
from ctx_verifier.decision.pruning import Problem
from ctx_verifier.training.budget import Coverage, fit_budget
from ctx_verifier.training.folds import Folds
from ctx_verifier.training.held_out import Fitted
from ctx_verifier.training.pairs import Boxes
from support.examples import street_examples
from support.random_images import iou

WORTH = np.random.default_rng(0).normal(size=9000)


def test_coverage_counts_each_object_once_for_each_class_on_it():
    examples, rng = street_examples([0, 1], frames=10), np.random.default_rng(0)
    pruned, kept = [], {}
    for frame, example in enumerate(examples):
        example.view.classes = rng.integers(2, size=len(example.view))
        for box, label in zip(example.view.boxes, example.view.classes, strict=True):
            pruned.append(rng.random() < 0.5)
            for index, target in enumerate(example.labels.boxes):
                if iou(box, target) >= 0.3:
                    key = frame, index, label
                    kept[key] = kept.get(key, False) or not pruned[-1]
    coverage = Coverage.of(examples, 2)
    found = zip(coverage.frames, coverage.classes, coverage.lost(np.array(pruned)), strict=True)
    assert sorted(found) == sorted((key[0], key[2], not stays) for key, stays in kept.items())


def cut(worth, loss, sources=0, drives=9, track_length=1):
    """The cut for some drives, in which each object has one box of the given worth."""
    rows, none = np.arange(len(worth)), np.zeros(0, int)
    problem = Problem(Energy(worth, none, none, np.zeros(0)), rows < 0, (none, none))
    folds = Folds([], rows % drives, 0 * rows + sources, "", False)
    coverage = Coverage(rows, rows, 0 * rows, rows, np.full(len(rows), 1 / track_length))
    fitted = Fitted(None, None, [problem], [0] * 4)
    boxes = Boxes(rows, 0 * rows, worth, rows > 0, rows >= 0)
    seen, absent = fit_budget(fitted, coverage, boxes, 2, folds, 0.01).cuts(loss)[0]
    assert absent < -1000
    return seen


@pytest.mark.parametrize("loss", [0.01, 0.05, 0.2])
def test_on_like_drives_most_of_the_budget_is_spent_and_no_more(loss):
    assert 0.5 * loss < np.mean(cut(WORTH, loss) > WORTH) <= loss


def test_losses_that_crowd_into_one_drive_leave_a_wider_margin():
    crowded = np.sort(WORTH).reshape(9, -1).T.ravel()
    assert np.mean(cut(crowded, 0.01) > WORTH) <= 0.005


def test_the_worst_source_sets_the_cut():
    weak = np.arange(len(WORTH)) % 4 == 0
    worth = WORTH - 2 * weak
    assert 0 < np.mean(worth[weak] < cut(worth, 0.05, weak)) <= 0.05 / 3


def test_too_few_objects_cannot_show_that_pruning_is_safe():
    assert cut(WORTH[:90], 0.01) < -1000


def test_few_drives_or_few_tracks_cannot_show_it_however_many_frames_they_have():
    assert cut(WORTH, 0.01, drives=3) < -1000
    assert cut(WORTH, 0.01, track_length=400) < -1000
    assert cut(WORTH, 0.01, drives=5) < cut(WORTH, 0.01, drives=20)


def test_tracks_are_counted_once_in_each_drive():
    examples = street_examples([0, 1], frames=10)
    tracks = {
        (example.drive, example.labels.tracks[label], example.view.classes[box])
        for example in examples
        for box, label in np.argwhere(example.covers)
    }
    assert Coverage.of(examples, 2).track_shares.sum() == pytest.approx(len(tracks))
