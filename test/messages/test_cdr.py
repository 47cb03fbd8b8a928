"""The codec against rclpy's own serialiser."""

import copy
import math
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctx_verifier import Detections, InputError
from ctx_verifier.messages import cdr
from support.needs import need_ros

need_ros()

from rclpy import serialization
from vision_msgs import msg

texts = st.text(st.characters(min_codepoint=1, max_codepoint=0x2FF), max_size=13)
numbers = st.floats(-2000, 2000)


def parse(data):
    return serialization.deserialize_message(data, msg.Detection2DArray)


def hypothesis_of(class_id, score):
    result = msg.ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = class_id, score
    return result


@st.composite
def messages(draw):
    array = msg.Detection2DArray()
    array.header.stamp.sec = draw(st.integers(-(2**31), 2**31 - 1))
    array.header.stamp.nanosec = draw(st.integers(0, 10**9 - 1))
    array.header.frame_id = draw(texts)
    for _ in range(draw(st.integers(0, 6))):
        detection = msg.Detection2D(id=draw(texts))
        detection.header.frame_id = draw(texts)
        box = detection.bbox
        box.center.position.x, box.center.position.y = draw(numbers), draw(numbers)
        box.size_x, box.size_y = draw(numbers), draw(numbers)
        for _ in range(draw(st.sampled_from([0, 1, 1, 2, 3]))):
            result = hypothesis_of(draw(texts), draw(st.floats(0, 1)))
            result.pose.covariance[35] = result.pose.pose.position.x = draw(numbers)
            detection.results.append(result)
        array.detections.append(detection)
    return array


def best(detection):
    return max(detection.results, key=lambda result: result.hypothesis.score).hypothesis


@given(messages())
def test_decode_reads_what_rclpy_wrote(array):
    message = cdr.decode(serialization.serialize_message(array))
    assert message.stamp_ns == array.header.stamp.sec * 10**9 + array.header.stamp.nanosec
    assert len(message.class_ids) == len(array.detections)
    assert message.poses() is None
    for row, detection in enumerate(array.detections):
        centre, box = detection.bbox.center.position, detection.bbox
        x, y, across, down = centre.x, centre.y, box.size_x / 2, box.size_y / 2
        assert message.boxes[row].tolist() == [x - across, y - down, x + across, y + down]
        assert message.id_of(row).decode() == detection.id
        if detection.results:
            assert message.class_ids[row].decode() == best(detection).class_id
            assert message.scores[row] == best(detection).score
        else:
            assert math.isnan(message.scores[row])


@given(messages(), st.lists(st.booleans(), min_size=6, max_size=6))
def test_rewrite_changes_only_scores_and_dropped_boxes(array, mask):
    message = cdr.decode(serialization.serialize_message(array))
    keep = np.array(mask[: len(array.detections)], dtype=bool)
    expected = copy.deepcopy(array)
    expected.detections = [d for d, kept in zip(expected.detections, keep, strict=True) if kept]
    for detection in expected.detections:
        if detection.results:
            best(detection).score += 2.0
    data = message.rewrite(message.scores + 2, keep)
    assert parse(data) == expected
    assert len(cdr.decode(data).scores) == keep.sum()


@given(messages())
def test_rewrite_without_changes_gives_the_same_bytes(array):
    data = serialization.serialize_message(array)
    message = cdr.decode(data)
    assert message.rewrite(message.scores, np.ones(len(message.scores), bool)) == data


@settings(max_examples=15)
@given(messages())
def test_every_truncation_is_refused(array):
    data = serialization.serialize_message(array)
    for length in range(len(data) - 3):  # up to three bytes may be padding
        with pytest.raises(InputError):
            cdr.decode(data[:length])


@given(messages(), st.integers(0, 10**6), st.binary(min_size=1, max_size=4))
def test_corrupt_bytes_are_read_or_refused(array, place, noise):
    data = bytearray(serialization.serialize_message(array))
    place %= len(data)
    data[place : place + len(noise)] = noise
    try:
        message = cdr.decode(bytes(data))
    except InputError as error:
        assert "Detection2DArray" in str(error)
    else:
        keep = np.arange(len(message.scores)) % 2 == 1
        assert len(cdr.decode(message.rewrite(message.scores, keep)).scores) == keep.sum()


