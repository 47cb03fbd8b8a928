"""Safety rules 1 to 5. The rules on the published score are in test_published_scores.py."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Camera, Detections, Frame, Labels, Model, Settings, Verifier, train
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.evaluation.runs import verify_recordings
from ctx_verifier.formats.sources import ReadOptions, read_recordings
from ctx_verifier.frames import KITTI_CAMERA, canonical_class
from support.examples import view_of
from support.models import (
    assert_passed,
    assert_same,
    changed,
    joined,
    run,
    ruthless,
    training_drives,
    unseen_drive,
)
from support.random_images import iou

ODD_BOX = [20.0, 5.0, 200.0, 60.0]  # in the sky, as the street's phantoms are
SURE_SCORE = 0.999


def with_odd_box(recording, label=None):
    """A weak `Car` box in every frame, with or without a labelled object near it."""
    frames, labels = [], []
    for frame, truth in zip(recording.frames, recording.labels, strict=True):
        found = frame.detections
        boxes, scores = [*found.boxes, ODD_BOX], [*found.scores, 0.55]
        frames.append(changed(frame, boxes=boxes, scores=scores, classes=[*found.classes, "Car"]))
        if label:
            truth = Labels([*truth.boxes, label[1]], [*truth.classes, label[0]])
        labels.append(truth)
    return replace(recording, frames=frames, labels=labels)


@pytest.mark.parametrize(
    ("label", "protocol", "kept"),
    [
        pytest.param(None, "driving", 0, id="on nothing"),
        pytest.param(("Truck", ODD_BOX), "driving", 1, id="wrong class"),
        pytest.param(("Car", [20, 5, 200, 145]), "voc", 1, id="loose"),
    ],
)
def test_1_an_objects_only_box_is_not_learned_as_a_phantom(label, protocol, kept):
    drives = [with_odd_box(drive, label) for drive in training_drives()]
    model = train(drives, Settings(protocol=protocol, max_recall_loss=0.05, jobs=1))
    verdicts = run(model, with_odd_box(unseen_drive()).frames)
    assert np.mean([verdict.keep[-1] for verdict in verdicts]) == pytest.approx(kept, abs=0.1)


def real_drives(data, detector, sequences):
    root = data / "kitti-tracking"
    options = ReadOptions(sequences=tuple(sequences.split()))
    return read_recordings(root / "detections" / detector, root / "label_02", options)


def losses(model, recordings, **options):
    """For each class, the share of the objects that its boxes cover and that are left with none."""
    covered, lost = Counter(), Counter()
    for recording in recordings:
        verdicts = run(model, recording.frames, **options)
        for verdict, labels in zip(verdicts, recording.labels, strict=True):
            found = list(zip(verdict.input.boxes.tolist(), verdict.input.classes, strict=True))
            for kind, target in zip(labels.classes, labels.boxes.tolist(), strict=True):
                fates = {}
                for (box, name), keep in zip(found, verdict.keep, strict=True):
                    if kind != "DontCare" and iou(box, target) >= 0.3:
                        fates.setdefault(canonical_class(name), []).append(keep)
                covered.update(fates.keys())
                lost.update(name for name, keeps in fates.items() if not any(keeps))
    return {name: lost[name] / covered[name] for name in covered}


def test_2_pruning_keeps_its_budget_on_real_drives_held_out_of_training(data):
    model = train(real_drives(data, "pointrcnn", "3 4 10 12 14 17"), Settings(jobs=1))
    unseen = real_drives(data, "pointrcnn", "0 6 11 15")
    assert not any(map(model.trained_on, unseen))
    default, wide = losses(model, unseen), losses(model, unseen, max_recall_loss=0.1)
    assert set(default) == {"car", "pedestrian"}
    assert max(default.values()) <= 0.01
    assert 0.01 < max(wide.values()) <= 0.1


@pytest.mark.parametrize("detector", ["yolox", "pointrcnn", "rrc", "yolov3"])
def test_2_the_bundled_model_keeps_its_budget_on_the_drive_that_it_never_saw(data, detector):
    model, [drive] = Model.bundled(), real_drives(data, detector, "0")
    scale = "logit" if detector == "pointrcnn" else "probability"
    assert not model.trained_on(drive)
    assert joined(run(model, drive.frames[:20], score_scale=scale)[2:], "judged").all()
    assert max(losses(model, [drive], score_scale=scale).values()) <= 0.01


def test_2_one_crowded_drive_is_no_proof_that_pedestrians_can_be_pruned(data):
    model = train(real_drives(data, "yolox", "1 4 6 10 12 17 19"), Settings(jobs=1))
    assert max(losses(model, real_drives(data, "yolox", "0 3 5 9 11 14 15")).values()) <= 0.01
    assert any("pedestrian will not be pruned" in text for text in model.info["warnings"])


def test_2_the_budget_holds_when_the_detector_reports_lower_scores_than_in_training(data):
    kitti, crowds = data / "kitti-tracking", data / "mot17"
    options = ReadOptions(("3", "4", "12", "14", "15", "17"))
    drives = read_recordings(kitti / "detections/yolox", kitti / "label_02", options)
    options = ReadOptions(("13",), Camera(1920, 1080), 25)
    unseen = read_recordings(crowds / "detections/yolox", crowds / "label_02", options)
    verifier = Verifier(train(drives, Settings(jobs=1)), max_recall_loss=0.05)
    verdicts = verify_recordings(verifier, unseen)
    figures = evaluate(unseen, verdicts).pruning["pedestrian"]
    assert figures.false_boxes_removed > 0
    assert figures.objects_lost_percent <= 5


def test_2_the_cautious_method_keeps_its_budget_after_training_on_few_drives(data):
    paths = data / "kitti-tracking/detections/yolox", data / "kitti-tracking/label_02"
    drives, unseen = (
        read_recordings(*paths, ReadOptions(names))
        for names in (("3", "4", "15", "17"), ("0", "1", "11"))
    )
    verifier = Verifier(train(drives, Settings(method="cautious", jobs=1)))
    figures = evaluate(unseen, verify_recordings(verifier, unseen)).pruning.values()
    assert max(each.objects_lost_percent for each in figures) <= 1


def test_2_a_budget_of_zero_prunes_nothing(any_model):
    assert not joined(run(any_model, unseen_drive().frames), "keep").all()
    assert joined(run(any_model, unseen_drive().frames, max_recall_loss=0), "keep").all()


def cars(boxes, scores, stamp=None):
    return Frame(Detections(boxes, scores, ["Car"] * len(boxes)), KITTI_CAMERA, stamp)


def test_3_the_line_is_a_calibrated_probability_of_nine_tenths(any_model):
    verifier, scores = Verifier(ruthless(any_model)), np.linspace(0.3, 0.95, 66)
    local = any_model.method.calibration.probabilities(
        view_of([ODD_BOX] * 66, 0, np.log(scores / (1 - scores)))
    )
    verifier.verify(cars([ODD_BOX], [0.5]))  # one score alone is never judged
    kept = [verifier.verify(cars([ODD_BOX], [score])).keep[0] for score in scores]
    assert kept == (local >= 0.9).tolist()
    assert set(kept) == {True, False}


def test_3_sure_copies_are_never_all_pruned(any_model):
    frame = cars([ODD_BOX, np.add(ODD_BOX, 1), np.add(ODD_BOX, 2)], [SURE_SCORE, SURE_SCORE, 0.3])
    [verdict] = run(ruthless(any_model), [frame])
    assert verdict.keep[:2].any()
    assert not verdict.keep[2]


def test_3_a_sure_object_needs_no_history(street_model):
    verifier = Verifier(ruthless(street_model))
    for frame in unseen_drive().frames[:10]:
        verifier.verify(frame)
    newcomers = cars([ODD_BOX, [900, 5, 1080, 60]], [SURE_SCORE, 0.3], stamp=1.0)
    assert verifier.verify(newcomers).keep.tolist() == [True, False]
    verifier.reset()
    assert verifier.verify(newcomers).keep.tolist() == [True, False]


@pytest.mark.parametrize("bundled", [False, True])
def test_3_objects_are_published_in_the_first_frame_after_a_reset(street_model, bundled):
    drive = unseen_drive()
    jumping = [replace(frame, stamp=100 * frame.stamp) for frame in drive.frames]
    lost = losses(Model.bundled() if bundled else street_model, [replace(drive, frames=jumping)])
    assert max(lost.values()) <= 0.03


@pytest.mark.parametrize(
    ("box", "score", "name", "notice"),
    [
        (ODD_BOX, 0.3, "Tram", "knows only"),
        ([20, 5, 20, 60], 0.3, "Car", "no area"),
        (ODD_BOX, np.nan, "Car", "not finite"),
        (ODD_BOX, -3.0, "Car", "score_scale"),
    ],
)
def test_4_what_cannot_be_judged_passes_with_a_notice(any_model, box, score, name, notice):
    frames = [
        cars([ODD_BOX] * 2, [0.3, 0.29]),
        Frame(Detections([box], [score], [name]), KITTI_CAMERA),
    ]
    judged, passed = run(ruthless(any_model), frames)
    assert not judged.keep.any()
    assert_passed(passed)
    assert notice in str(passed.notices[0])


def test_5_a_verdict_does_not_depend_on_later_frames(street_model):
    frames = unseen_drive().frames
    whole, start = run(street_model, frames), run(street_model, frames[:12])
    assert_same(whole[:12], start)
    assert [verdict.reasons for verdict in whole[:12]] == [verdict.reasons for verdict in start]


def test_5_its_own_output_is_no_evidence(street_model):
    frames = unseen_drive().frames
    expected = joined(run(street_model, frames, max_recall_loss=0))
    np.testing.assert_array_equal(joined(run(ruthless(street_model), frames)), expected)

    verifier, scores = Verifier(street_model), []
    for frame in frames:
        verdict = verifier.verify(frame)
        scores.extend(verdict.scores.tolist())
        verdict.scores[:] = 0
    np.testing.assert_array_equal(scores, expected)
