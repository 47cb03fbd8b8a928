from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Detections, Frame, Labels, Recording
from ctx_verifier.decision.budget import Budget
from ctx_verifier.decision.rescoring import Rescoring
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.evidence.examples import Boxes
from ctx_verifier.evidence.view import PAST
from ctx_verifier.training.data import Coverage, TrainingSet, examples_of
from ctx_verifier.training.validation import training_warnings, validation_figures
from support.examples import CLASSES
from support.models import training_drives

CAR, PHANTOM = [100, 100, 200, 200], [500, 100, 600, 200]


@pytest.mark.parametrize("shared", [False, True], ids=["own labels", "one Labels for all frames"])
def test_figures_of_a_case_worked_by_hand(shared):
    both = Frame(Detections([PHANTOM, CAR], [0.9, 0.6], ["car", "car"]))
    frames, parked = [both, both, *[Frame(Detections([], [], []))] * 2], Labels([CAR], ["car"])
    labels = [parked if shared else Labels([CAR], ["car"]) for _ in frames]
    drive = Recording("a", frames, labels)
    examples = examples_of(drive, 0, ["car"], "probability", "driving")
    scores, pruned = np.array([0.1, 0.8, 0.2, 0.7]), np.array([True, True, True, False])
    boxes, coverage = Boxes.of(examples), Coverage.of(examples, 1)
    data = TrainingSet([drive], ("car",), "driving", examples, boxes, coverage, None)
    assert validation_figures(data, scores, pruned) == [
        {
            "source": "",
            "class": "car",
            "raw_ap": 25,
            "ap": 50,
            "raw_false_at_equal_recall": 2,
            "false_at_equal_recall": 0,
            "false_boxes_removed_percent": 100,
            "objects_lost_percent": 50,
        }
    ]


def test_each_source_has_its_own_raw_figures_and_they_are_the_evaluators():
    drives = [replace(d, source=s) for d, s in zip(training_drives(), "aba", strict=True)]
    data = TrainingSet.of(drives, CLASSES, "probability", "driving")
    rows = validation_figures(data, data.boxes.scores, data.boxes.scores > 99)
    assert len(rows) == 4
    for row in rows:
        raw = evaluate([drive for drive in drives if drive.source == row["source"]]).raw
        assert row["raw_ap"] == row["ap"] == pytest.approx(raw[row["class"]]["ap"])


def ranking_warnings(rows, method):
    """The warnings of a model that prunes and rescores, and so gives no other cause for one."""
    data = TrainingSet.of(training_drives(), CLASSES, "probability", "driving")
    budget = Budget(np.zeros((1, 2, 1)), np.zeros((1, 2, 1)), 0.01, np.zeros(2))
    return training_warnings(data, rows, method, budget, Rescoring.generic([PAST], 2))


def test_only_a_class_that_ranks_worse_is_warned_of():
    rows = [
        {"source": "", "class": name, "raw_ap": 80, "ap": ap}
        for name, ap in (("bus", 79.96), ("tram", 79.9))
    ]
    assert ranking_warnings(rows[:1], "mrf") == []
    [warning] = ranking_warnings(rows, "mrf")
    assert warning.endswith("worse than the raw score for tram (AP 80.00 to 79.90)")
