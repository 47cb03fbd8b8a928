"""A model that a release wrote must open, and answer as it did, in every later release.

The files are never rewritten. A new format version adds its own, trained on generated drives.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from ctx_verifier import Camera, Detections, Frame, Labels, Model, Verifier
from ctx_verifier.model import FORMAT_VERSION
from support.models import assert_same, run, unseen_drive
from support.needs import need
from support.networks import picture_of

STORED = Path(__file__).with_name("stored_models")


@pytest.mark.parametrize("kind", ["context", "adapted", "cautious", "mrf"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_model_gives_its_recorded_answers(version, kind):
    folder = STORED / f"format_{version}"
    verifier = Verifier(Model.load(folder / f"{kind}.npz"), max_recall_loss=0.2)
    for recorded in map(json.loads, (folder / "answers.jsonl").read_text().splitlines()):
        camera = recorded["camera"] and Camera(*recorded["camera"])
        found = Detections(recorded["boxes"], recorded["scores"], recorded["classes"])
        verdict = verifier.verify(Frame(found, camera, recorded["stamp"]))
        answer = recorded[kind]
        if version == 1:  # It published the probability of each box that it judged.
            published = np.where(verdict.judged, verdict.probabilities, verdict.scores)
            assert published == pytest.approx(answer["scores"], abs=1e-4)
        else:
            probabilities = np.array(answer["probabilities"], dtype=float)
            np.testing.assert_allclose(verdict.probabilities, probabilities, atol=1e-4)
            assert verdict.scores == pytest.approx(answer["scores"], abs=1e-4)
        assert verdict.keep.tolist() == answer["keep"]


@pytest.mark.parametrize("kind", ["context", "adapted", "cautious", "mrf"])
def test_a_migrated_model_can_be_saved_again(kind, tmp_path):
    old = Model.load(STORED / "format_1" / f"{kind}.npz")
    old.save(tmp_path / "new.npz")
    new, frames = Model.load(tmp_path / "new.npz"), unseen_drive().frames
    assert new.info == old.info
    assert_same(run(new, frames, max_recall_loss=0.2), run(old, frames, max_recall_loss=0.2))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_only_the_first_format_warns_of_its_budget(version, caplog):
    Model.load(STORED / f"format_{version}" / "context.npz")
    assert ("train or adapt it again" in caplog.text) == (version == 1)


def test_a_stored_model_with_a_network_and_marks_gives_its_recorded_answers():
    need("cv2")
    folder = STORED / "format_2"
    verifier = Verifier(Model.load(folder / "marked.npz"), max_recall_loss=0.2)
    for recorded in map(json.loads, (folder / "marked.jsonl").read_text().splitlines()):
        found = Detections(recorded["boxes"], recorded["scores"], recorded["classes"])
        image = picture_of(Labels(*recorded["objects"]))
        verdict = verifier.verify(Frame(found, Camera(1242, 375), recorded["stamp"], image=image))
        assert verdict.looked.any()
        # OpenCV's releases round a crop's pixels differently.
        assert verdict.probabilities == pytest.approx(recorded["probabilities"], abs=0.01)
        assert verdict.scores == pytest.approx(recorded["published"], abs=0.01)
        assert verdict.keep.tolist() == recorded["keep"]
