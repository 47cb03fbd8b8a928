"""The poster's distance, against a search of every pair."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Settings, train
from ctx_verifier.arrays import sigmoid
from ctx_verifier.errors import InputError
from ctx_verifier.papers.inoue.retrieval import Pair, retrieve
from ctx_verifier.screening import Screen
from support.street import street_recording


@pytest.fixture(scope="module")
def drives():
    rng = np.random.default_rng(0)
    return [
        replace(run, frames=[replace(f, scene=rng.dirichlet(np.ones(3))) for f in run.frames])
        for run in (street_recording(seed, frames=20) for seed in range(3))
    ]


@pytest.fixture(scope="module")
def model(drives):
    return train(drives, Settings(method="mrf", jobs=1))


@pytest.fixture
def screen(model):
    return Screen(model.classes, model.score_scale, model.camera)


@pytest.mark.parametrize(("weight", "any_class"), [(0, True), (0.3, False)])
def test_the_ranking_is_that_of_the_posters_distance(drives, model, screen, weight, any_class):
    def pairs(frame):
        view = screen(frame).view
        both = sigmoid(model.method.evidence[0].pair_log_odds(view))
        for i, j in itertools.permutations(range(len(view)), 2):
            likely = model.method.calibration.probabilities(view)[[i, j]].min() >= 0.5
            yield (i, j), both[:, i, j], tuple(view.classes[[i, j]]), likely

    asked, expected = drives[0].frames[0], {}
    _, wanted, classes, _ = next(pairs(asked))
    for drive, index in list(np.ndindex(3, 20))[1:]:
        frame = drives[drive].frames[index]
        scene = weight * np.linalg.norm(frame.scene - asked.scene)
        for rows, both, kinds, likely in pairs(frame):
            if likely and (any_class or kinds == classes):
                distance = (1 - weight) * np.linalg.norm(both - wanted) + scene
                expected.setdefault((drive, index), {})[rows] = distance

    hits = retrieve(
        model.method, screen, drives, Pair(0, 0, 0, 1), scene_weight=weight, any_class=any_class
    )
    best = sorted(min(distances.values()) for distances in expected.values())
    assert len(hits) > 20
    assert [hit.distance for hit in hits] == pytest.approx(best)
    assert [expected[hit.pair[:2]][hit.pair[2:]] for hit in hits] == pytest.approx(best)


@pytest.mark.parametrize("boxes", [(1, 1), (0, 99)])
def test_a_query_needs_two_of_its_frames_boxes(drives, model, screen, boxes):
    with pytest.raises(InputError, match="two different boxes"):
        retrieve(model.method, screen, drives, Pair(0, 0, *boxes))
