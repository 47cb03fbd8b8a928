"""The bundled model on real pictures that it never saw, and training with images."""

from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import (
    Camera,
    Detections,
    InputError,
    Labels,
    Model,
    Settings,
    Verifier,
    notices,
    train,
)
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from support.models import assert_same, changed, joined, run, ruthless, trained
from support.needs import need
from support.networks import colour_network, picture_of
from support.street import street_recording

need("cv2")
import cv2

MODEL = Model.bundled()
ON_THE_ROAD = [520.0, 300, 600, 360]
NOISE = np.random.default_rng(0).integers(0, 8, (375, 1242, 3), np.uint8)


@pytest.fixture(scope="module")
def drive(data):
    root = data / "kitti-tracking"
    options = ReadOptions(("0000",), images=root / "image_02")
    [found] = read_recordings(root / "detections/yolox", root / "label_02", options)
    return replace(found, frames=list(found.frames_with_images()), images=None)


@pytest.fixture(scope="module")
def frames(drive):
    """The end of the drive, where parked cars are sure."""
    return drive.frames[-35:]


def with_phantom(frame, name="Car", score=0.35, box=ON_THE_ROAD):
    found = frame.detections
    boxes, scores = [*found.boxes, box], [*found.scores, score]
    return replace(frame, detections=Detections(boxes, scores, [*found.classes, name]))


@pytest.mark.parametrize(
    ("name", "reason"),
    [("Car", "does not look like a car"), ("person", "does not look like a person")],
)
def test_a_steady_phantom_goes_for_its_look(frames, name, reason):
    haunted = [with_phantom(frame, name) for frame in frames]
    seen = run(MODEL, haunted)
    reasons = [verdict.reasons.get(len(verdict.input) - 1) for verdict in seen]
    assert reasons.count(reason) > 0.7 * len(seen)
    assert all(verdict.scores[-1] <= 0.35 for verdict in seen)


@pytest.mark.parametrize("name", ["Car", "Pedestrian"])
def test_a_box_that_the_detector_is_sure_of_stays_whatever_it_looks_like(frames, name):
    verdicts = run(ruthless(MODEL), [with_phantom(frame, name, score=0.87) for frame in frames])
    assert all(verdict.keep[-1] for verdict in verdicts)


@pytest.mark.parametrize(("name", "lowered"), [("Car", True), ("Pedestrian", False)])
def test_only_a_vehicles_score_falls_from_a_half_or_more(frames, name, lowered):
    verdicts = run(MODEL, [with_phantom(frame, name, score=0.55) for frame in frames])
    assert lowered or all(verdict.keep[-1] for verdict in verdicts)
    assert {verdict.scores[-1] < 0.55 for verdict in verdicts if verdict.looked[-1]} == {lowered}


def test_no_score_falls_below_the_detectors_lowest(frames):
    verdicts = run(MODEL, [with_phantom(frame) for frame in frames], prune=False)
    assert joined(verdicts).min() >= min(each.input.scores.min() for each in verdicts) - 1e-9


def test_switched_off_it_is_as_if_there_were_no_images(frames):
    bare = run(MODEL, [replace(frame, image=None) for frame in frames])
    assert_same(run(MODEL, frames, appearance=False), bare)
    assert not joined(bare, "looked").any()
    assert joined(run(MODEL, frames), "looked").mean() > 0.5


def test_catching_up_changes_no_answer_and_the_image_may_then_be_reused(frames):
    verifier, verdicts = Verifier(MODEL), []
    for frame in frames:
        buffer = frame.image.copy()
        verdicts.append(verifier.verify(replace(frame, image=buffer)))
        buffer[:] = 0
        verifier.catch_up()
    assert_same(verdicts, run(MODEL, frames))


def test_a_reset_forgets_the_camera(frames):
    verifier = Verifier(MODEL)
    for frame in frames:
        verifier.verify(replace(frame, image=NOISE))
    verifier.reset()
    assert_same([verifier.verify(frame) for frame in frames], run(MODEL, frames))


