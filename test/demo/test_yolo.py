"""Each YOLO layout, in a tiny ONNX file whose box is scored by one pixel of its input."""

import numpy as np
import pytest

from support.needs import need

need("cv2")

from ctx_verifier.demo.detectors import load_detector
from ctx_verifier.demo.onnx_file import OnnxFile
from ctx_verifier.demo.yolo import class_names_in
from ctx_verifier.errors import InputError
from support.onnx import write_colour_classifier, write_detector

CELLS = 8 * 12 + 4 * 6 + 2 * 3  # of an input of 96x64
NAMES = {0: "person", 1: "car", 2: "traffic light"}
CAR = (40, 28, 16, 8)  # its centre and size in the input


def image_of_a_car(box):
    """192x64, so half the size in the network, with 32 rows of padding. Its red is 0.8."""
    image = np.zeros((64, 192, 3), np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = (51, 0, 204)
    return image


def reading(channel, scale=1.0):
    """Reads the pixel in the middle of CAR."""
    reads = np.zeros((3, 64, 96))
    reads[channel, CAR[1], CAR[0]] = scale
    return reads


def grid(rows, objectness):
    """Boxes with no score, then the place of CAR's."""
    table = np.tile([48.0, 32, 10, 10, *objectness, 0, 0, 0], (rows, 1))
    table[7, :4] = CAR
    gains = np.zeros(table.shape)
    gains[7, -2] = 1
    return table, gains


def v5():
    return [each[None] for each in grid(3 * CELLS, [0.5])], 0.4


def v6():
    return [each[None] for each in grid(CELLS, [1])], 0.8


def v8():
    return [each.T[None] for each in grid(CELLS, [])], 0.8


def v10():
    table = np.array([[[32, 24, 48, 32, 0, 1], [0, 0, 9, 9, 0.01, 2]]])
    return [table, np.eye(1, 12, 4).reshape(table.shape)], 0.8


def v7_end_to_end():
    return [np.array([[0, 32, 24, 48, 32, 1, 0]]), np.eye(1, 7, 6)], 0.8


@pytest.mark.parametrize("layout", [v5, v6, v8, v10, v7_end_to_end])
def test_a_letterboxed_layout_gets_rgb_and_gives_image_pixels(tmp_path, layout):
    (table, gains), score = layout()
    path = write_detector(tmp_path / "a.onnx", table, reading(0), gains, names=NAMES)
    found = load_detector(str(path), 0.3)(image_of_a_car((64, 16, 96, 32)))
    assert found.classes == ("car",)
    np.testing.assert_allclose(found.boxes, [[64, 16, 96, 32]])
    np.testing.assert_allclose(found.scores, [score], atol=1e-6)


def test_yolox_gets_bgr_bytes_in_the_corner_and_its_grids_are_decoded(tmp_path):
    table, gains = np.zeros((2, 1, CELLS, 8))
    cell = 8 * 12 + 1 * 6 + 2  # the second row and third column at a stride of 16
    table[0, cell, :5], gains[0, cell, 6] = (0.5, 0.75, 0, np.log(0.5), 0.5), 1
    path = write_detector(tmp_path / "x.ONNX", table, reading(2, 1 / 255), gains)
    found = load_detector(str(path), 0.3, NAMES)(image_of_a_car((64, 48, 96, 64)))
    assert found.classes == ("car",)
    np.testing.assert_allclose(found.boxes, [[64, 48, 96, 64]], atol=1e-4)
    np.testing.assert_allclose(found.scores, [0.4], atol=1e-6)


def test_a_one_class_grid_is_not_taken_for_finished_boxes(tmp_path):
    table = np.tile([48.0, 32, 10, 10, 0, 1], (1, 3 * CELLS, 1))
    table[0, 5, 4] = 0.9
    found = load_detector(str(write_detector(tmp_path / "a.onnx", table)), 0.3, {0: "car"})
    np.testing.assert_allclose(found(np.zeros((64, 96, 3), np.uint8)).boxes, [[43, 27, 53, 37]])


def test_overlapping_boxes_are_suppressed_within_a_class_and_clipped(tmp_path):
    table, _ = grid(CELLS, [])
    table[:5] = [
        (41, 28, 16, 8, 0, 0.6, 0),
        (40, 28, 16, 8, 0, 0.9, 0),
        (40, 28, 16, 8, 0.7, 0, 0),
        (92, 28, 16, 8, 0, 0.5, 0),
        (20, 4, 16, 6, 0, 0.8, 0),  # in the padding
    ]
    path = write_detector(tmp_path / "a.onnx", table.T[None], names=list(NAMES.values()))
    found = load_detector(str(path), 0.3)(np.zeros((64, 192, 3), np.uint8))
    assert found.classes == ("car", "person", "car")
    np.testing.assert_allclose(found.scores, [0.9, 0.7, 0.5])
    np.testing.assert_allclose(found.boxes[2], [168, 16, 192, 32])


@pytest.mark.parametrize(
    ("metadata", "given", "name"),
    [({}, None, "1"), ({"names": NAMES}, {0: "a", 1: "bus", 2: "c"}, "bus")],
)
def test_a_class_is_named_by_the_user_first_and_never_guessed(tmp_path, metadata, given, name):
    path = write_detector(tmp_path / "a.onnx", [[[0, 0, 30, 30, 0.9, 1]]], **metadata)
    assert load_detector(str(path), 0.3, given)(np.zeros((9, 9, 3), np.uint8)).classes == (name,)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("{0: 'Fußgänger', 1: \"driver's cab\"}", {0: "Fußgänger", 1: "driver's cab"}),
        (' {"0": "car"}\r\n', {0: "car"}),
        ("{'car': 0}", {}),
        ("car, bus", {}),
        ("", {}),
    ],
)
def test_names_in_the_metadata(tmp_path, text, names):
    path = write_detector(tmp_path / "a.onnx", np.zeros((1, 1, 6)), names=text)
    assert class_names_in(OnnxFile(path)) == names


