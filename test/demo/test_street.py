import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ctx_verifier import Model, Verifier
from ctx_verifier.demo.street import CAR, HORIZON, Actor, label, street_actors
from ctx_verifier.demo.street_detector import detected_street
from ctx_verifier.evaluation.matching import FALSE, TRUE, match
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.geometry import ious
from support.needs import need
from support.street import street_recording


def every_box(recording):
    return np.vstack([frame.detections.boxes for frame in recording.frames])


@pytest.mark.parametrize("drive", [street_recording, detected_street])
def test_the_seed_decides_the_drive(drive):
    first = every_box(drive(3, 20))
    assert np.array_equal(first, every_box(drive(3, 20)))
    assert not np.array_equal(first, every_box(drive(4, 20)))


def test_a_car_ahead_is_where_a_pinhole_camera_sees_it():
    car = Actor(7, CAR, x=0, z=12, size=(2, 1.65, 4), speed=0)
    labels = label([car], 0)
    # Its rear is 10 m away and its roof level with the camera.
    assert labels.boxes[0] == pytest.approx([610 - 72.1, 173, 610 + 72.1, 173 + 1.65 * 72.1])
    assert labels.tracks.tolist() == [7]


def test_a_hidden_car_is_not_labelled_and_a_half_hidden_one_is_occluded():
    places = [(0, 12), (0, 30), (3, 30)]
    labels = label([Actor(i, CAR, x, z, (2, 1.65, 4), 0) for i, (x, z) in enumerate(places)], 0)
    assert labels.tracks.tolist() == [0, 2]
    assert labels.occlusion[0] == 0 < labels.occlusion[1]


def test_the_detector_makes_phantoms_and_duplicates_that_a_threshold_cannot_separate():
    street = street_recording()
    true, phantoms, duplicates = [], [], []
    for frame, labels in zip(street.frames, street.labels, strict=True):
        found = frame.detections
        outcome = match(found, labels, "driving")[0]
        on_object = ious(found.boxes, labels.boxes).max(axis=1) >= 0.3
        true += list(found.scores[outcome == TRUE])
        phantoms += list(found.scores[(outcome == FALSE) & ~on_object])
        duplicates += list(found.scores[(outcome == FALSE) & on_object])
    assert len(true) > 3 * len(phantoms) > 3 * len(duplicates) > 0
    assert min(true) < max(phantoms) < np.median(true)


def test_the_picture_shows_each_actor_inside_its_label():
    need("cv2")
    from ctx_verifier.demo.street_picture import paint

    empty, actors = paint([], 2.0), street_actors()
    shown = [actor for actor in actors if 10 < actor.distance(2.0) < 25 and abs(actor.x) < 6]
    assert len({actor.kind for actor in shown}) == 2
    for actor in shown:
        rows, columns = np.nonzero((paint([actor], 2.0) != empty).any(axis=2))
        painted = np.array([[columns.min(), rows.min(), columns.max(), rows.max()]])
        box = label([actor], 2.0).boxes
        assert ious(painted, box)[0, 0] > 0.4  # its shadow lies beside it
        np.testing.assert_allclose(painted[0, 1:], box[0, 1:], atol=0.12 * (box[0, 3] - box[0, 1]))


def test_the_network_recognises_the_pictures_and_floating_cars_fall():
    need("cv2")
    from ctx_verifier.demo.street_picture import paint

    actors, verifier = street_actors(1, 30), Verifier()
    frames = detected_street(1, 30).frames
    verdicts = [verifier.verify(replace(f, image=paint(actors, f.stamp))) for f in frames]
    assert all(verdict.looked.any() for verdict in verdicts[3:])
    raw, published = np.hstack(
        [
            np.array([v.input.scores, v.scores * v.keep])[
                :, (v.input.boxes[:, 3] < HORIZON) & (np.array(v.input.classes) == CAR)
            ]
            for v in verdicts
        ]
    )
    assert len(raw) > 5
    assert published.sum() < 0.7 * raw.sum()


def test_the_demos_boxes_score_as_the_real_detectors_do():
    stills = Path(os.environ.get("CTX_IMAGES", "no such folder")) / "kitti-object"
    if not stills.is_dir():
        pytest.skip("needs the image sets in CTX_IMAGES")

    def quartiles(drives):
        scores = {TRUE: [], FALSE: []}
        for drive in drives:
            for frame, labels in zip(drive.frames, drive.labels, strict=True):
                cars = frame.detections.select(np.isin(frame.detections.classes, [CAR]))
                for outcome, found in scores.items():
                    found.extend(cars.scores[match(cars, labels, "driving").outcomes == outcome])
        return [np.quantile(each, [0.25, 0.5, 0.75]) for each in scores.values()]

    by_drive = ReadOptions(drives=stills / "drives.csv")
    drives = read_recordings(stills / "detections/yolox-nano", stills / "label_2", by_drive)
    learned = Model.bundled().info["sequences"]
    real = [drive for drive in drives if f"kitti/{drive.name}" in learned]
    np.testing.assert_allclose(
        quartiles(map(detected_street, range(3))), quartiles(real), atol=0.07
    )
