"""Safety rule 1, box by box."""

import pytest

from ctx_verifier import Detections, Frame, Labels, Recording
from ctx_verifier.training.data import examples_of
from ctx_verifier.training.targets import targets

OBJECT = [100, 100, 200, 200]
LOOSE, PART, FAR = [100, 100, 200, 350], [100, 100, 140, 150], [500, 100, 600, 200]


def taught(boxes, rules, kind="Car", **label):
    """What the last and weakest box teaches of being true and of being needed: 1, 0 or None."""
    found = Detections(boxes, [0.9, 0.6][: len(boxes)], ["Car"] * len(boxes))
    recording = Recording("", [Frame(found)], [Labels([OBJECT], [kind], **label)])
    [example] = examples_of(recording, 0, ["car"], "probability", rules)
    true, truth_weight, needed, need_weight = targets(example)[:, -1]
    return true if truth_weight else None, needed if need_weight else None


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
