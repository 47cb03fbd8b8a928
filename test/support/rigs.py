"""Two cameras with real pictures and boxes, which share their stamps and differ in all else."""

import struct
from dataclasses import replace

import numpy as np

from ctx_verifier import Camera, Detections, Verifier
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.messages import cdr
from support.needs import need
from support.streams import BUDGET

SIZES = {"front": Camera(1242, 375), "rear/optical": Camera(994, 300)}
FRAMES = 8


def two_cameras(data):
    """The frames of each, by frame_id. The second shows the first's drive mirrored and smaller."""
    need("cv2")
    import cv2

    kitti = data / "kitti-tracking"
    (recording,) = read_recordings(kitti / "detections/yolox/0001.txt")
    rig = {name: [] for name in SIZES}
    for number, frame in enumerate(recording.frames[:FRAMES]):
        image, found = cv2.imread(str(kitti / f"image_02/0001/{number:06}.jpg")), frame.detections
        for name, size in SIZES.items():
            boxes = found.boxes
            if name != "front":
                image = cv2.resize(image[:, ::-1], (size.width, size.height))
                boxes = 0.8 * ([1242, 0, 1242, 0] + boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1])
            detections = Detections(boxes, found.scores, found.classes)
            changes = {"camera": size, "stamp": 60 + number / 8, "image": image, "frame_id": name}
            rig[name].append(replace(frame, detections=detections, **changes))
    return rig


def alone(frames, **options):
    """The verdicts of a verifier that has this camera to itself."""
    verifier = Verifier(max_recall_loss=BUDGET, **options)
    return [verifier.verify(frame) for frame in frames]


def stamp_ns(frame):
    return round(frame.stamp * 1e9)


def wire(frame):
    return cdr.encode(frame.detections, stamp_ns(frame), frame.frame_id)


def in_one_array(*frames, stamp=None):
    """One message of a whole rig, whose detections take turns by camera."""
    from support.bags import DETECTIONS, STORE

    arrays = [STORE.deserialize_cdr(wire(frame), DETECTIONS) for frame in frames]
    turns = sorted(
        (row, camera, each)
        for camera, array in enumerate(arrays)
        for row, each in enumerate(array.detections)
    )
    header = replace(arrays[0].header, frame_id="base_link")
    whole = replace(arrays[0], header=header, detections=[each for *_, each in turns])
    data = bytearray(STORE.serialize_cdr(whole, DETECTIONS))
    if stamp is not None:
        struct.pack_into("<iI", data, 4, stamp, 0)
    return bytes(data)


def assert_as_alone(answers, rig, **options):
    """The boxes of each camera in some answers have the scores that it gets alone."""
    messages = [cdr.decode(data) for data in answers]
    scores = np.concatenate([message.scores for message in messages])
    owners = np.array([name.decode() for message in messages for name in message.frame_ids])
    assert set(owners) == set(rig)
    for name, frames in rig.items():
        expected = [verdict.scores[verdict.keep] for verdict in alone(frames, **options)]
        np.testing.assert_allclose(scores[owners == name], np.concatenate(expected), atol=1e-5)