def test_the_sides_of_an_input_may_be_open(tmp_path):
    shape = ("batch", 3, "height", 96)
    path = write_detector(tmp_path / "a.onnx", np.zeros((1, 1, 6)), reading(0), shape=shape)
    assert OnnxFile(path).input_shape == (0, 3, 0, 96)


V8 = v8()[0][0]


@pytest.mark.parametrize(
    ("output", "keywords", "cause"),
    [
        (np.zeros((1, 84, 100)), {}, "1x84x100 is in no known YOLO layout for an input of 96x64"),
        (V8 - 3, {}, "no known YOLO layout"),  # logits
        (V8 / 96, {}, "no known YOLO layout"),  # shares of the image
        (V8.transpose(0, 2, 1) / 96, {}, "no known YOLO layout"),
        ([[[0.1, 0.1, 0.5, 0.5, 0.9, 1]]], {}, "no known YOLO layout"),
        (V8.transpose(0, 2, 1), {}, "may be YOLOX's, decoded, or a transposed"),
        (V8, {"names": ["car", "bus"]}, "scores 3 classes, but its metadata names 2"),
        (V8, {"task": "pose"}, "exported to pose"),
        (V8, {"shape": (1, 64, 96, 3)}, "takes 1x64x96x3"),
        (V8, {"shape": (4, 3, 64, 96)}, "takes 4x3x64x96"),
        (V8, {"reads": np.zeros(5)}, "cannot run it"),
    ],
)
def test_what_cannot_be_told_is_refused_in_one_line(tmp_path, output, keywords, cause):
    path = write_detector(tmp_path / "a.onnx", output, **keywords)
    with pytest.raises(InputError, match=cause) as refusal:
        load_detector(str(path), 0.3)
    assert "\n" not in str(refusal.value)


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "a.onnx"
    whole = write_detector(path, V8).read_bytes()
    for content in (
        b"",
        b"version https://git-lfs.github.com/spec/v1\n",
        whole[:999],
        b"\xff" * 99,
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not an ONNX file"):
            load_detector(str(path), 0.3)
    with pytest.raises(InputError, match="no known YOLO layout"):
        load_detector(str(write_colour_classifier(path)), 0.3)
    with pytest.raises(InputError, match=r"export the detector to an \.onnx"):
        load_detector("yolov8n.pt", 0.3)
