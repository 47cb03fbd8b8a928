"""Real detections give the figures that KITTI's evaluator and pycocotools give."""

import pytest

from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.formats.sources import read_recordings
from support.needs import need


@pytest.mark.parametrize(
    ("detector", "expected"),
    [
        ("yolox", {"car": (92.30, 92.83, 242.5), "pedestrian": (81.71, 83.52, 333.25)}),
        ("pointrcnn", {"car": (95.99, 96.62, 187), "pedestrian": (78.71, 81.43, 565)}),
        ("yolov3", {"car": (98.25, 98.36, 40)}),
        ("rrc", {"car": (95.78, 95.82, 14.75)}),
    ],
)
def test_driving(data, detector, expected):
    root = data / "kitti-tracking"
    raw = evaluate(read_recordings(root / "detections" / detector, root / "label_02")).raw
    keys = ("ap", "ceiling", "false_at_equal_recall")
    assert {name: tuple(round(raw[name][key], 2) for key in keys) for name in raw} == expected


def test_kitti(data):
    root = data / "kitti-object"
    recordings = read_recordings(root / "detections/frustum", root / "label_2")
    raw = evaluate(recordings, protocol="kitti").raw
    printed = {name: [round(ap, 2) for ap in figures.values()] for name, figures in raw.items()}
    assert printed["car"] == [96.48, 90.31, 87.63, 98.59, 95.73, 88.04]
    assert printed["pedestrian"][:3] == [84.56, 76.39, 72.44]
    assert printed["cyclist"][:3] == [88.99, 72.70, 70.61]


def test_coco(data):
    need("pycocotools")
    root = data / "voc2007"
    files = root / "detections/mobilenet-yolov3_b.json", root / "instances_b.json"
    mean = evaluate(read_recordings(*files), protocol="coco").mean("raw")
    assert (round(mean["ap"], 2), round(mean["ap50"], 2)) == (45.86, 77.81)
