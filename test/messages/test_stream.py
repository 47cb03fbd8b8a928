"""What real detectors publish, from bytes to bytes."""

import struct
from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Camera, Detections, Frame, InputError, Verifier
from ctx_verifier.frames import KITTI_CAMERA
from ctx_verifier.messages import cdr
from ctx_verifier.messages.answers import MessageVerifier
from ctx_verifier.messages.cameras import Cameras
from ctx_verifier.messages.dialect import NetworkInput, class_table
from ctx_verifier.messages.stream import DetectionStream
from ctx_verifier.ros.diagnostics import word
from ctx_verifier.screening import MAX_BOXES
from support.needs import need, need_ros
from support.streams import BUDGET, assert_answers, drive, verdicts, wire

NETWORK = Camera(640, 640)
ZOOM = 640 / 1242
INTO_NETWORK = {
    "stretch": lambda boxes: boxes * ([ZOOM, 640 / 375] * 2),
    "letterbox": lambda boxes: boxes * ZOOM + np.array([0, 320 - 375 * ZOOM / 2] * 2),
    "pad": lambda boxes: boxes * ZOOM,
}


def answers(stream, names="", network=None, camera=KITTI_CAMERA):
    messages = MessageVerifier(
        Verifier(max_recall_loss=BUDGET), class_table(names), network, Cameras(camera)
    )
    return [messages.answer(data, arrival=100 + i / 10) for i, data in enumerate(stream)]


def assert_as_clean(found):
    expected = verdicts(drive(), KITTI_CAMERA)
    assert_answers([a.verified for a in found], expected, [a.rejected for a in found])
    assert not any(answer.notices for answer in found)


def assert_passed(stream, found, words):
    assert [answer.verified for answer in found] == stream
    assert all(len(cdr.decode(answer.rejected).scores) == 0 for answer in found)
    assert words in " ".join(map(word, found[-1].notices))


def ids(frame, car, person):
    return [car if name == "Car" else person for name in frame.detections.classes]


def edited(frame, edit):
    """A frame's bytes after `edit(detection)` on each of rclpy's objects."""
    need_ros()
    from rclpy.serialization import serialize_message

    from support.dds import parse

    array = parse(wire(frame))
    for detection in array.detections:
        edit(detection)
    return serialize_message(array)


def test_names_and_image_pixels_give_the_verdicts_of_the_python_api():
    assert_as_clean(answers(map(wire, drive())))


@pytest.mark.parametrize(
    ("detector", "names", "car", "person", "fit"),
    [
        ("Isaac ROS YOLOv8", "coco80", "2", "0", "stretch"),
        ("Isaac ROS YOLOv8, keeping the aspect ratio", "coco80", "2", "0", "letterbox"),
        ("Isaac ROS RT-DETR", "coco91", "3", "1", "pad"),
        ("MobileNet-SSD", "voc21", "7", "15", "stretch"),
        ("YOLO on VOC", "VOC", "6", "14", "letterbox"),
        ("a network of one's own", ["person", "", "car"], "2", "0", "pad"),
    ],
)
def test_numbers_and_network_pixels_are_judged_in_the_image(detector, names, car, person, fit):
    stream = [
        wire(f, boxes=INTO_NETWORK[fit](f.detections.boxes), classes=ids(f, car, person))
        for f in drive()
    ]
    found = answers(stream, names, NetworkInput(NETWORK, fit))
    assert_as_clean(found)
    for data, answer in zip(stream, found, strict=True):
        came, left, keep = cdr.decode(data), cdr.decode(answer.verified), answer.verdict.keep
        assert left.boxes.tolist() == came.boxes[keep].tolist()
        assert left.class_ids == np.array(came.class_ids)[keep].tolist()


def test_rt_detr_cut_at_a_high_score_keeps_every_separate_box():
    boxes = [[100, 180, 200, 240], [500, 170, 530, 250], [900, 160, 1100, 300]]
    stream = [cdr.encode(Detections(boxes, [0.999, 0.995, 0.99], ["3", "1", "3"]), 0)]
    (answer,) = answers(stream, "coco91")
    assert answer.verdict.judged.all() and answer.verdict.keep.all()


