"""The training table: safety rule 1 box by box, and what its evidence is given."""

from itertools import compress

import numpy as np
import pytest

from ctx_verifier import Detections, Frame, Labels, Recording, Settings
from ctx_verifier.arrays import sigmoid
from ctx_verifier.evidence.calibration import fit_calibration
from ctx_verifier.evidence.examples import Boxes
from ctx_verifier.evidence.view import Evidence, Feature
from ctx_verifier.reasons import LOW_SCORE
from ctx_verifier.training import table
from ctx_verifier.training.data import TrainingSet, examples_of
from ctx_verifier.training.table import targets
from ctx_verifier.workers import Workers
from support.examples import CLASSES
from support.models import training_drives

OBJECT = [100, 100, 200, 200]
LOOSE, PART, FAR = [100, 100, 200, 350], [100, 100, 140, 150], [500, 100, 600, 200]


def taught(boxes, rules, kind="Car", **label):
    """What the last and weakest box teaches of being true and of being needed: 1, 0 or None."""
    found = Detections(boxes, [0.9, 0.6][: len(boxes)], ["Car"] * len(boxes))
    recording = Recording("", [Frame(found)], [Labels([OBJECT], [kind], **label)])
    [example] = examples_of(recording, 0, ["car"], "probability", rules)
    last = targets(example).select(-1)
    return last.true if last.true_weight else None, last.keep if last.keep_weight else None


@pytest.mark.parametrize("rules", ["driving", "voc"])
@pytest.mark.parametrize(
    ("box", "label"),
    [
        pytest.param(LOOSE, {}, id="loose"),
        pytest.param(PART, {}, id="on the visible part"),
        pytest.param(OBJECT, {"kind": "Truck"}, id="wrong class"),
        pytest.param(LOOSE, {"kind": "Tram"}, id="loose and of the wrong class"),
        pytest.param(OBJECT, {"occlusion": 3}, id="hidden"),
        pytest.param(OBJECT, {"crowd": True}, id="crowd"),
    ],
)
def test_an_objects_only_box_is_never_a_phantom(box, label, rules):
    true, needed = taught([box], rules, **label)
    assert true != 0
    assert needed == 1


@pytest.mark.parametrize("rules", ["driving", "voc"])
def test_true_boxes_phantoms_and_spare_boxes(rules):
    assert taught([OBJECT], rules) == (1, 1)
    for spare in (FAR, OBJECT, LOOSE, PART):
        assert taught([OBJECT, spare], rules) == (0, 0)


def test_what_was_not_labelled_is_unknown_and_not_false():
    assert taught([[500, 100, 530, 120]], "driving") == (None, 1)
    assert taught([PART], "driving", kind="DontCare") == (None, 1)


class LocalEcho(Evidence):
    features = (Feature("local", "score", LOW_SCORE),)

    def measure(self, view, local):
        return local[:, None]


def test_new_evidence_gets_local_probabilities_from_a_fit_on_the_other_drives(monkeypatch):
    monkeypatch.setattr(table, "_fixed_evidence", lambda data, settings: [LocalEcho()])
    data = TrainingSet.of(training_drives(), CLASSES, "probability", "driving")
    echoed = table.measure(data, Settings(), None, Workers(1, False)).values[:, 0]
    assert np.ptp(echoed) > 0.5
    for train, test in data.folds.splits:
        seen, unseen = (Boxes.of(list(compress(data.examples, rows))) for rows in (train, test))
        odds = fit_calibration(*seen.labelled(), 2).logits(unseen.scores, unseen.classes)
        assert echoed[test[data.boxes.frames]] == pytest.approx(sigmoid(odds), abs=1e-6)