def test_a_demoted_best_hypothesis_stays_the_best():
    results = [hypothesis_of("bus", 0.4), hypothesis_of("car", 0.8), hypothesis_of("van", 0.1)]
    array = msg.Detection2DArray(detections=[msg.Detection2D(results=results)])
    message = cdr.decode(serialization.serialize_message(array))

    def scores_after(score):
        (detection,) = parse(message.rewrite(np.array([score]), np.array([True]))).detections
        return [result.hypothesis.score for result in detection.results]

    assert scores_after(0.5) == [0.4, 0.5, 0.1]
    assert scores_after(0.2) == pytest.approx([0.1, 0.2, 0.025])


def test_encode_writes_what_rclpy_reads():
    boxes = [[10, 20, 40, 80], [0, 0, 5, 5], [1, 2, 3, 4]]
    detections = Detections(boxes, [0.5, -3, 1], ["Car", "Fußgänger", ""], [0, np.nan, -2.5])
    data = cdr.encode(detections, 12_300_000_000, "camera")
    array = parse(data)
    assert (array.header.stamp.sec, array.header.stamp.nanosec) == (12, 300_000_000)
    assert all(detection.header == array.header for detection in array.detections)
    assert [best(d).class_id for d in array.detections] == list(detections.classes)
    assert [best(d).score for d in array.detections] == [0.5, -3, 1]
    box = array.detections[0].bbox
    assert (box.center.position.x, box.center.position.y, box.size_x, box.size_y) == (
        25,
        50,
        30,
        60,
    )
    message = cdr.decode(data)
    assert message.stamp_ns / 1e9 == 123 / 10
    np.testing.assert_allclose(message.poses(), detections.poses, atol=1e-12)


@pytest.mark.parametrize(
    ("axis", "position", "alpha"),
    [("y", (0, 0), 1.0), ("z", (0, 0), 1.0), ("y", (5, 5), 1.0 - math.pi / 4)],
)
def test_the_pose_is_the_viewing_angle_of_the_orientation(axis, position, alpha):
    result = hypothesis_of("car", 0.5)
    pose = result.pose.pose
    pose.orientation.w = math.cos(0.5)
    setattr(pose.orientation, axis, math.sin(0.5))
    pose.position.x, pose.position.z = map(float, position)
    array = msg.Detection2DArray(detections=[msg.Detection2D(results=[result]), msg.Detection2D()])
    poses = cdr.decode(serialization.serialize_message(array)).poses()
    np.testing.assert_allclose(poses, [alpha, np.nan])


def test_a_rotated_box_is_judged_by_the_upright_box_around_it():
    detection = msg.Detection2D()
    detection.bbox.size_x, detection.bbox.size_y = 40.0, 10.0
    detection.bbox.center.theta = math.pi / 2
    data = serialization.serialize_message(msg.Detection2DArray(detections=[detection]))
    np.testing.assert_allclose(cdr.decode(data).boxes, [[-5, -20, 5, 20]])


def test_big_endian_messages_are_read_and_rewritten():
    head = b"\0\0\0\0" + struct.pack(">iII4sI", 7, 5, 1, b"", 2)
    start = struct.pack(">iII4sII4s", 0, 0, 1, b"", 1, 4, b"car")
    rest = struct.pack(">d344x5dI4s", 0.5, 10, 20, 0, 4, 6, 1, b"")
    message = cdr.decode(head + start + rest + start + bytes(4) + rest)
    assert message.boxes.tolist() == [[8, 17, 12, 23]] * 2
    array = parse(message.rewrite(np.array([0.1, 0.2]), np.array([False, True])))
    assert [best(detection).score for detection in array.detections] == [0.2]
    assert array.header.stamp.sec == 7


@given(messages(), st.lists(texts, min_size=6, max_size=6), st.floats(-5, 1))
def test_a_note_is_one_more_hypothesis_and_never_the_best(array, notes, shift):
    array.detections = [detection for detection in array.detections if detection.results]
    for detection in array.detections:
        for result in detection.results:
            result.hypothesis.score += shift
    before = cdr.decode(serialization.serialize_message(array))
    data = before.annotate(notes[: len(array.detections)])
    assert cdr.decode(data).class_ids == before.class_ids
    noted = parse(data)
    for detection, note in zip(noted.detections, notes, strict=False):
        added = detection.results.pop()
        assert added == hypothesis_of(note, added.hypothesis.score)
        assert added.hypothesis.score < best(detection).score
    assert noted == array