def test_numbers_are_never_guessed():
    stream = [wire(frame, classes=ids(frame, "2", "0")) for frame in drive()]
    assert_passed(stream, answers(stream), "set class_names")
    assert_passed(stream, answers(stream, ["", "car"]), "check class_names")


def test_grounding_dino_keeps_an_object_that_has_a_box_for_each_label():
    box = [500, 170, 620, 250]
    labels = ["car", "a parked red vehicle", "voiture garée 🚗", "person"]
    (answer,) = answers([cdr.encode(Detections([box] * 4, [0.97, 0.6, 0.5, 0.3], labels), 0)])
    left = cdr.decode(answer.verified)
    assert [name.decode() for name in left.class_ids[:3]] == labels[:3]
    assert left.scores[1:3].tolist() == [0.6, 0.5]


def test_the_id_may_name_the_class():
    def edit(detection):
        hypothesis = detection.results[0].hypothesis
        detection.id, hypothesis.class_id = hypothesis.class_id.lower(), "7"
        detection.results[0].pose.pose.position.z = 12.0

    assert_as_clean(answers(edited(frame, edit) for frame in drive()))


def test_ros_deep_learning_sends_raw_bytes_and_skips_empty_frames():
    frames = drive()[:10] + drive()[14:]
    found = answers((wire(f, classes=ids(f, "\x03", "\x01")) for f in frames), "coco91")
    assert_answers([answer.verified for answer in found], verdicts(frames, KITTI_CAMERA))


def test_after_a_raw_byte_a_digit_is_a_byte_too():
    reader = DetectionStream(class_table("coco91"))

    def names(*class_ids):
        count = len(class_ids)
        data = cdr.encode(Detections([[0, 0, 9, 9]] * count, [0.5] * count, class_ids), 0)
        return reader.read(cdr.decode(data))[0].frame.detections.classes

    assert names("1") == ("person",)
    assert names("\x01", "1", "A") == ("person", "knife", "bed")


def test_darknet_ros_is_judged_by_its_best_hypothesis():
    def edit(detection):
        (best,) = detection.results
        worse = type(best)()
        worse.hypothesis.class_id, worse.hypothesis.score = "truck", best.hypothesis.score * 0.9
        detection.results = [worse, best, worse]

    found = answers(edited(frame, edit) for frame in drive())
    assert_as_clean(found)
    assert not any(b"truck" in cdr.decode(answer.verified).class_ids for answer in found)


@pytest.mark.parametrize("stamp", [0, 36.85, 100, 100.5, 1.7e9])
def test_arrival_times_count_when_stamps_are_empty_or_frozen(stamp):
    assert_as_clean(answers(wire(frame, stamp=stamp) for frame in drive()))


def test_stamps_that_freeze_midway_cost_one_frame_its_history():
    stream = [wire(frame, stamp=min(frame.stamp, 2)) for frame in drive()]
    frames = [replace(f, stamp=2) if i == 21 else f for i, f in enumerate(drive())]
    assert_answers([answer.verified for answer in answers(stream)], verdicts(frames, KITTI_CAMERA))


@pytest.mark.parametrize("spelling", ["{}.0", "{}.", "{}.000000", "{}.000000e+00", " {} ", "0{}"])
def test_class_numbers_may_be_printed_as_floats(spelling):
    car, person = spelling.format(2), spelling.format(0)
    stream = [wire(frame, classes=ids(frame, car, person)) for frame in drive()]
    assert_as_clean(answers(stream, "coco80"))
    assert_passed(stream, answers(stream), "set class_names")


@pytest.mark.parametrize("class_id", ["2.5", "-2", "nan", "inf", "1e400", "²"])
def test_other_numerals_are_no_class_numbers(class_id):
    stream = [wire(frame, classes=ids(frame, class_id, class_id)) for frame in drive()[:2]]
    assert_passed(stream, answers(stream, "coco80"), "knows only")


