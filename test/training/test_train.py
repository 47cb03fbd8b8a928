from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Detections, Frame, InputError, Labels, Model, Recording, Settings
from ctx_verifier.arrays import sigmoid
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.frames import KITTI_CAMERA
from ctx_verifier.training.train import train
from support.models import (
    as_logits,
    assert_same,
    changed,
    joined,
    run,
    training_drives,
    unseen_drive,
    with_frames,
)
from support.street import street_recording

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ONE_JOB = Settings(jobs=1)
FRAMES = unseen_drive().frames


def gain(model, drive):
    """AP points over the raw score, as the mean over classes."""
    result = evaluate([drive], [run(model, drive.frames)])
    return result.mean("verified")["ap"] - result.mean("raw")["ap"]


def test_context_finds_phantoms_that_the_score_cannot():
    def scoreless(frame):
        rng = np.random.default_rng(int(frame.detections.boxes.sum()))
        return changed(frame, scores=rng.uniform(0.3, 0.9, len(frame.detections)))

    model = train([with_frames(drive, scoreless) for drive in training_drives()], ONE_JOB)
    assert gain(model, with_frames(unseen_drive(), scoreless)) > 3
    assert all(row["ap"] > row["raw_ap"] + 3 for row in model.info["validation"]["figures"])


def meaningless_stills(seed, count):
    """Boxes that are true with the probability that their score states, whatever their place."""
    rng, frames, labels = np.random.default_rng(seed), [], []
    for _ in range(count):
        corners = np.column_stack([150 * np.arange(8), rng.uniform(0, 200, 8)])
        boxes = np.hstack([corners, corners + rng.uniform(30, 140, (8, 2))])
        scores = sigmoid(rng.normal(0, 2, 8))
        true = rng.random(8) < scores
        frames.append(Frame(Detections(boxes, scores, ["car"] * 8), KITTI_CAMERA))
        labels.append(Labels(boxes[true], ["car"] * true.sum()))
    return Recording(f"stills-{seed}", frames, labels)


def test_on_stills_whose_context_is_noise_the_ranking_is_unharmed():
    model = train([meaningless_stills(0, 400)], replace(ONE_JOB, max_recall_loss=0.05))
    assert gain(model, meaningless_stills(1, 600)) > -0.05
    assert not model.method.uses_history
    [warning] = model.info["warnings"]
    assert "car will keep the detector's scores" in warning


def test_the_number_of_jobs_does_not_change_the_model(street_model):
    model = train(training_drives(), Settings(max_recall_loss=0.05, jobs=2))
    assert model.info == street_model.info
    assert_same(run(model, FRAMES), run(street_model, FRAMES))
    np.testing.assert_array_equal(model.budget.depths, street_model.budget.depths)


def test_one_short_recording_of_logits_trains_and_says_how_it_was_validated(tmp_path):
    drive = with_frames(street_recording(0, 30), as_logits)
    train([drive], Settings(jobs=1, score_scale="logit")).save(tmp_path / "model.npz")
    model = Model.load(tmp_path / "model.npz")
    assert "blocks of time" in model.info["warnings"][-1]
    assert (model.score_scale, model.camera) == ("logit", KITTI_CAMERA)
    assert gain(model, with_frames(unseen_drive(), as_logits)) > -0.5


def test_a_detector_with_no_false_boxes_keeps_its_ranking_and_its_boxes():
    drive = street_recording(0, 40)
    truth = [Labels(frame.detections.boxes, frame.detections.classes) for frame in drive.frames]
    model = train([replace(drive, labels=truth)], ONE_JOB)
    assert gain(model, unseen_drive()) == pytest.approx(0, abs=1e-6)
    assert joined(run(model, FRAMES), "keep").all()


def test_a_class_with_one_box_is_known_but_never_pruned_and_an_unlabelled_one_is_unknown():
    first, *rest = training_drives()
    boxes = [[10, 10, 90, 90], [300, 10, 390, 90]]
    rare = Frame(Detections(boxes, [0.4, 0.4], ["Tram", "Kite"]), KITTI_CAMERA, -0.1)
    labels = [Labels(boxes[:1], ["tram"]), *first.labels]
    model = train([Recording("a", [rare, *first.frames], labels), *rest], ONE_JOB)
    assert model.classes == ("car", "pedestrian", "tram")
    trams = [changed(frame, classes=["tram"] * len(frame.detections)) for frame in FRAMES]
    verdicts = run(model, trams, max_recall_loss=0.2)
    assert (joined(verdicts, "judged") & joined(verdicts, "keep")).all()


def test_several_sources_give_a_model_that_reads_no_pixel_positions():
    drives = [replace(drive, source=source) for source in "ab" for drive in training_drives()]
    model = train(drives, Settings(jobs=1, history=False))
    bare = [Frame(frame.detections) for frame in FRAMES]
    assert_same(run(model, bare), run(model, FRAMES))
    assert {row["source"] for row in model.info["validation"]["figures"]} == {"a", "b"}


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (None, "has no labels"),
        (Labels([[0, 0, 9, 9]], ["Bus"]), r"detected classes are \['car', 'pedestrian'\].*bus"),
        (Labels([[0, 900, 90, 990]], ["Car"]), "no box lies on an object"),
    ],
)
def test_labels_that_teach_nothing_are_refused(label, message):
    with pytest.raises(InputError, match=message):
        train([replace(training_drives()[0], labels=label and [label] * 40)], ONE_JOB)


def test_no_recordings_are_refused():
    with pytest.raises(InputError):
        train([])
