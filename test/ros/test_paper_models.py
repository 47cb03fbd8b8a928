"""The papers' methods in the node, with the poses and scenes that only they need."""

from dataclasses import replace

import numpy as np
import pytest

from support.needs import need, need_ros

need_ros()
need("cv2")

from sensor_msgs.msg import Image
from std_msgs.msg import Header

from ctx_verifier import Detections, Settings, train
from ctx_verifier.decision.rescoring import Rescoring
from ctx_verifier.frames import KITTI_CAMERA
from ctx_verifier.images.scene import SceneClassifier
from ctx_verifier.papers.oramas.method import CautiousSettings
from ctx_verifier.ros.image_messages import image_message
from support.dds import failed_start, running_node
from support.onnx import write_colour_classifier
from support.streams import BUDGET, assert_answers, drive, verdicts, wire
from support.street import street_recording

SETTINGS = {"max_recall_loss": BUDGET, "image_size": [1242, 375], "max_delay": 3600}


def trained(path, change, **settings):
    """A model of three generated drives, after `change(frame, drive's number)` on each frame."""
    drives = [street_recording(seed, frames=40) for seed in range(3)]
    drives = [replace(d, frames=[change(f, i) for f in d.frames]) for i, d in enumerate(drives)]
    model = train(drives, Settings(jobs=1, **settings))
    # So little data proves no rescoring, and the published scores would not show the evidence.
    model = replace(model, rescoring=Rescoring(np.full((1, 5, 2), 0.2), 0, tracked=False))
    model.save(path)
    return model


def posed(frame, _=None):
    angles = np.sin(frame.detections.boxes[:, 0] / 90) * 3
    return replace(frame, detections=Detections(**(vars(frame.detections) | {"poses": angles})))


def test_rf1_takes_poses_from_orientations_and_says_when_there_are_none(dds, tmp_path):
    options = CautiousSettings(relations="RF1", homophily="class", max_pairs=500)
    model = trained(tmp_path / "rf1.npz", posed, method="cautious", cautious=options)
    frames = [posed(frame) for frame in drive()]
    with running_node(dds, model=tmp_path / "rf1.npz", **SETTINGS) as node:
        assert_answers(node.ask(*map(wire, frames))[0], verdicts(frames, KITTI_CAMERA, model))
        bare = wire(frames[0], poses=None)
        assert node.ask(bare)[0][0].startswith(bare)
        node.says("pose")


def test_a_scene_model_uses_the_latest_image(dds, tmp_path):
    onnx, path = write_colour_classifier(tmp_path / "colour.onnx"), tmp_path / "scene.npz"
    images = [np.full((40, 60, 3), colour, np.uint8) for colour in np.eye(3) * 255]
    scenes = list(map(SceneClassifier(onnx), images))
    model = trained(path, lambda frame, i: replace(frame, scene=scenes[i]), method="mrf")
    assert "set scene_model" in failed_start(model=path)
    assert "not an ONNX classifier" in failed_start(model=path, scene_model=path)

    frame = drive()[0]
    frames = [replace(frame, scene=scene) for scene in scenes]
    expected = [v.scores[v.keep] for v in verdicts(frames, KITTI_CAMERA, model)]
    assert expected[0] != pytest.approx(expected[2], abs=1e-6)
    with running_node(dds, model=path, scene_model=onnx, **SETTINGS) as node:
        assert node.ask(wire(frame))[0][0].startswith(wire(frame))
        camera = node.peer.publisher(Image, f"{node.namespace}/image")
        for which in (0, 2):
            message = image_message(images[which], Header())
            node.peer.until(
                lambda which=which: node.last_scores() == pytest.approx(expected[which], abs=1e-9),
                lambda message=message: (camera.publish(message), node.ask(wire(frame))),
            )