def test_gazebo_scores_are_noticed_as_constant():
    stream = [wire(frame, scores=np.ones(len(frame.detections))) for frame in drive()]
    assert_passed(stream, answers(stream), "every score is 1")


@pytest.mark.parametrize(("name", "words"), [("", "knows only"), ("car", "prune and rescore")])
def test_webots_zero_scores_pass_from_the_first_frame(name, words):
    stream = [
        wire(frame, scores=frame.detections.scores * 0, classes=ids(frame, name, name))
        for frame in drive()
    ]
    assert_passed(stream, answers(stream), words)


def test_percentages_pass_and_name_the_scale():
    stream = [wire(frame, scores=frame.detections.scores * 100) for frame in drive()]
    assert_passed(stream, answers(stream), "score_scale to percent")


def test_unmapped_network_pixels_outside_the_image_pass():
    lower = np.array([0, 110, 0, 110])
    stream = [wire(f, boxes=INTO_NETWORK["stretch"](f.detections.boxes) + lower) for f in drive()]
    assert_passed(stream[2:], answers(stream)[2:], "network_size")


def test_unmapped_network_pixels_inside_a_wide_image_are_noticed():
    stream = [wire(f, boxes=INTO_NETWORK["stretch"](f.detections.boxes)) for f in drive()] * 8
    found = answers(stream, camera=Camera(1280, 720))
    assert not found[0].notices
    assert "network_size" in word(found[-1].notices[0])


def test_network_pixels_wait_for_the_image_size():
    stream = [wire(frame) for frame in drive()]
    assert_passed(stream, answers(stream, "", NetworkInput(NETWORK, "pad"), None), "image_size")


def test_fractions_of_the_image_pass_until_they_are_mapped():
    stream = [wire(frame, boxes=frame.detections.boxes / ([1242, 375] * 2)) for frame in drive()]
    assert_passed(stream, answers(stream), "network_size to [1, 1]")
    assert_as_clean(answers(stream, network=NetworkInput(Camera(1, 1), "stretch")))


def test_one_stray_box_does_not_stop_the_others_being_judged():
    detections = Detections([[100, 180, 200, 240], [1300, 9, 1400, 90]], [0.9, 0.8], ["car"] * 2)
    assert answers([cdr.encode(detections, 0)])[0].verdict.judged[0]


def test_boxes_that_cannot_be_judged_pass_among_the_others():
    good = [500, 170, 620, 250]
    boxes = [good, good, [np.nan] * 4, [5, 5, 5, 50], [np.inf, 0, np.inf, 9], good]
    scores = [0.9, np.nan, 0.2, 0.3, 0.4, 0.01]
    data = cdr.encode(Detections(boxes, scores, ["car"] * 5 + ["giraffe"]), 0, "camera")
    _, answer = answers([wire(drive()[0]), data])
    assert answer.verdict.judged.tolist() == [True] + [False] * 5
    np.testing.assert_equal(cdr.decode(answer.verified).scores[1:], scores[1:])


def test_detections_without_a_hypothesis_pass():
    stream = [edited(drive()[0], lambda detection: detection.results.clear())]
    assert answers(stream)[0].verified == stream[0]


def test_too_many_boxes_pass():
    count = MAX_BOXES + 1
    detections = Detections([[5, 5, 50, 50]] * count, np.linspace(0, 1, count), ["car"] * count)
    stream = [cdr.encode(detections, 0)]
    assert_passed(stream, answers(stream), str(MAX_BOXES))


def test_a_fault_passes_its_frame_and_spares_the_next():
    class Faulty(Verifier):
        def verify(self, frame):
            return 1 / 0 if frame.stamp == 5 else super().verify(frame)

    messages = MessageVerifier(Faulty())
    data = wire(drive()[0], stamp=5)
    answer = messages.answer(data)
    assert_passed([data], [answer], "ZeroDivisionError")
    assert answer.fault
    assert messages.answer(wire(drive()[1], stamp=6)).verdict.judged.all()


