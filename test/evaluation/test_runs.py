from dataclasses import replace

import pytest

from ctx_verifier import Detections, Recording, Verifier
from ctx_verifier.demo.street.recording import street_recording
from ctx_verifier.evaluation import runs
from support.models import assert_same, run


def test_parallel_and_sequential_runs_equal_a_fresh_verifier_on_each_drive(
    monkeypatch, street_model
):
    monkeypatch.setattr(runs, "_WORTH_PROCESSES", 0)
    drives = [street_recording(seed, frames) for seed, frames in enumerate([5, 20, 8])]
    for jobs in (1, 2):
        verifier = Verifier(street_model, max_recall_loss=0.1)
        results = runs.verify_recordings(verifier, drives, jobs=jobs)
        for verdicts, drive in zip(results, drives, strict=True):
            expected = run(street_model, drive.frames, max_recall_loss=0.1)
            assert_same(verdicts, expected)
            assert [each.reasons for each in verdicts] == [each.reasons for each in expected]


@pytest.mark.parametrize(
    ("shrink", "gain", "cause"), [(1, 0, "every score is the same"), (1242, 1, "fractions")]
)
def test_what_the_node_would_pass_is_not_pruned_in_a_file(street_model, shrink, gain, cause):
    frames = [
        replace(frame, detections=Detections(of.boxes / shrink, of.scores * gain, of.classes))
        for frame in street_recording(0, 10).frames
        for of in [frame.detections]
    ]
    [verdicts] = runs.verify_recordings(Verifier(street_model), [Recording("drive", frames)])
    for verdict, frame in zip(verdicts, frames, strict=True):
        assert verdict.detections.scores.tolist() == frame.detections.scores.tolist()
        assert cause in verdict.notices[0]
