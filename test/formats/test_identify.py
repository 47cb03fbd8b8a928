import pytest

from ctx_verifier import InputError
from ctx_verifier.formats.identify import common_format, format_of
from support.kitti_files import object_row, tracking_row, write

MOT, YOLO = "1,-1,400,130,60,200,0.9,-1,-1,-1\n", "2 0.5 0.5 0.1 0.1 0.83\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (tracking_row(score=1), "KITTI"),
        (tracking_row(name="2", score=1), "KITTI"),
        (object_row(name="2", box=(0.1, 0.1, 0.2, 0.2)), "KITTI"),
        (tracking_row(score=1).replace(" ", ","), "KITTI"),
        (MOT, "MOT"),
        (MOT.replace(",", " "), "MOT"),
        ("frame,id,left,top,width,height,score\n" + MOT, "MOT"),
        (YOLO, "YOLO"),
        (YOLO.replace(".", ","), "YOLO"),
        *((f"0 {'0.5 ' * values}17", "YOLO") for values in range(13, 17)),  # As wide as KITTI's.
        ("\n", None),
    ],
)
def test_a_file_goes_by_its_rows(tmp_path, text, expected):
    assert format_of(write(tmp_path / "a.txt", text)) == expected


def test_rows_of_no_format_are_refused_with_what_each_expects(tmp_path):
    with pytest.raises(InputError, match=r"a\.txt:2: not a row of KITTI.*MOT.*YOLO.*'car 0.9 1"):
        common_format(write(tmp_path / "a.txt", "\ncar 0.9 10 20 30 40\n"), None)


def test_labels_must_be_in_the_format_of_the_detections(tmp_path):
    with pytest.raises(InputError, match="these labels are KITTI, and the detections MOT"):
        common_format(write(tmp_path / "a.txt", MOT), write(tmp_path / "b.txt", tracking_row()))
