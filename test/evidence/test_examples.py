"""Sampling pairs, and splitting in thirds."""

import itertools

import numpy as np

from ctx_verifier.evidence.examples import Boxes, thirds
from support.examples import street_examples


def test_pairs_are_those_within_a_frame_each_once():
    rng = np.random.default_rng(0)
    boxes = Boxes.of(street_examples([0], frames=12))
    judged, voters = rng.random((2, len(boxes.frames))) < 0.5
    expected = [
        (i, j)
        for i, j in itertools.product(np.flatnonzero(judged), np.flatnonzero(voters))
        if i != j and boxes.frames[i] == boxes.frames[j]
    ]
    assert sorted(zip(*boxes.pairs(judged, voters, 10**6, rng), strict=True)) == expected
    sample = set(zip(*boxes.pairs(judged, voters, 20, rng), strict=True))
    assert len(sample) == 20
    assert sample < set(expected)


def test_thirds_are_whole_drives_or_else_blocks_of_time():
    by_drive = thirds(street_examples(range(4), frames=6)).reshape(4, 6)
    assert (by_drive == by_drive[:, :1]).all()
    assert set(by_drive[:, 0]) == {0, 1, 2}
    assert thirds(street_examples(range(2), frames=6)).tolist() == [0, 0, 1, 1, 2, 2] * 2
