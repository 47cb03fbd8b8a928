"""The checks on input, and that every interface makes the same ones."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from ctx_verifier import Camera, Detections, Frame, InputError, Notice, Verifier, notices
from ctx_verifier.formats.read_options import ReadOptions, word_for_commands
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.frames import KITTI_CAMERA
from ctx_verifier.messages import cdr
from ctx_verifier.messages.answers import MessageVerifier
from ctx_verifier.messages.cameras import Cameras
from ctx_verifier.ros.diagnostics import word
from ctx_verifier.screening import (
    MAX_BOXES,
    SCORE_SCALES,
    Screen,
    StreamScreen,
    from_log_odds,
    scale_for_fitting,
    score_scale_of,
    to_log_odds,
)
from support.commands import succeed
from support.kitti_files import UNUSED, write
from support.models import as_logits, assert_passed, changed, joined, run, ruthless, unseen_drive
from support.streams import BUDGET, wire

FRAMES = unseen_drive().frames
BOX = [100, 150, 200, 220]


def scored(*scores, box=BOX, camera=KITTI_CAMERA, stamp=None):
    return Frame(Detections([box] * len(scores), scores, ["car"] * len(scores)), camera, stamp)


def with_scores(change):
    return lambda frame: changed(frame, scores=change(frame.detections.scores))


def with_boxes(change):
    return lambda frame: changed(frame, boxes=change(frame.detections.boxes))


def as_trams(frame):
    return changed(frame, classes=["Tram"] * len(frame.detections))


def as_crowd(frame):
    rows = np.arange(MAX_BOXES + 1) % len(frame.detections)
    return replace(frame, detections=frame.detections.select(rows))


as_percent = with_scores(lambda scores: 100 * scores)
OUTSIDE = notices.BoxesOutside(KITTI_CAMERA)
BAD_INPUTS = {
    "constant": (with_scores(lambda s: 0 * s + 0.05), None, notices.ConstantScores(0.05)),
    "zero": (with_scores(np.zeros_like), None, notices.ConstantScores(0)),
    "one": (with_scores(np.ones_like), None, notices.ConstantScores(1)),
    "fractions": (with_boxes(lambda b: b / ([1242, 375] * 2)), None, notices.FractionalBoxes()),
    "right": (with_boxes(lambda b: np.add(b, [1300, 0] * 2)), None, OUTSIDE),
    "below": (with_boxes(lambda b: np.add(b, [0, 400] * 2)), None, OUTSIDE),
    "left": (with_boxes(lambda b: np.add(b, [-1300, 0] * 2)), None, OUTSIDE),
    "above": (with_boxes(lambda b: np.add(b, [0, -400] * 2)), None, OUTSIDE),
    "centred above": (with_boxes(lambda b: b * [1, -1, 1, 0.01]), None, OUTSIDE),
    "percent": (as_percent, None, notices.WrongScale("probability", ("percent",))),
    "logits": (as_logits, None, notices.WrongScale("probability", ("logit", "margin"))),
    "percent as logits": (as_percent, "logit", notices.WrongScale("logit", ("percent",))),
    "logits as percent": (as_logits, "percent", notices.WrongScale("percent", ("logit", "margin"))),
    "0 to 1 as percent": (changed, "percent", notices.WrongScale("percent", ("probability",))),
    "0 to 1 as logits": (changed, "logit", notices.WrongScale("logit", ("probability",))),
    "unknown": (
        as_trams,
        None,
        notices.UnknownClass(("bus", "car", "cyclist", "pedestrian", "truck")),
    ),
    "no area": (with_boxes(lambda b: b[:, [0, 1, 0, 3]]), None, notices.DegenerateBox()),
    "too many": (as_crowd, None, notices.TooManyBoxes(MAX_BOXES)),
}


def kitti_rows(frames):
    for number, frame in enumerate(frames):
        found = frame.detections
        for name, box, score in zip(found.classes, found.boxes, found.scores, strict=True):
            yield f"{number} -1 {name} 0 0 -10 {' '.join(map(str, box))} {UNUSED} {score}\n"


@pytest.mark.parametrize("kind", [*BAD_INPUTS, "sound"])
def test_every_interface_passes_the_same_input_unchanged(capsys, tmp_path, kind):
    from support import bags

    spoil, scale, notice = BAD_INPUTS.get(kind, (changed, None, None))
    frames = [spoil(frame) for frame in FRAMES[:8]]
    verdicts = run(None, frames, score_scale=scale, max_recall_loss=BUDGET)
    raw = np.concatenate([frame.detections.scores for frame in frames])
    expected = joined(verdicts)[joined(verdicts, "keep")]
    assert np.array_equal(expected, raw) == bool(notice)
    assert joined(verdicts, "judged").any() == (not notice)
    assert verdicts[-1].notices == ((notice,) if notice else ())

    node = MessageVerifier(
        Verifier(score_scale=scale, max_recall_loss=BUDGET), cameras=Cameras(KITTI_CAMERA)
    )
    answers = [node.answer(wire(frame)) for frame in frames]
    assert [answer.notices for answer in answers] == [verdict.notices for verdict in verdicts]

    rows = [("/found", bags.DETECTIONS, i * bags.PERIOD, wire(f)) for i, f in enumerate(frames)]
    sources = write(tmp_path / "in.txt", *kitti_rows(frames)), bags.record(tmp_path / "in", rows)
    flags = ["--image-size", "1242x375", "--max-recall-loss", BUDGET]
    flags += ["--score-scale", scale] if scale else []
    count = sum(notice in verdict.notices for verdict in verdicts)
    for source, output in zip(sources, ("out.txt", "out"), strict=True):
        warnings = succeed(capsys, "verify", source, "-o", tmp_path / output, *flags).err
        if notice:
            assert f"in {count} frames: {word_for_commands(notice)}" in warnings
        else:
            assert not warnings

    in_bag = bags.payloads(tmp_path / "out", "/ctx_verifier/detections")
    for published in (
        [float(row.split()[-1]) for row in (tmp_path / "out.txt").read_text().splitlines()],
        np.concatenate([cdr.decode(data).scores for data in in_bag]),
        np.concatenate([cdr.decode(answer.verified).scores for answer in answers]),
    ):
        np.testing.assert_allclose(published, expected, rtol=0, atol=0 if notice else 1e-6)


@pytest.mark.parametrize(
    ("folder", "camera", "scale"),
    [
        ("kitti-tracking/detections/yolox", None, "probability"),
        ("kitti-tracking/detections/yolov3", None, "probability"),
        ("kitti-tracking/detections/rrc", None, "probability"),
        ("kitti-tracking/detections/pointrcnn", None, "logit"),
        ("kitti-tracking/detections/dpm", None, "margin"),
        ("mot17/detections/yolox", Camera(1920, 1080), "probability"),
    ],
)
def test_real_detections_raise_no_false_alarm(data, folder, camera, scale):
    for recording in read_recordings(data / folder, options=ReadOptions(camera=camera)):
        screen = StreamScreen(Screen(("car", "pedestrian"), scale), needs_stamps=True)
        results = [screen(frame) for frame in recording.frames]
        found = {notice for result in results for notice in result.notices}
        assert found <= {notices.DegenerateBox()}, recording.name  # pointrcnn has five
        assert sum(result.held for result in results) <= 2


def test_one_score_is_never_judged_but_counts_as_history(street_model):
    steady = [scored(0.4, stamp=i / 10) for i in range(6)]
    verdicts = run(ruthless(street_model), [*steady, scored(0.41, stamp=0.6)])
    assert joined(verdicts, "judged").tolist() == [False] * 6 + [True]
    assert joined(verdicts[:6]).tolist() == [0.4] * 6
    assert joined(verdicts[:6], "keep").all()
    assert [bool(each.notices) for each in verdicts] == [False] * 2 + [True] * 4 + [False]
    jittered = [changed(f, scores=[0.4 + 1e-9 * i]) for i, f in enumerate(steady)]
    judged = run(street_model, [*jittered, scored(0.41, stamp=0.6)])
    np.testing.assert_allclose(verdicts[-1].scores, judged[-1].scores, atol=1e-6)


def test_a_detector_may_saturate(street_model):
    verdicts = run(street_model, [scored(1, 1)] * 10 + [scored(0.9)] + [scored(1, 1)] * 40)
    assert not any(verdict.notices for verdict in verdicts)
    assert joined(verdicts[10:], "judged").all()


def test_logits_are_never_judged_as_probabilities_even_when_they_look_like_them(street_model):
    for verdict in run(street_model, map(scored, [4.0, 0.5, 0.2, -1.0, 0.7, 0.9, 3.0, 0.1])):
        assert_passed(verdict)
        assert "score_scale" in str(verdict.notices[0])


@pytest.mark.parametrize(("faults", "pause"), [(1, 10), (500, 100)])
def test_judging_resumes_after_faulty_frames(street_model, faults, pause):
    verdicts = run(street_model, map(scored, [1.5] * faults + [0.5] * (pause + 1)))
    assert joined(verdicts, "judged").tolist() == [False] * (faults + pause) + [True]


def test_reset_ends_the_doubt(street_model):
    verifier = Verifier(street_model)
    verifier.verify(scored(4.0))
    verifier.reset()
    assert verifier.verify(scored(0.5, 0.6)).judged.all()


@pytest.mark.parametrize("scale", ["logit", "margin"])
def test_a_model_for_unbounded_scores_waits_for_one_outside_0_to_1(street_model, scale):
    model = replace(street_model, score_scale=scale)
    frames = [scored(0.5, 0.6), scored(1), scored(2), scored(0.5)]
    verdicts = run(model, frames)
    assert [verdict.judged.all() for verdict in verdicts] == [False, False, True, True]
    assert verdicts[0].notices == (notices.WrongScale(scale, ("probability",)),)
    assert joined(run(model, frames, score_scale=scale), "judged").all()


def test_positive_logits_are_not_judged_as_percentages(street_model):
    verdicts = run(street_model, map(scored, [2, 15, 0.3, 9]), score_scale="percent")
    assert not joined(verdicts, "judged").any()


def test_a_negative_score_shows_that_large_logits_are_no_percentages(street_model):
    verdicts = run(street_model, [scored(-1, 3), scored(45)], score_scale="logit")
    assert joined(verdicts, "judged").all()


@pytest.mark.parametrize(("scale", "change"), [("logit", as_logits), ("percent", as_percent)])
def test_a_stated_scale_gives_the_same_answer(street_model, scale, change):
    stated = run(street_model, map(change, FRAMES), score_scale=scale)
    plain = run(street_model, FRAMES)
    assert joined(stated, "judged").all()
    np.testing.assert_array_equal(joined(stated, "keep"), joined(plain, "keep"))
    in_that_scale = [change(Frame(v.input.with_scores(v.scores))).detections.scores for v in plain]
    np.testing.assert_allclose(joined(stated), np.concatenate(in_that_scale), atol=1e-4)


def test_zero_and_one_are_probabilities(street_model):
    verdicts = run(street_model, [scored(0.4, 0.5), scored(0), scored(1)])[1:]
    assert joined(verdicts, "judged").all()
    assert np.all(np.diff(joined(verdicts)) > 0)


def test_an_unknown_scale_is_refused(street_model):
    with pytest.raises(InputError, match="decibel"):
        Verifier(street_model, score_scale="decibel")


@pytest.mark.parametrize(("scale", "full"), [("probability", 1), ("percent", 100)])
def test_log_odds_agree_with_scipy_and_come_back_within_the_scale(scale, full):
    shares, odds = np.linspace(0.001, 0.999, 99), np.linspace(-15, 15, 61)
    np.testing.assert_allclose(to_log_odds(full * shares, scale), logit(shares), atol=1e-8)
    np.testing.assert_allclose(from_log_odds(odds, scale), full * expit(odds), atol=1e-9)
    beyond = np.array([-np.inf, -1e6, -28, 28, 1e6, np.inf])
    assert from_log_odds(beyond, scale).tolist() == [0] * 3 + [full] * 3


@pytest.mark.parametrize("scale", SCORE_SCALES)
def test_scores_survive_the_round_trip(scale):
    scores = np.array([0, 1e-9, 0.3, 1 - 1e-9, 1]) * (100 if scale == "percent" else 1)
    back = from_log_odds(to_log_odds(scores, scale), scale)
    np.testing.assert_allclose(back, scores, rtol=1e-14, atol=1e-24)


@pytest.mark.parametrize(
    ("scores", "stated", "scale"),
    [
        ((0, 1, np.nan, np.inf), None, "probability"),
        ((0.5, 100), None, "percent"),
        ((0.5, 95), "percent", "percent"),
        ((-1.2, 2), None, "margin"),
        ((-1.2, 12), None, "logit"),
        ((0.1, 16), None, "logit"),
        ((-1.2, 60), None, "logit"),
        ((0.2, 0.3), "logit", "logit"),
    ],
)
def test_the_scale_is_told_from_the_range_unless_it_is_stated(scores, stated, scale):
    assert score_scale_of([scored(*scores)], stated) == scale


@pytest.mark.parametrize(
    ("frame", "stated", "cause"),
    [
        (scored(-1.2, 2), "probability", r"from -1\.2 to 2"),
        (scored(0.2, 0.9), "percent", "as probability scores"),
        (scored(20, 90), "logit", "as percent scores"),
        (scored(1, 1, 1), None, "every score is 1"),
        (scored(0.2, 0.9, box=[0.1, 0.1, 0.3, 0.3]), None, "fractions"),
        (scored(0.2, 0.9, camera=Camera(80, 60)), None, "outside"),
    ],
)
def test_no_model_is_fitted_to_what_a_verifier_would_pass(frame, stated, cause):
    with pytest.raises(InputError, match=cause):
        scale_for_fitting([frame], stated)


def test_boxes_above_the_image_pass_also_when_its_size_is_unknown():
    [verdict] = run(None, [scored(0.6, 0.7, box=[100, -310, 200, -25], camera=None)])
    assert_passed(verdict)
    assert verdict.notices == (notices.BoxesOutside(None),)


def test_misplaced_centres_never_come_to_be_trusted():
    verdicts = run(None, [scored(0.6, 0.7, 0.8, 0.9, box=[100, -280, 200, 20])] * 100)
    assert not joined(verdicts, "judged").any()


def test_stills_are_each_checked_against_their_own_size():
    sizes = [Camera(300 + 100 * i, 900 - 30 * i) for i in range(20)]

    def stills(shift):
        corners = [np.add([c.width, c.height] * 2, shift) for c in sizes]
        pairs = enumerate(zip(corners, sizes, strict=True))
        return run(None, [scored(0.5 + i / 100, box=box, camera=c) for i, (box, c) in pairs])

    assert joined(stills([-90, -60, 0, 0])[1:], "judged").all()
    outside = stills([5, 5, 90, 60])
    assert not joined(outside, "judged").any()
    assert {verdict.notices for verdict in outside[1:]} == {(notices.BoxesOutside(None),)}


def test_judging_resumes_as_soon_as_a_video_has_its_right_size():
    wrong = [replace(frame, camera=Camera(160, 120)) for frame in FRAMES[:10]]
    verdicts = run(None, [*wrong, *FRAMES[10:]])
    assert not joined(verdicts[:10], "judged").any()
    assert joined(verdicts[10:], "judged").all()


@pytest.mark.parametrize("history", [True, False])
def test_a_frozen_stamp_is_reported_where_it_costs_the_history(history):
    verdicts = run(None, [replace(frame, stamp=36.85) for frame in FRAMES[:5]], history=history)
    assert joined(verdicts, "judged").all()
    assert verdicts[-1].notices == ((notices.FrozenStamp(),) if history else ())


NOTICES = [
    *(notice for _, _, notice in BAD_INPUTS.values()),
    notices.BoxesOnLeft(KITTI_CAMERA),
    notices.OtherCamera(KITTI_CAMERA, None),
    notices.FrozenStamp(),
    notices.TooManyCameras(16),
    notices.MissingInput("camera", "it needs the image size"),
    notices.ClassNumbers(listed=True),
    notices.ClassNumbers(listed=False),
    notices.UnmappedBoxes(),
    notices.Blind(),
    notices.Blind(("car",)),
    notices.ImageUnfit("is empty"),
    notices.UnreadImage("it is cut short"),
    notices.NotVerified("it came late"),
]


def test_each_interface_words_every_kind_of_notice_in_its_own_terms():
    assert set(map(type, NOTICES)) == set(Notice.__subclasses__())
    for notice in NOTICES:
        assert {pickle.loads(pickle.dumps(notice))} == {notice}
        python, command, node = str(notice), word_for_commands(notice), word(notice)
        assert all(text.startswith(notice.cause) for text in (python, command, node))
        assert "--" not in python + node
        assert "_" not in command.replace("frame_id", "")
        assert "image_size" not in python
        assert "network_size" not in python


def test_the_nodes_wording_needs_no_ros():
    script = "import sys; sys.modules['rclpy'] = None; import ctx_verifier.ros.diagnostics"
    subprocess.run([sys.executable, "-c", script], check=True)
