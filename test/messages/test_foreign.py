"""yolo_ros's and Autoware's types in any layout, against rosbags' reading and writing of them."""

import math
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import foreign
from support.foreign import AUTOWARE, TYPES, YOLO, make, whole_pixels

# isort: split
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ctx_verifier import Detections, Frame, InputError, Verifier
from ctx_verifier.formats.bag.files import Topic
from ctx_verifier.formats.bag.layouts import layout_of
from ctx_verifier.messages.answers import MessageVerifier
from ctx_verifier.messages.detection_types import codec_for
from ctx_verifier.messages.dialect import class_table
from support.streams import BUDGET, verdicts


def codec(kind, topic=None):
    return codec_for(kind, lambda _: layout_of(topic or foreign.topic(kind)))


def edited(kind, old, new):
    topic = foreign.topic(kind)
    assert old.encode() in topic.definition
    return replace(topic, definition=topic.definition.replace(old.encode(), new.encode()))


@pytest.mark.parametrize("kind", TYPES)
def test_only_scores_change_and_pruned_boxes_go(kind):
    messages, frames = MessageVerifier(Verifier(max_recall_loss=BUDGET)), whole_pixels()
    messages.codec = codec(kind)
    answers = [messages.answer(foreign.wire(kind, frame)) for frame in frames]
    expected = verdicts(frames)
    foreign.assert_answers(kind, [each.verified for each in answers], frames, expected)
    foreign.assert_answers(kind, [each.rejected for each in answers], frames, expected, True)


NUMBERS = {
    "bool": np.bool_,
    "uint8": np.uint8,
    "int16": np.int16,
    "uint32": np.uint32,
    "int64": np.int64,
    "float32": np.float32,
    "float64": np.float64,
}


def fields(*nested):
    kinds = st.sampled_from([*NUMBERS, "string", *nested])
    return st.lists(st.tuples(kinds, st.sampled_from(["", "", "[]", "[2]"])), max_size=4)


@given(
    st.tuples(fields().filter(bool), fields("Inner").filter(bool)),
    st.tuples(*[fields("Inner", "Outer")] * 4),
    st.permutations(["float32 score", "int32 class_id", "string class_name", "Box bbox"]),
    st.lists(st.booleans(), max_size=6),
    st.booleans(),
    st.integers(0, 999),
)
def test_any_layout_is_cut_as_its_own_serialiser_would(nested, extra, named, keep, little, seed):
    def lines(chosen, prefix):
        return [f"{kind}{length} {prefix}{n}" for n, (kind, length) in enumerate(chosen)]

    header, array = "std_msgs/Header header", "Found[] detections"
    definitions = foreign.PACKAGES["yolo_msgs"] | {
        "Inner": ";".join(lines(nested[0], "a")),
        "Outer": ";".join(lines(nested[1], "b")),
        "Found": ";".join([*lines(extra[0], "c"), *named, *lines(extra[1], "d")]),
        "DetectionArray": ";".join([header, *lines(extra[2], "e"), array, *lines(extra[3], "f")]),
    }
    types, random = get_typestore(Stores.EMPTY), np.random.default_rng(seed)
    types.register({n: foreign.store().fielddefs[n] for n in ("std_msgs/msg/Header", _TIME)})
    for name, text in definitions.items():
        types.register(get_types_from_msg(text.replace(";", "\n"), f"yolo_msgs/msg/{name}"))

    def invented(node, detail):
        if node.name == "NAME":
            return types.types[detail](*(invented(*of) for _, of in types.fielddefs[detail][1]))
        if node.name == "BASE":
            number = int(random.integers(9))
            return (
                "x" * number
                if detail[0] == "string"
                else getattr(np, _named(detail))(number).item()
            )
        items = [invented(*detail[0]) for _ in range(detail[1] or random.integers(4))]
        is_numbers = detail[0][0].name == "BASE" and detail[0][1][0] != "string"
        return np.array(items, _named(detail[0][1])) if is_numbers else items

    def serialised():
        return bytes(types.serialize_cdr(message, YOLO, little_endian=little))

    message = invented(types.fielddefs["std_msgs/msg/Header"][1][0][1][0], YOLO)
    message.detections = [
        invented(*dict(types.fielddefs[YOLO][1])["detections"][1][0]) for _ in keep
    ]
    reading = codec(YOLO, foreign.topic(YOLO, types))
    found = reading.decode(serialised())
    assert found.scores.tolist() == [each.score for each in message.detections]
    assert found.frame_id.decode() == message.header.frame_id
    scores = np.arange(len(keep)) / 8
    message.detections = [
        replace(each, score=score)
        for each, score, kept in zip(message.detections, scores, keep, strict=True)
        if kept
    ]
    # Padding that is copied stays zero, so the bytes are the very same.
    assert found.rewrite(scores, np.array(keep, bool)) == serialised()
    assert types.deserialize_cdr(reading.empty, YOLO).detections == []


