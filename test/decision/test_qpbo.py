"""QPBO against brute force."""

import itertools

import numpy as np
import pytest

from ctx_verifier.decision.qpbo import UNLABELLED, Energy, minimise, roof_duality


def random_energy(rng, submodular=False):
    count = rng.integers(2, 10)
    first, second = np.nonzero(rng.random((count, count)) < rng.uniform(0.1, 0.6))
    first, second = first[first != second], second[first != second]
    weights = rng.normal(size=len(first))
    weights = -np.abs(weights) if submodular else weights
    balance = -(np.bincount(first, weights, count) + np.bincount(second, weights, count)) / 2
    linear = balance + rng.normal(size=count) * rng.choice([0.05, 0.5, 3])
    scale = 10.0 ** rng.integers(-3, 4)
    return Energy(linear * scale, first, second, weights * scale)


def value(energy, labels):
    labels = np.asarray(labels, dtype=float)
    both = labels[..., energy.first] * labels[..., energy.second]
    return labels @ energy.linear + both @ energy.weights


def labellings(energy):
    return np.array(list(itertools.product([0, 1], repeat=len(energy.linear))))


def test_submodular_energies_are_minimised_exactly():
    rng = np.random.default_rng(0)
    for _ in range(150):
        energy = random_energy(rng, submodular=True)
        best = value(energy, labellings(energy)).min()
        assert value(energy, minimise(energy)) == pytest.approx(best, abs=1e-9)


def test_labelled_nodes_improve_every_labelling_and_the_rest_never_raise_the_energy():
    rng = np.random.default_rng(1)
    partial = complete = 0
    for _ in range(300):
        energy = random_energy(rng)
        every, labels = labellings(energy), roof_duality(energy)
        fused = np.where(labels == UNLABELLED, every, labels)
        assert (value(energy, fused) <= value(energy, every) + 1e-9).all()

        found = minimise(energy)
        assert value(energy, found) <= value(energy, labels == 1) + 1e-9
        flipped = found ^ np.eye(len(found), dtype=bool)
        assert value(energy, found) <= value(energy, flipped).min() + 1e-8
        if (labels == UNLABELLED).any():
            partial += 1
        else:
            complete += 1
            assert value(energy, found) == pytest.approx(value(energy, every).min(), abs=1e-9)
    assert min(partial, complete) > 50


def test_of_three_equal_duplicates_the_first_is_kept():
    # Each pair costs 2 when both are kept, and each box is worth 1: a frustrated cycle.
    energy = Energy(np.full(3, -3.0), np.array([0, 0, 1]), np.array([1, 2, 2]), np.full(3, 2.0))
    assert (roof_duality(energy) == UNLABELLED).all()
    assert minimise(energy).tolist() == [False, True, True]


def test_concatenated_frames_get_their_own_answers():
    rng = np.random.default_rng(2)
    frames = [random_energy(rng) for _ in range(300)]
    starts = np.cumsum([0] + [len(frame.linear) for frame in frames])
    moved = [
        (frame.linear, frame.first + start, frame.second + start, frame.weights)
        for frame, start in zip(frames, starts[:-1], strict=True)
    ]
    joined = Energy(*map(np.concatenate, zip(*moved, strict=True)))
    assert np.array_equal(minimise(joined), np.concatenate([minimise(frame) for frame in frames]))


def test_ties_are_kept_and_an_infinite_term_protects_a_box():
    none = np.array([], dtype=int)
    assert minimise(Energy(np.array([0.0, -1.0]), none, none, none)).tolist() == [False, True]
    energy = Energy(np.array([np.inf, -1.0]), np.array([0]), np.array([1]), np.array([-50.0]))
    assert minimise(energy).tolist() == [False, True]
