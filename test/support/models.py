"""Small models that many tests share, and changed copies of the generated drives."""

from dataclasses import replace
from functools import cache

import numpy as np

from ctx_verifier import Detections, Settings, Verifier, train
from ctx_verifier.decision.budget import Budget
from support.street import street_recording


@cache
def training_drives():
    return [street_recording(seed, 40) for seed in range(3)]


@cache
def unseen_drive():
    return street_recording(7, 30)


@cache
def trained(method):
    """Three short drives cannot support the default budget, so this has a wider one."""
    return train(training_drives(), Settings(method=method, max_recall_loss=0.05, jobs=1))


def ruthless(model):
    """The model with a cut above every keep log odds: only the safety rules can keep a box."""
    shape = (*model.budget.depths.shape[:2], 1)
    budget = Budget(np.full(shape, 1000.0), np.zeros(shape), 0.01, np.full(shape[1], -1e9))
    return replace(model, budget=budget)


def changed(frame, **changes):
    """The frame with other boxes, scores or classes."""
    return replace(frame, detections=Detections(**(vars(frame.detections) | changes)))


def with_frames(recording, change):
    return replace(recording, frames=[change(frame) for frame in recording.frames])


def as_logits(frame):
    scores = frame.detections.scores
    return changed(frame, scores=np.log(scores / (1 - scores)))


def run(model, frames, **options):
    verifier = Verifier(model, **options)
    return [verifier.verify(frame) for frame in frames]


def joined(verdicts, field="scores"):
    return np.concatenate([getattr(verdict, field) for verdict in verdicts])


def assert_same(first, second, atol=0):
    for field in ("scores", "probabilities"):
        np.testing.assert_allclose(joined(first, field), joined(second, field), rtol=0, atol=atol)
    for field in ("judged", "rejected", "keep"):
        np.testing.assert_array_equal(joined(first, field), joined(second, field))


def assert_passed(verdict, rows=slice(None)):
    """Those boxes come out as they went in, and a notice says why."""
    np.testing.assert_array_equal(verdict.scores[rows], verdict.input.scores[rows])
    assert verdict.keep[rows].all()
    assert not verdict.judged[rows].any()
    assert not verdict.rejected[rows].any()
    assert verdict.notices


def random_boxes(rng, count):
    """Boxes in a small area, so that many touch."""
    corners = rng.uniform(0, 150, (count, 2))
    return np.hstack([corners, corners + rng.uniform(20, 120, (count, 2))])
