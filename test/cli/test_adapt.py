"""Adapting, through the command and in Python."""

from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import InputError, Model, adapt
from ctx_verifier.cli.main import main
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.frames import KITTI_CAMERA, Camera
from support.commands import refuse, snapshot, succeed, write_streets
from support.models import as_logits, assert_same, joined, run, unseen_drive, with_frames
from support.street import street_recording

FRAMES = unseen_drive().frames


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("adapt")
    found, _ = write_streets(root, frames=160)
    assert main(["adapt", str(found), "-o", str(root / "model.npz"), "--jobs=2"]) == 0
    return root


@pytest.fixture(scope="module")
def adapted(folder):
    return Model.load(folder / "model.npz")


def test_it_rescores_anew_and_prunes_as_the_bundled_model_does(adapted):
    new, old = (run(model, FRAMES, max_recall_loss=0.1) for model in (adapted, Model.bundled()))
    assert joined(old, "rejected").any()
    np.testing.assert_array_equal(joined(new, "rejected"), joined(old, "rejected"))
    assert [each.reasons for each in new] == [each.reasons for each in old]
    assert np.mean(np.abs(joined(new, "probabilities") - joined(old, "probabilities")) > 1e-4) > 0.5
    assert (joined(new) != joined(old)).any()


def test_it_ranks_an_unseen_drive_no_worse_than_the_bundled_model(adapted):
    drive = street_recording(9, 150)
    new, old = (evaluate([drive], [run(m, drive.frames)]) for m in (adapted, Model.bundled()))
    assert new.mean("verified")["ap"] > old.mean("verified")["ap"] - 0.1


def test_what_it_learned_of_places_is_not_applied_to_another_camera(adapted):
    assert adapted.camera == KITTI_CAMERA
    other, unknown = (
        run(adapted, [replace(frame, camera=camera) for frame in FRAMES])
        for camera in (Camera(1920, 1080), None)
    )
    assert_same(other, unknown)
    assert (joined(other) != joined(run(adapted, FRAMES))).any()


def test_python_with_one_job_and_with_labels_gives_the_commands_model(folder, adapted):
    model = adapt(read_recordings(folder / "found", folder / "labels"), jobs=1)
    assert_same(run(model, FRAMES), run(adapted, FRAMES))


def test_a_detector_of_logits_with_no_known_camera():
    drive = with_frames(street_recording(0, 310), lambda f: replace(as_logits(f), camera=None))
    model = adapt([drive], score_scale="logit", jobs=1)
    assert (model.score_scale, model.camera) == ("logit", None)
    assert_same(
        run(model, map(as_logits, FRAMES)),
        run(model, [replace(as_logits(frame), camera=None) for frame in FRAMES]),
    )


def test_inspect_claims_no_validation_for_it(capsys, folder):
    printed = succeed(capsys, "inspect", folder / "model.npz").out
    assert "adapted without labels" in printed
    assert "Out of fold" not in printed


@pytest.mark.parametrize(("stamp", "message"), [(None, "needs marks"), (0.0, "advance")])
def test_frames_with_no_past_are_refused(stamp, message):
    with pytest.raises(InputError, match=message):
        adapt([with_frames(street_recording(0, 310), lambda f: replace(f, stamp=stamp))], jobs=1)


def test_a_model_that_is_tied_to_a_camera_is_refused(street_model):
    with pytest.raises(InputError, match="no placement"):
        adapt([unseen_drive()], base=street_model)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("found -o m.npz --marks absent.json", "absent.json"),
        ("found -o found/0000.txt", "overwrite"),
        ("absent -o m.npz", "no such file"),
    ],
)
def test_bad_input_writes_nothing(capsys, monkeypatch, folder, words, message):
    monkeypatch.chdir(folder)
    before = snapshot(folder)
    assert message in refuse(capsys, "adapt", *words.split())
    assert snapshot(folder) == before
