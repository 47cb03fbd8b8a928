import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctx_verifier import Camera, Detections, Frame, InputError, Settings, Verifier, reasons, train
from ctx_verifier.frames import KITTI_CAMERA
from ctx_verifier.screening import MAX_BOXES
from support.examples import view_of
from support.models import (
    assert_passed,
    assert_same,
    changed,
    joined,
    random_boxes,
    run,
    ruthless,
    training_drives,
    unseen_drive,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FRAMES = unseen_drive().frames


def test_scores_are_probabilities_and_the_input_is_left_alone(any_model):
    before = [(f.detections.boxes.copy(), f.detections.scores.copy()) for f in FRAMES]
    verdicts = run(any_model, FRAMES)
    assert ((joined(verdicts) >= 0) & (joined(verdicts) <= 1)).all()
    for verdict, frame, (boxes, scores) in zip(verdicts, FRAMES, before, strict=True):
        assert verdict.judged.all()
        assert not verdict.notices
        np.testing.assert_array_equal(frame.detections.boxes, boxes)
        np.testing.assert_array_equal(frame.detections.scores, scores)
        np.testing.assert_array_equal(verdict.detections.boxes, boxes[verdict.keep])
        np.testing.assert_array_equal(verdict.detections.scores, verdict.scores[verdict.keep])


def test_options_change_between_frames(street_model):
    budgets = {loss: run(street_model, FRAMES, max_recall_loss=loss) for loss in (0.01, 0.2)}
    assert joined(budgets[0.01], "rejected").sum() < joined(budgets[0.2], "rejected").sum()
    verifier = Verifier(street_model)
    for index, frame in enumerate(FRAMES):
        verifier.prune, verifier.rescore = prune, rescore = bool(index & 1), bool(index & 2)
        verifier.max_recall_loss = loss = 0.2 if index & 4 else 0.01
        verdict, full = verifier.verify(frame), budgets[loss][index]
        np.testing.assert_array_equal(verdict.rejected, full.rejected)
        np.testing.assert_array_equal(verdict.keep, full.keep | (not prune))
        np.testing.assert_array_equal(verdict.scores, (full if rescore else full.input).scores)


@pytest.mark.parametrize("loss", [-0.01, 0.21, np.nan, True, "0.01"])
def test_a_bad_budget_is_refused_and_the_old_one_stays(street_model, loss):
    verifier = Verifier(street_model, max_recall_loss=0.05)
    with pytest.raises(InputError, match="max_recall_loss"):
        verifier.max_recall_loss = loss
    assert verifier.max_recall_loss == 0.05
    assert_same(list(map(verifier.verify, FRAMES)), run(street_model, FRAMES, max_recall_loss=0.05))


def test_reset_forgets_earlier_frames(street_model):
    verifier, fresh = Verifier(street_model), run(street_model, FRAMES[10:])
    assert (
        joined(run(street_model, FRAMES)[10:], "probabilities") != joined(fresh, "probabilities")
    ).any()
    for frame in FRAMES[:10]:
        verifier.verify(frame)
    verifier.reset()
    assert_same(list(map(verifier.verify, FRAMES[10:])), fresh)


def test_without_history_frames_are_stills(street_model):
    stills = [replace(frame, stamp=None) for frame in FRAMES]
    assert_same(run(street_model, FRAMES, history=False), run(street_model, stills[::-1])[::-1])


def test_empty_frames_may_be_sent_or_skipped(street_model):
    empty = [Frame(Detections([], [], []), KITTI_CAMERA, f.stamp + 0.05) for f in FRAMES]
    verdicts = run(street_model, [f for pair in zip(FRAMES, empty, strict=True) for f in pair])
    assert_same(verdicts[::2], run(street_model, FRAMES))
    assert not any(len(each.detections) or each.notices or each.reasons for each in verdicts[1::2])


@pytest.mark.parametrize(
    ("box", "score", "name"),
    [
        ([100, 150, 200, 220], 17.0, "Tram"),
        ([100, 150, 200, 220], np.nan, "Car"),
        ([100, 150, 200, 220], np.inf, "Car"),
        ([np.nan, 150, 200, 220], 0.5, "Car"),
        ([np.inf, 150, np.inf, 220], 0.5, "Car"),
        ([-1e308, 150, 1e308, 220], 0.5, "Car"),
        ([100, 150, 200, 150], 0.5, "Car"),
        ([200, 220, 100, 150], 0.5, "Car"),
    ],
)
def test_a_box_that_cannot_be_judged_does_not_affect_the_others(street_model, box, score, name):
    def spoiled(frame):
        boxes, scores, classes, _ = vars(frame.detections).values()
        return changed(
            frame, boxes=[box, *boxes], scores=[score, *scores], classes=[name, *classes]
        )

    clean = run(street_model, FRAMES)
    assert any(verdict.reasons for verdict in clean)
    for verdict, expected in zip(run(street_model, map(spoiled, FRAMES)), clean, strict=True):
        assert_passed(verdict, slice(1))
        np.testing.assert_array_equal(verdict.scores[1:], expected.scores)
        np.testing.assert_array_equal(verdict.keep[1:], expected.keep)
        assert verdict.reasons == {row + 1: why for row, why in expected.reasons.items()}


PLACES = st.sampled_from([0.0, 100.0, 101.0, -999_000.0, 999_000.0, 1e300, np.nan, -np.inf])
SIDES = st.sampled_from([50.0, 0.0011, 0.04, 0.0, -5.0, 998_000.0, 1_998_000.0])
SCORES = st.sampled_from([0.5, 0.0, 1.0, 1e-300, 0.9, np.nan])
ROWS = st.lists(st.tuples(PLACES, PLACES, SIDES, SIDES, SCORES), min_size=1, max_size=12)


@given(ROWS, st.sampled_from([1e-4, 0.1, 1.0]), st.sampled_from([1, 999_000, -999_000]))
def test_extreme_boxes_give_probabilities_and_no_numpy_warning(any_model, rows, step, gain):
    boxes = [[x, y, x + width, y + height] for x, y, width, height, _ in rows]
    scores = [gain * row[-1] for row in rows]
    frames = [
        Frame(Detections(np.add(boxes, i), scores, ["car"] * len(rows)), KITTI_CAMERA, i * step)
        for i in range(3)
    ]
    for verdict in run(any_model, frames, score_scale="probability" if gain == 1 else "logit"):
        assert np.isfinite(verdict.scores[verdict.judged]).all()
        judged = verdict.probabilities[verdict.judged]
        assert ((judged >= 0) & (judged <= 1)).all()
        assert verdict.keep[~verdict.judged].all()
        assert len(verdict.reasons) == verdict.rejected.sum()


def test_the_limit_on_boxes(street_model):
    boxes = random_boxes(np.random.default_rng(0), MAX_BOXES + 1)
    crowd = Detections(boxes, np.linspace(0.3, 0.5, len(boxes)), ["Car"] * len(boxes))
    over, full = run(street_model, [Frame(crowd), Frame(crowd.select(np.arange(MAX_BOXES)))])
    assert_passed(over)
    assert "1000 boxes" in str(over.notices[0])
    assert full.judged.sum() == 1000


def test_a_heap_of_copies_couples_each_box_to_a_few_and_keeps_the_best(street_model):
    scores = np.linspace(0.99, 0.5, MAX_BOXES)
    heap = Detections([[500, 170, 600, 240]] * MAX_BOXES, scores, ["Car"] * MAX_BOXES)
    [verdict] = run(street_model, [Frame(heap, KITTI_CAMERA)], max_recall_loss=0.2)
    assert verdict.keep[0]
    assert verdict.keep.sum() < MAX_BOXES / 4
    view = view_of(heap.boxes, 0, 1 + scores)
    assert len(street_model.method.coupling.energy(view, scores).weights) <= 4 * MAX_BOXES


def test_another_camera_is_judged_without_the_trained_cameras_positions(street_model):
    def seen_by(camera):
        return run(street_model, [replace(frame, camera=camera) for frame in FRAMES])

    unknown = seen_by(None)
    assert joined(unknown, "judged").all()
    assert_same(seen_by(Camera(1920, 1080)), unknown)
    assert_same(seen_by(Camera(1242, 700)), unknown)
    alike = seen_by(Camera(1224, 370))
    assert (joined(alike, "probabilities") != joined(unknown, "probabilities")).any()


def test_every_rejected_box_has_a_reason_also_when_it_is_kept(any_model):
    known = {text for name, text in vars(reasons).items() if name.isupper()}
    verdicts = run(ruthless(any_model), FRAMES, prune=False)
    assert joined(verdicts, "rejected").any()
    for verdict in verdicts:
        assert list(verdict.reasons) == np.flatnonzero(verdict.rejected).tolist()
        assert set(verdict.reasons.values()) <= known


def test_verifying_does_not_import_scikit_learn():
    script = (
        "import sys; from ctx_verifier import Detections, Frame, Verifier\n"
        "found = Detections([[0, 0, 90, 60], [2, 2, 92, 62]], [0.9, 0.6], ['car', 'car'])\n"
        "verdict = Verifier().verify(Frame(found, None, 0.0))\n"
        "verdict.reasons\n"
        "print(verdict.judged.all(), {'sklearn', 'rclpy', 'cv2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True set()\n"


def test_common_slips_get_a_clear_error_or_just_work(street_model):
    with pytest.raises(InputError, match=r"Model\.load"):
        Verifier("my.npz")
    with pytest.raises(InputError, match=r"Camera\(width"):
        Frame(FRAMES[0].detections, (1242, 375))
    with pytest.raises(InputError, match="arrays of numbers"):
        Detections([[0, 0, 9, 9], [0, 0, 9]], [0.5, 0.6], ["car", "car"])
    loose = run(street_model, FRAMES, prune=1, max_recall_loss=np.float32(0.125))
    assert not joined(loose, "keep").all()
    assert_same(loose, run(street_model, FRAMES, max_recall_loss=0.125))


def test_a_model_without_placement_is_tied_to_no_camera():
    model = train(training_drives(), Settings(without=("placement",), jobs=1))
    [verdict] = run(model, [replace(FRAMES[0], camera=Camera(1920, 1080))])
    assert verdict.judged.all()
    assert not verdict.notices
