import numpy as np
import pytest

from ctx_verifier import Camera, Detections, Frame, InputError, Labels, Recording, Verifier

BOX = [0, 0, 10, 20]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Detections([BOX], [0.5, 0.6], ["car"]),
        lambda: Detections([BOX[:3]], [0.5], ["car"]),
        lambda: Detections([BOX] * 3, [0.5] * 3, "car"),
        lambda: Detections([BOX], [0.5], ["car"], poses=[0, 1]),
        lambda: Labels([BOX], ["car", "car"]),
        lambda: Labels(np.transpose([BOX, BOX]), ["car", "car"]),
        lambda: Labels([BOX] * 3, "car"),
        lambda: Camera(0, 375),
        lambda: Recording("drive", [], [Labels([], [])]),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(build):
    with pytest.raises(InputError):
        build()


def test_class_ids_in_place_of_names_are_refused():
    with pytest.raises(InputError, match="name"):
        Verifier().verify(Frame(Detections([BOX], [0.5], [2])))


@pytest.mark.parametrize("rows", [[2, 0], [False, True, True]])
def test_selecting_keeps_each_boxs_fields_together(rows):
    numbers = np.arange(3)
    picked = Detections(np.outer(numbers, BOX), numbers, list("012"), numbers).select(rows)
    expected = numbers[rows].tolist()
    assert picked.scores.tolist() == picked.poses.tolist() == expected
    assert list(map(int, picked.classes)) == (picked.boxes[:, 2] / 10).tolist() == expected
