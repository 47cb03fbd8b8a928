from ctx_verifier import Detections
from ctx_verifier.evaluation import summary
from ctx_verifier.evaluation.summary import Summary
from ctx_verifier.frames import Verdict
from support.verdicts import verdict_on

BOX = (20, 20, 60, 60)


def pruned(name, reason):
    verdict = verdict_on(Detections([BOX], [0.5], [name]), [0.1], [False])
    verdict.explain = lambda: [reason]
    return verdict


def test_each_class_has_its_counts_and_commonest_reasons():
    moved = verdict_on(Detections([BOX] * 3, [0.5] * 3, ["Car", "car", "Car"]), [0.6, 0.4, 0.5])
    moved.looked[0] = True
    unknown = Verdict.unchanged(Detections([BOX], [0.5], ["a\x1b[2J"]), [])
    reasons = ["duplicate", "low score", "low score", "low score", "duplicate", "odd"]
    table = Summary.of([[moved, unknown], [pruned("Car", each) for each in reasons]]).table()
    assert table.rows == [
        ["Car", "9", "6", "1", "1", "0", "1", "low score (50%), duplicate (33%)"],
        ["'a\\x1b[2J'", "1", "0", "0", "0", "1", "0", ""],
    ]


def test_a_long_run_explains_few_frames_but_every_class(monkeypatch):
    monkeypatch.setattr(summary, "_EXPLAINED_FRAMES", 10)
    verdicts = [pruned("bus" if index == 57 else "car", "odd") for index in range(100)]
    found = Summary.of([verdicts])
    assert (found.reasons["car"]["odd"], found.reasons["bus"]["odd"]) == (10, 1)
    assert found.table().rows[0][2] == "99"
