from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Detections, Frame, InputError, Verifier
from support.models import as_logits, assert_passed, assert_same, joined, run, unseen_drive

FRAMES = unseen_drive().frames


def scored(score):
    return Frame(Detections([[100, 150, 200, 220]], [score], ["car"]))


def test_logits_are_never_judged_as_probabilities_even_when_they_look_like_them(street_model):
    for verdict in run(street_model, map(scored, [4.0, 0.5, 0.2, -1.0, 0.7, 0.9, 3.0, 0.1])):
        assert_passed(verdict)
        assert "score_scale" in verdict.notices[0]


@pytest.mark.parametrize(("faults", "pause"), [(1, 10), (500, 100)])
def test_judging_resumes_after_faulty_frames(street_model, faults, pause):
    verdicts = run(street_model, map(scored, [1.5] * faults + [0.5] * (pause + 1)))
    assert joined(verdicts, "judged").tolist() == [False] * (faults + pause) + [True]


def test_reset_ends_the_doubt(street_model):
    verifier = Verifier(street_model)
    verifier.verify(scored(4.0))
    verifier.reset()
    assert verifier.verify(scored(0.5)).judged.all()


@pytest.mark.parametrize("scale", ["logit", "margin"])
def test_a_model_for_unbounded_scores_waits_for_one_outside_0_to_1(street_model, scale):
    model, frames = replace(street_model, score_scale=scale), list(map(scored, [0.5, 1, 2, 0.5]))
    verdicts = run(model, frames)
    assert joined(verdicts, "judged").tolist() == [False, False, True, True]
    assert_passed(verdicts[0])
    assert scale in verdicts[0].notices[0]
    assert joined(run(model, frames, score_scale=scale), "judged").all()


def test_a_stated_scale_gives_the_same_answer_for_logits(street_model):
    logits = run(street_model, map(as_logits, FRAMES), score_scale="logit")
    assert_same(logits, run(street_model, FRAMES), atol=1e-5)


def test_zero_and_one_are_probabilities(street_model):
    scores = joined(verdicts := run(street_model, map(scored, [0, 1])))
    assert joined(verdicts, "judged").all()
    assert np.all(np.diff(scores) > 0)


def test_an_unknown_scale_is_refused(street_model):
    with pytest.raises(InputError, match="percent"):
        Verifier(street_model, score_scale="percent")