@pytest.mark.parametrize(
    ("spoil", "blind"),
    [
        pytest.param(lambda image: image // 10 + NOISE, None, id="dark"),
        pytest.param(lambda image: cv2.GaussianBlur(image, (0, 0), 5), None, id="blurred"),
        pytest.param(lambda image: image[..., 1], False, id="grey"),
        pytest.param(lambda image: image[..., ::-1], False, id="swapped"),
        pytest.param(lambda image: NOISE, True, id="covered"),
        pytest.param(lambda image: 0 * image, True, id="black"),
        pytest.param(lambda image: np.roll(image, 500, axis=1), True, id="wrong camera"),
    ],
)
@pytest.mark.parametrize("start", [0, 125], ids=["always", "midway"])
def test_bad_images_do_not_break_the_budget(drive, spoil, blind, start):
    spoilt = [replace(f, image=spoil(f.image)) if f.image is not None else f for f in drive.frames]
    verdicts = run(MODEL, drive.frames[:start] + spoilt[start:])
    scores = evaluate([drive], [verdicts])
    assert max(each.objects_lost_percent for each in scores.pruning.values()) <= 1
    assert not any(each.falls_short for each in scores.downstream["car"])
    if blind is not None:
        assert (notices.Blind() in verdicts[-1].notices) == blind
        assert verdicts[-1].looked.any() != blind


@pytest.mark.parametrize(
    "image",
    [NOISE[:300, :600], NOISE / 255, np.dstack([NOISE, NOISE]), NOISE[0, 0], NOISE[:0], "a.png"],
    ids=["another size", "floats", "six channels", "one axis", "empty", "a name"],
)
def test_an_unfit_image_costs_only_the_pixels(frames, image):
    verdicts = run(MODEL, [replace(frame, image=image) for frame in frames[:5]])
    assert_same(verdicts, run(MODEL, frames[:5], appearance=False))
    assert all(notices.ImageUnfit in map(type, verdict.notices) for verdict in verdicts)


def test_an_image_of_twice_the_size_gives_nearly_the_same_verdicts(frames):
    haunted = [with_phantom(frame) for frame in frames]
    doubled = [
        replace(
            changed(frame, boxes=2 * frame.detections.boxes),
            image=cv2.resize(frame.image, None, fx=2, fy=2),
            camera=Camera(2484, 750),
        )
        for frame in haunted
    ]
    assert (
        np.mean(joined(run(MODEL, doubled), "keep") == joined(run(MODEL, haunted), "keep")) > 0.95
    )


def pictured(seed, rename=str):
    """A generated drive in which objects are painted boxes."""
    drive = street_recording(seed, 40)
    frames = [
        replace(changed(f, classes=list(map(rename, f.detections.classes))), image=picture_of(each))
        for f, each in zip(drive.frames, drive.labels, strict=True)
    ]
    labels = [Labels(each.boxes, list(map(rename, each.classes))) for each in drive.labels]
    return replace(drive, frames=frames, labels=labels, images=None)


def test_training_learns_the_look_of_a_class_that_the_network_lacks(tmp_path):
    def rename(name):
        return {"car": "forklift"}.get(name.lower(), name)

    drives, unseen = [pictured(seed, rename) for seed in range(3)], pictured(7, rename)
    settings = Settings(jobs=1, max_recall_loss=0.05, without=("placement", "history"))
    model = train(drives, settings, network=colour_network())
    model.save(tmp_path / "model.npz")
    assert_same(run(Model.load(tmp_path / "model.npz"), unseen.frames), run(model, unseen.frames))
    # The same boxes, on pictures in which the weakest forklift of each frame is missing.
    verifier, falls = Verifier(model), []
    for frame in unseen.frames:
        found = frame.detections
        own = np.flatnonzero([name == "forklift" for name in found.classes])
        row, image = own[found.scores[own].argmin()], frame.image.copy()
        x1, y1, x2, y2 = np.maximum(found.boxes[row], 0).astype(int)
        image[y1:y2, x1:x2] = picture_of(Labels([], []))[y1:y2, x1:x2]
        there, gone = (verifier.verify(replace(frame, image=each)) for each in (frame.image, image))
        if gone.looked[row] and there.probabilities[row] > 0.5:
            falls.append(there.probabilities[row] - gone.probabilities[row])
    assert len(falls) > 3
    assert np.mean(falls) > 0.1
    assert "licence" not in model.info


def test_a_model_takes_on_the_licence_of_its_network():
    settings = Settings(jobs=1, without=("placement", "history"))
    model = train([pictured(seed) for seed in range(3)], settings)
    assert model.info["licence"] == MODEL.info["licence"]


def test_a_model_without_a_network_has_none_to_give():
    with pytest.raises(InputError, match="has none"):
        train([pictured(0)], network=trained("context"))


@pytest.mark.parametrize(("left", "spared"), [(0, True), (1150, True), (40, False)])
def test_no_look_counts_against_a_box_that_the_images_side_cuts_off(frames, left, spared):
    verdicts = run(
        ruthless(MODEL), [with_phantom(f, box=[left, 20, left + 91, 80]) for f in frames]
    )
    seen = [verdict for verdict in verdicts if verdict.looked[-1]]
    assert len(seen) > 10
    assert all(verdict.keep[-1] for verdict in seen) == spared


def test_a_weak_truck_box_on_a_car_that_has_its_box_is_not_raised(frames):
    twins = [f.detections.boxes[f.detections.scores.argmax()] for f in frames]
    haunted = [with_phantom(f, "Truck", 0.2, box) for f, box in zip(frames, twins, strict=True)]
    verdicts = run(MODEL, haunted, prune=False)
    assert sum(verdict.looked[-1] for verdict in verdicts) > 20
    assert max(verdict.scores[-1] for verdict in verdicts) < 0.26
