"""Several cameras on one topic, or in one array."""

from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Camera, Detections, Verifier, notices
from ctx_verifier.frames import MAX_CAMERAS
from ctx_verifier.messages import cdr
from ctx_verifier.messages.answers import MessageVerifier
from ctx_verifier.messages.cameras import Cameras
from support import rigs
from support.streams import BUDGET, assert_answers, drive, verdicts

NOTHING = Detections([], [], [])


@pytest.fixture(scope="module")
def rig(data):
    return rigs.two_cameras(data)


def answered(messages, rig=None, **cameras):
    verifier = MessageVerifier(Verifier(max_recall_loss=BUDGET), cameras=Cameras(**cameras))
    images = {(f.frame_id, rigs.stamp_ns(f)): f.image for run in (rig or {}).values() for f in run}
    return [verifier.answer(data, image_at=lambda *key: images.get(key)) for data in messages]


def test_the_cameras_would_disturb_each_other(rig):
    messages = [rigs.wire(frame) for pair in zip(*rig.values(), strict=True) for frame in pair]
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        blind = {name: [replace(f, image=None) for f in run] for name, run in rig.items()}
        rigs.assert_as_alone([a.verified for a in answered(messages, one_camera=True)], blind)
    assert all(rigs.alone(frames)[-1].looked.any() for frames in rig.values())


def test_each_frame_id_on_a_topic_gets_its_answers_alone(rig):
    messages = [rigs.wire(frame) for pair in zip(*rig.values(), strict=True) for frame in pair]
    rigs.assert_as_alone([answer.verified for answer in answered(messages, rig)], rig)


def test_each_frame_id_in_an_array_gets_its_answers_alone_at_its_own_stamps(rig):
    rig = rig | {"front": [replace(frame, stamp=frame.stamp + 0.01) for frame in rig["front"]]}
    rig["front"][3] = replace(rig["front"][3], detections=NOTHING)
    pairs = list(zip(*rig.values(), strict=True))
    answers = answered([rigs.in_one_array(*pair, stamp=7) for pair in pairs], rig)
    rigs.assert_as_alone([answer.verified for answer in answers], rig)
    assert all(len(answer.frames) == 2 for answer in answers)


def test_in_an_array_each_rejected_box_has_its_own_reason():
    runs = [
        [replace(frame, frame_id=name, stamp=n / 10) for n, frame in enumerate(frames)]
        for name, frames in {"a": drive()[:20], "b": drive()[20:]}.items()
    ]
    answers = answered(rigs.in_one_array(*pair) for pair in zip(*runs, strict=True))
    for name, frames in zip((b"a", b"b"), runs, strict=True):
        expected = verdicts(frames)
        assert any(verdict.reasons for verdict in expected)
        for answer, verdict in zip(answers, expected, strict=True):
            rows = np.flatnonzero(np.array(answer.message.frame_ids) == name).tolist()
            reasons = answer.verdict.reasons
            assert {rows.index(r): reasons[r] for r in reasons if r in rows} == verdict.reasons


def counting():
    return [cdr.encode(f.detections, rigs.stamp_ns(f), str(n)) for n, f in enumerate(drive())]


def test_cameras_past_the_limit_pass_unchanged():
    answers = answered(counting())
    assert all(answer.verdict.judged.any() for answer in answers[:MAX_CAMERAS])
    assert [answer.verified for answer in answers[MAX_CAMERAS:]] == counting()[MAX_CAMERAS:]
    assert answers[MAX_CAMERAS].notices == (notices.TooManyCameras(MAX_CAMERAS),)


def test_one_camera_may_count_frames_in_its_frame_id():
    answers = answered(counting(), one_camera=True)
    assert_answers([answer.verified for answer in answers], verdicts(drive()))


def seen(*names):
    cameras = Cameras()
    for name in names:
        cameras.parts(cdr.decode(cdr.encode(drive()[0].detections, 1, name)))
    return cameras


@pytest.mark.parametrize(
    ("with_boxes", "with_images", "expected"),
    [
        (["a"], ["a", "b"], ["a"]),
        ([""], ["optical"], ["optical"]),
        ([""], ["a", "b"], [None]),
        (["a", "b"], ["a"], ["a", None]),
        (["a", "b"], ["c"], [None, None]),
    ],
)
def test_a_camera_never_gets_images_that_may_be_anothers(with_boxes, with_images, expected):
    cameras = seen(*with_boxes)
    assert [cameras.source(name, with_images) for name in with_boxes] == expected


def test_a_size_is_shared_only_if_it_names_no_camera():
    cameras, wide, tall = seen("a", "b"), Camera(90, 10), Camera(10, 90)
    cameras.take_size("a", wide, stated=True)
    assert (cameras.size("a"), cameras.size("b")) == (wide, None)
    cameras.take_size("rig", tall, stated=True)
    assert (cameras.size("a"), cameras.size("b")) == (wide, tall)
    cameras.take_size("other", wide, stated=True)
    assert cameras.size("b") is None


def test_a_spare_size_is_no_cameras_if_several_lack_one_or_it_has_images():
    cameras, wide, tall = seen("a", "b"), Camera(90, 10), Camera(10, 90)
    cameras.take_size("side", tall, stated=True)
    assert (cameras.size("a"), cameras.size("b")) == (None, None)
    cameras.take_size("a", wide, stated=True)
    cameras.take_size("b", wide, stated=False)
    assert cameras.size("b") == wide


def test_a_camera_that_has_found_nothing_keeps_its_images():
    cameras = seen("right")
    assert cameras.source("right", ["left"]) == "left"
    cameras.parts(cdr.decode(cdr.encode(NOTHING, 5, "left")))
    assert cameras.source("right", ["left"]) is None


def test_an_empty_array_without_a_header_is_the_lone_cameras():
    [part] = seen("a").parts(cdr.decode(cdr.encode(NOTHING, 5)))
    assert part.frame_id == "a"


def test_cameras_may_take_turns_under_one_arrays_frame_id(rig):
    rig = rig | {"third": [replace(frame, frame_id="third") for frame in rig["front"]]}
    messages = [rigs.in_one_array(f) for frames in zip(*rig.values(), strict=True) for f in frames]
    answers = answered(messages, rig)
    rigs.assert_as_alone([answer.verified for answer in answers], rig)
    assert all(len(answer.frames) == 1 for answer in answers)


def test_a_lone_cameras_image_has_the_stamp_of_its_array():
    data = rigs.in_one_array(replace(drive()[0], frame_id="yolo", stamp=9.5), stamp=7)
    [part] = Cameras().parts(cdr.decode(data))
    assert part.stamp_ns == 7 * 10**9


def test_an_image_that_is_held_gives_the_same_answers_and_is_free_once_released(rig):
    verifier = Verifier(max_recall_loss=BUDGET)
    verifier.holds_images = True
    for frame, expected in zip(rig["front"], rigs.alone(rig["front"]), strict=True):
        buffer = frame.image.copy()
        verdict = verifier.verify(replace(frame, image=buffer))
        verifier.release_images()
        buffer[:] = 0
        np.testing.assert_array_equal(verdict.probabilities, expected.probabilities)


def test_an_empty_array_is_no_new_camera():
    cameras = Cameras()
    cameras.parts(cdr.decode(rigs.in_one_array(replace(drive()[0], frame_id="optical"))))
    [part] = cameras.parts(cdr.decode(cdr.encode(NOTHING, 5, "base_link")))
    assert part == ("optical", 5, []) and list(cameras.names) == ["optical"]
