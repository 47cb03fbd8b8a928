"""The checks that a rescoring must pass in training."""

from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Verdict
from ctx_verifier.decision.pruning import Problem
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.training.data import Fitted, HeldOut, TrainingSet
from ctx_verifier.training.rescoring import fit_rescoring
from support.models import trained
from support.street import street_recording

DRIVES = [street_recording(seed, 100) for seed in range(3)]
DATA = TrainingSet.of(DRIVES, ("car", "pedestrian"), "probability", "driving")
ON_OBJECT = np.bincount(DATA.coverage.box, minlength=len(DATA.boxes.scores)) > 0
NOISE = np.random.default_rng(0).normal(size=len(ON_OBJECT))


def fit(method, support):
    """The rescoring for some out-of-fold support, and the figures of what it publishes."""
    fitted = trained(method).method
    held_out = [HeldOut(support, Problem(None, None, None))] * len(fitted.modes)
    rescoring, log_odds = fit_rescoring(Fitted(fitted, held_out), DATA)
    scores = iter(1 / (1 + np.exp(-log_odds)))
    verdicts = [
        [
            replace(Verdict.unchanged(found, ()), scores=np.fromiter(scores, float, len(found)))
            for found in (frame.detections for frame in drive.frames)
        ]
        for drive in DRIVES
    ]
    return rescoring, evaluate(DRIVES, verdicts)


@pytest.mark.parametrize("method", ["context", "mrf"])
def test_telling_support_is_used_and_keeps_the_objects_on_time(method):
    rescoring, figures = fit(method, ON_OBJECT + 0.2 * NOISE)
    assert not rescoring.unchanged.all()
    for name, unchanged in zip(DATA.classes, rescoring.unchanged, strict=True):
        if not unchanged:
            key = "false_at_equal_recall"
            assert figures.verified[name][key] < figures.raw[name][key]
        for at_threshold in figures.downstream[name]:
            assert at_threshold.objects_percent >= 99
            assert at_threshold.tracks_on_time_percent >= 95


def test_misleading_support_leaves_the_scores_alone():
    rescoring, figures = fit("mrf", 0.2 * NOISE - ON_OBJECT)
    assert rescoring.unchanged.all()
    assert figures.verified == figures.raw