_TIME = "builtin_interfaces/msg/Time"


def _named(detail):
    return "bool_" if detail[0] == "bool" else detail[0]


def one_box(kind, name="Car"):
    return foreign.message(kind, Frame(Detections([[10, 20, 50, 40]], [0.5], [name]), stamp=1))


def test_an_oriented_yolo_box_is_judged_by_the_upright_one_around_it():
    message = one_box(YOLO)
    message.detections[0].bbox.center.theta = math.pi / 2
    boxes = codec(YOLO).decode(foreign.serialised(message)).boxes
    np.testing.assert_allclose(boxes, [[20, 10, 40, 50]])


def test_a_yolo_box_without_a_name_goes_by_its_number():
    message = one_box(YOLO, "")
    message.detections[0].class_id = 2
    messages = MessageVerifier(Verifier(), class_table("coco80"), codec=codec(YOLO))
    assert messages.answer(foreign.serialised(message)).verdict.input.classes == ("car",)


@pytest.mark.parametrize(
    ("labels", "name"),
    [([], b""), ([(0.5, 21), (0.9, 22), (0.9, 23)], b"pedestrian"), ([(1.0, 7)], b"7")],
)
def test_autoware_labels_mean_what_their_constants_say(labels, name):
    message = one_box(AUTOWARE)
    message.feature_objects[0].object.classification = [make("Label", *each) for each in labels]
    assert codec(AUTOWARE).decode(foreign.serialised(message)).class_ids == [name]


@pytest.mark.parametrize("kind", TYPES)
def test_bytes_of_another_layout_pass_unchanged(kind):
    messages, data = (
        MessageVerifier(Verifier(), codec=codec(kind)),
        foreign.serialised(one_box(kind)),
    )
    huge = data[:24] + b"\xff" * 4 + data[28:]
    for damaged in [data[:end] for end in range(len(data))] + [data + bytes(8), huge]:
        answer = messages.answer(damaged)
        assert answer.verified == damaged and "another version" in str(answer.notices[0])
    assert not len(messages.codec.decode(answer.rejected).scores)


@pytest.mark.parametrize(
    ("kind", "old", "new", "words"),
    [
        (YOLO, "float64 score", "float64 confidence", "no field score"),
        (YOLO, "float64 score", "uint8 score", "score that is a floating-point"),
        (YOLO, "string class_name", "string[] class_name", "class_name that is a string"),
        (YOLO, "uint8 age", "yolo_msgs/Joint[999999999] age", "over 10000 fields"),
        (AUTOWARE, "uint8 label", "string label", "label that is an integer"),
    ],
)
def test_a_version_that_lacks_what_is_read_is_refused_by_name(kind, old, new, words):
    with pytest.raises(InputError, match=words):
        codec(kind, edited(kind, old, new))


def test_without_a_whole_definition_the_package_is_asked_for(monkeypatch):
    monkeypatch.setitem(sys.modules, "yolo_msgs.msg", None)
    recursive = edited(YOLO, "uint8 age", "yolo_msgs/Found[] age")
    for topic in Topic(YOLO), edited(YOLO, "MSG: yolo_msgs/Box", "MSG: other/Box"), recursive:
        with pytest.raises(InputError, match="source the workspace that has the package yolo_msgs"):
            codec(YOLO, topic)
