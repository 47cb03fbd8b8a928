"""A model that a release wrote must open, and answer as it did, in every later release.

The files are never rewritten. A new format version adds its own, trained on generated drives.
"""

import json
from pathlib import Path

import pytest

from ctx_verifier import Camera, Detections, Frame, Model, Verifier
from ctx_verifier.model import FORMAT_VERSION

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
        assert verdict.scores == pytest.approx(recorded[kind]["scores"], abs=1e-4)
        assert verdict.keep.tolist() == recorded[kind]["keep"]