def test_foxy_messages_are_refused_by_name():
    # Foxy's Detection2D has source_img, is_tracking and tracking_id where the id now is.
    header = struct.pack("<iII4s", 0, 0, 1, b"")
    source_img = header + struct.pack("<III4sII", 0, 0, 1, b"", 0, 0)
    data = wire(Frame(Detections([[0, 0, 9, 9]], [0.5], ["car"]), stamp=1))[:-5]
    stream = [data + source_img + struct.pack("<?3xI1s", False, 1, b"")]
    assert_passed(stream, answers(stream), "Foxy")


def test_the_class_lists_have_the_published_numbers():
    coco80, coco91, voc = map(class_table, ("coco80", "coco91", "voc"))
    assert (len(coco80), len(coco91), len(voc)) == (80, 80, 20)
    assert set(range(1, 91)) - set(coco91) == {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
    assert (coco80[11], coco80[56], coco80[79]) == ("stop sign", "chair", "toothbrush")
    assert (coco91[13], coco91[62], coco91[90]) == ("stop sign", "chair", "toothbrush")
    assert class_table("car, person") == {0: "car", 1: "person"}
    with pytest.raises(InputError, match="coco80, coco91"):
        class_table("coco")


@pytest.mark.parametrize(
    ("camera", "found"),
    [(KITTI_CAMERA, None), (None, "unknown"), (Camera(1920, 1080), "1920x1080")],
)
def test_a_model_says_when_it_does_not_have_its_own_camera(street_model, camera, found):
    data = cdr.encode(Detections([[700, 170, 800, 240]] * 2, [0.9, 0.8], ["car"] * 2), 1)
    answer = MessageVerifier(Verifier(street_model), cameras=Cameras(camera)).answer(data)
    assert answer.verdict.judged.all()
    assert [found in word(notice) for notice in answer.notices] == ([True] if found else [])


def asked_for(stream, verifier=None, network=None, camera=KITTI_CAMERA, image=None):
    """The stamps whose image is asked for, the answers, and the stream's camera after them."""
    messages, stamps = MessageVerifier(verifier or Verifier(), None, network, Cameras(camera)), []

    def image_at(frame_id, stamp_ns):
        stamps.append(stamp_ns / 1e9)
        if isinstance(image, Exception):
            raise image
        return image

    found = [messages.answer(data, i / 10, image_at=image_at) for i, data in enumerate(stream)]
    return stamps, found, messages.stream.cameras.size("camera")


def test_an_image_is_asked_for_only_where_it_can_be_evidence():
    frame = drive()[1]
    stream = [wire(frame, stamp) for stamp in (0, 1, 2, 2, 2, 2, 3)]
    stream.append(wire(Frame(Detections([], [], [])), 4))
    assert asked_for(stream)[0] == [1, 2, 2, 3]
    assert asked_for([wire(frame, 5)] * 3)[0] == [5]
    assert asked_for(stream, Verifier(appearance=False))[0] == []
    assert asked_for(stream, network=NetworkInput(NETWORK, "pad"), camera=None)[0] == []


def test_an_unreadable_image_costs_only_its_evidence():
    stream = list(map(wire, drive()))
    _, found, _ = asked_for(stream, image=InputError("an image is torn"))
    assert [each.verified for each in found] == [each.verified for each in asked_for(stream)[1]]
    assert "torn" in str(found[-1].notices[0])
    assert not found[-1].fault


@pytest.mark.parametrize("stated", [None, KITTI_CAMERA])
def test_an_image_gives_its_size_when_nothing_better_has(stated):
    need("cv2")
    image = np.zeros((400, 1300), np.uint8)
    camera = asked_for([wire(drive()[1])], camera=stated, image=image)[2]
    assert camera == (stated or Camera(1300, 400))
