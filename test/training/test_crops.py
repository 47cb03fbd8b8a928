from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Labels
from ctx_verifier.evidence.network import COVERS, FIT, INSIDE
from ctx_verifier.training import crops
from ctx_verifier.training.crops import LabelledSet, answers, batches, kinds_of
from support.needs import need
from support.networks import picture_of
from support.street import street_recording

KINDS = (("car", "van"), ("pedestrian",))
LABELS = Labels([[0, 0, 100, 100], [300, 0, 400, 100]], ["Van", "DontCare"])


def taught(box, score=0.0, complete=(True, True)):
    right, weights = answers(
        np.array([box], float), np.array([score]), LABELS, KINDS, np.array(complete)
    )
    return right[0], weights[0, :, 0].tolist()


@pytest.mark.parametrize(
    ("box", "covers", "fit", "inside"),
    [
        ([0, 0, 100, 100], 1, 1, 1),
        ([0, 0, 10, 100], 0, 0.1, 1),
        ([50, 0, 150, 100], 2 / 3, 1 / 3, 0.5),
    ],
)
def test_the_right_answers(box, covers, fit, inside):
    right, weights = taught(box)
    assert right[0, [COVERS, FIT, INSIDE]] == pytest.approx([covers, fit, inside])
    assert not right[1].any()
    assert weights == [1, 1]


def test_what_may_be_an_unlabelled_object_is_not_taught_as_nothing():
    assert taught([600, 0, 700, 100], score=0.3)[1] == [1, 1]
    assert taught([600, 0, 700, 100], score=0.9)[1] == [0, 0]
    assert taught([310, 10, 340, 50])[1] == [0, 0]
    assert taught([600, 0, 700, 100], complete=(False, True))[1] == [0, 1]
    assert taught([0, 0, 100, 100], complete=(False, True))[1] == [1, 1]


def test_the_crops_show_what_their_answers_say(monkeypatch):
    need("cv2")
    monkeypatch.setattr(crops, "_POOL_SIZE", 2000)
    monkeypatch.setattr(crops, "_degraded", lambda pixels, _: pixels)
    drive = street_recording(0, 20)
    sets = [LabelledSet([replace(drive, images=lambda index: picture_of(drive.labels[index]))])]
    assert ["car" in kind for kind in kinds_of(sets)] == [True, False]
    batch = next(batches(sets, 24, 500, np.random.default_rng(0)))
    red = (batch.pixels[:, 4:-4, 4:-4, 2] > 128).mean(axis=(1, 2))
    assert np.corrcoef(red, batch.answers[:, 0, INSIDE])[0, 1] > 0.85
