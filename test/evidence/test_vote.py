"""The default method's vote."""

from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier.evidence.examples import Boxes
from ctx_verifier.evidence.vote import (
    UNITS,
    InvariantVote,
    attributes,
    cell_centres,
    fit_invariant_vote,
)
from support.examples import first_box_only, street_examples, view_of


@pytest.fixture(scope="module")
def vote():
    return fit_invariant_vote(street_examples(range(4)), 2)


def test_attributes_by_hand():
    # The mean centre is (90, 47.5); scales are 20 and 10, and aspect ratios 4 and 1.
    found = attributes(np.array([[100.0, 60, 140, 70], [55, 25, 65, 35]])).T * UNITS
    expected = [[1.5, 0.875, np.log(20), np.log(4)], [-3, -1.75, np.log(10), 0]]
    assert found == pytest.approx(np.array(expected))


def test_a_vote_is_the_nearest_cell_of_the_two_classes_table():
    rng = np.random.default_rng(0)
    tables = rng.integers(256, size=(4, 5, 7, 3, 9), dtype=np.uint8)
    table_of, corners = np.array([[2, 0], [3, 1]]), rng.uniform(0, 300, (12, 2))
    view = view_of(np.c_[corners, corners + rng.uniform(5, 90, (12, 2))], rng.integers(2, size=12))
    votes, own = InvariantVote(tables, table_of).votes(view), attributes(view.boxes).T
    for j, i in np.ndindex(12, 12):
        squashed = (own[i] - own[j]) / (1 + np.abs(own[i] - own[j]))
        axes = zip(tables.shape[1:], squashed, strict=True)
        cell = tuple(np.abs(cell_centres(size) - value).argmin() for size, value in axes)
        table = tables[table_of[view.classes[j], view.classes[i]]]
        assert votes[j, i] * 255 == pytest.approx(table[cell], abs=1e-3)


def test_shifting_and_scaling_the_image_changes_nothing(vote):
    for example in street_examples([7], frames=10):
        view, local = example.view, np.linspace(0.2, 0.9, len(example.view))
        moved = replace(view, boxes=view.boxes * 2.5 + [300, -40, 300, -40], camera=None)
        assert vote.measure(moved, local) == pytest.approx(vote.measure(view, local), abs=1e-6)


def test_true_boxes_of_an_unseen_drive_get_higher_votes(vote):
    unseen = street_examples([8, 9])
    scores = np.concatenate([vote.measure(e.view, np.full(len(e.view), 0.5)) for e in unseen])
    boxes = Boxes.of(unseen)
    assert (scores[boxes.true].mean(0) > scores[boxes.known & ~boxes.true].mean(0) + 0.05).all()


def test_many_classes_share_few_tables():
    examples = street_examples([0, 1])
    rng = np.random.default_rng(0)
    for example in examples:
        example.view.classes = rng.integers(80, size=len(example.view))
    assert fit_invariant_vote(examples, 80).tables.nbytes < 200_000


def test_frames_of_one_box_teach_nothing():
    lone = list(map(first_box_only, street_examples([0], frames=5)))
    vote = fit_invariant_vote(lone, 1)
    assert vote.measure(lone[0].view, np.array([0.9])).tolist() == [[0.5]]
    assert np.unique(vote.tables).tolist() == [128]
