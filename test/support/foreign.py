"""Stand-ins for the types of yolo_ros and Autoware, written and read by rosbags alone.

They have the names that the codecs look for, among other fields and in another order than the real
packages do. So whatever passes these tests takes its layout from the package or the bag.
"""

import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from support.needs import need

need("rosbags")

from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ctx_verifier import Detections
from ctx_verifier.formats.bag.files import Topic
from support.streams import drive

YOLO = "yolo_msgs/msg/DetectionArray"
AUTOWARE = "tier4_perception_msgs/msg/DetectedObjectsWithFeature"
TYPES = [YOLO, AUTOWARE]
PACKAGES = {
    "yolo_msgs": {
        "Pair": "float64 x;float64 y",
        "Middle": "float64 theta;Pair position",
        "Box": "Pair size;Middle center",
        "Joint": "string name;uint8 seen;Pair at",
        "Found": "string track;uint8 age;Box bbox;Pair[] outline;string class_name;Joint[] joints;"
        "float64 score;int32 class_id;bool last",
        "DetectionArray": "std_msgs/Header header;Found[] detections;float64 seconds",
    },
    "tier4_perception_msgs": {
        "Label": "uint8 CAR=21;uint8 PEDESTRIAN=22;uint8 TRUCK=23;float32 probability;uint8 label",
        "Thing": "float64[3] place;Label[] classification;float32 existence_probability",
        "Patch": "sensor_msgs/RegionOfInterest roi;uint8[] points",
        "Entry": "Patch feature;Thing object",
        "DetectedObjectsWithFeature": "std_msgs/Header header;Entry[] feature_objects",
    },
}


@cache
def store():
    types = get_typestore(Stores.ROS2_JAZZY)
    for package, definitions in PACKAGES.items():
        for name, fields in definitions.items():
            types.register(get_types_from_msg(fields.replace(";", "\n"), f"{package}/msg/{name}"))
    return types


def topic(kind, types=None):
    """As a bag describes it."""
    return Topic(kind, "ros2msg", (types or store()).generate_msgdef(kind, 2)[0].encode())


def build_packages(folder):
    """Build them for ROS from wheels. Returns the folder to import them from."""
    for package, definitions in PACKAGES.items():
        (folder / package).mkdir()
        for name, fields in definitions.items():
            (folder / package / f"{name}.msg").write_text(fields.replace(";", "\n") + "\n")
    tool = Path(__file__).parents[2] / "tools" / "build_messages.py"
    sources = [folder / package for package in PACKAGES]
    subprocess.run([sys.executable, tool, folder / "built", *sources], check=True)
    return folder / "built" / "python"


def make(name, *values):
    (kind,) = (kind for kind in store().types if kind.endswith(f"/{name}"))
    return store().types[kind](*values)


@cache
def whole_pixels():
    """The generated drive as both types can hold it, exactly."""

    def rounded(found):
        boxes = np.maximum(found.boxes, 0).round()
        return Detections(boxes, found.scores.astype(np.float32), found.classes)

    return [replace(frame, detections=rounded(frame.detections)) for frame in drive()]


def message(kind, frame, frame_id="camera"):
    found = frame.detections
    stamp = make("msg/Time", *divmod(round(frame.stamp * 1e9), 10**9))
    rows = enumerate(zip(found.boxes.tolist(), found.scores.tolist(), found.classes, strict=True))
    entries = [(_found if kind == YOLO else _entry)(row, *each) for row, each in rows]
    rest = [0.25] if kind == YOLO else []
    return store().types[kind](make("Header", stamp, frame_id), entries, *rest)


def _found(row, box, score, name):
    x1, y1, x2, y2 = box
    middle = make("Middle", 0.0, make("Pair", (x1 + x2) / 2, (y1 + y2) / 2))
    bbox = make("Box", make("Pair", x2 - x1, y2 - y1), middle)
    outline = [make("Pair", x1 + n, y1) for n in range(row % 4)]
    joints = [make("Joint", "knee" * n, n, make("Pair", x2, y2)) for n in range(row % 3)]
    return make("Found", "7" * row, row, bbox, outline, name, joints, score, 99, True)


def _entry(row, box, score, name):
    x1, y1, x2, y2 = map(int, box)
    roi = make("RegionOfInterest", x1, y1, y2 - y1, x2 - x1, False)
    labels = [make("Label", 0.25, 23)] * (row % 2) + [make("Label", 0.75, 21 + (name != "Car"))]
    thing = make("Thing", np.array([row, 2.0, 3.0]), labels, score)
    return make("Entry", make("Patch", roi, np.arange(row, dtype=np.uint8)), thing)


def wire(kind, frame, frame_id="camera"):
    return serialised(message(kind, frame, frame_id))


def serialised(array):
    return bytes(store().serialize_cdr(array, array.__msgtype__))


def record(path, kind, storage="mcap"):
    """A bag of the drive."""
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()]) as writer:
        connection = writer.add_connection("/found", kind, typestore=store())
        for number, frame in enumerate(whole_pixels()):
            writer.write(connection, number, wire(kind, frame))
    return path


def assert_answers(kind, answers, frames, verdicts, rejected=False):
    """Each holds its input's very fields, but for the new scores and the boxes that are gone."""
    assert any(verdict.rejected.any() for verdict in verdicts)
    for data, frame, verdict in zip(answers, frames, verdicts, strict=True):
        expected = message(kind, frame)
        entries = expected.detections if kind == YOLO else expected.feature_objects
        for entry, score in zip(entries, verdict.scores.tolist(), strict=True):
            if kind == YOLO:
                entry.score = score
            else:
                entry.object.existence_probability = score
        entries[:] = np.array(entries, object)[verdict.rejected if rejected else verdict.keep]
        # Through objects, as a middleware may add padding, and may leave anything in it.
        assert serialised(store().deserialize_cdr(data, kind)) == serialised(expected)
