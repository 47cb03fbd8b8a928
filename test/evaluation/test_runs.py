from dataclasses import replace

import numpy as np

from ctx_verifier import Verifier
from ctx_verifier.evaluation import runs
from support.models import assert_same, run, with_frames
from support.street import street_recording


def track_pattern(verdicts):
    """Which boxes share a track; the numbers themselves depend on earlier recordings."""
    return np.unique(np.hstack([each.tracks for each in verdicts]), return_inverse=True)[1].tolist()


def test_parallel_and_sequential_runs_equal_a_fresh_verifier_on_each_drive(
    monkeypatch, street_model
):
    monkeypatch.setattr(runs, "_MIN_PARALLEL_FRAMES", 0)
    drives = [street_recording(seed, frames) for seed, frames in enumerate([5, 20, 8])]
    for jobs in (1, 2):
        verifier = Verifier(street_model, max_recall_loss=0.1)
        results = runs.verify_recordings(verifier, drives, jobs=jobs)
        for verdicts, drive in zip(results, drives, strict=True):
            expected = run(street_model, drive.frames, max_recall_loss=0.1)
            assert_same(verdicts, expected)
            assert [each.reasons for each in verdicts] == [each.reasons for each in expected]
            assert track_pattern(verdicts) == track_pattern(expected)


def test_numpy_stamps_in_this_process_give_the_answers_of_plain_ones_in_another(
    monkeypatch, street_model
):
    """History caches its weights by time step, so this takes a rate that no other test has."""

    def drives(number):
        drive = street_recording(1, 20)
        return 2 * [with_frames(drive, lambda each: replace(each, stamp=number(each.stamp * 1.37)))]

    monkeypatch.setattr(runs, "_MIN_PARALLEL_FRAMES", 0)
    here = runs.verify_recordings(Verifier(street_model), drives(np.float64), jobs=1)
    there = runs.verify_recordings(Verifier(street_model), drives(float), jobs=2)
    assert_same(here[0], there[0])
