"""Eq. 1 and Eq. 4, worked by hand and against the literal implementation."""

import numpy as np
import pytest

from ctx_verifier.evidence.wvrn import aggressive, cautious
from support.literal_cautious import wvrn

# Row j, column i: what j says of i. The diagonal must never be read.
VOTES = np.array([[9, 0.2, 0.8], [0.3, 9, 0.4], [0.6, 0.9, 9]])
LOCAL = np.array([0.9, 0.6, 0.3])


def test_aggressive_by_hand():
    expected = [(0.18 + 0.18) / 0.9, (0.18 + 0.27) / 1.2, (0.72 + 0.24) / 1.5]
    assert aggressive(VOTES, LOCAL) == pytest.approx(expected)


def test_cautious_by_hand():
    # Box 0 is known first and promotes 2. Both vote on 1. Then 2 alone rescores 0.
    assert cautious(VOTES, LOCAL) == pytest.approx([0.6, (0.18 + 0.27) / 1.2, 0.8])


@pytest.mark.parametrize("infer", [aggressive, cautious])
def test_a_box_with_no_voter_keeps_its_local_probability(infer):
    assert infer(VOTES[:1, :1], LOCAL[:1]).tolist() == [0.9]
    near = np.array([[1, 0, 1], [0, 1, 0], [1, 0, 1]], dtype=bool)
    assert infer(VOTES, LOCAL, near) == pytest.approx([0.6, 0.6, 0.8])


@pytest.mark.parametrize("infer", [aggressive, cautious])
def test_voters_with_no_weight_give_no_nan(infer):
    assert np.isfinite(infer(VOTES.astype(np.float32), np.zeros(3))).all()


@pytest.mark.parametrize("infer", [aggressive, cautious])
@pytest.mark.parametrize("reach", [None, 0.1, 0.4])
def test_running_sums_equal_the_literal_procedure(infer, reach):
    rng = np.random.default_rng(0)
    for count in range(1, 25):
        votes, local, places = rng.random((count, count)), rng.random(count), rng.random(count)
        near = np.abs(places[:, None] - places) < (reach or 2)
        expected = wvrn(votes.T.item, local, near.item, infer is cautious)
        assert infer(votes, local, near if reach else None) == pytest.approx(expected)
