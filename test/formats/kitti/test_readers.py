"""KITTI's tracking and object formats, read and rewritten."""

import numpy as np
import pytest

from ctx_verifier import Camera, InputError
from ctx_verifier.formats.outputs import refuse_overwrite
from ctx_verifier.formats.sources import ReadOptions, open_files, read_recordings
from support.kitti_files import object_row, tracking_row, write
from support.verdicts import verdict_on

ROWS = [
    tracking_row(0, score=0.9, alpha=1.5),
    tracking_row(0, name="person", box=(300, 150, 330, 230), score=0.4),
    tracking_row(3, score=0.25),
]
CLEAN = "".join(ROWS)


def contents(path):
    [recording] = read_recordings(path)
    return [
        (f.stamp, f.detections.boxes.tolist(), f.detections.scores.tolist(), f.detections.classes)
        for f in recording.frames
    ]


def test_reads_frames_stamps_and_poses(tmp_path):
    [recording] = read_recordings(write(tmp_path / "0007.txt", CLEAN), None, ReadOptions(fps=30))
    first, second = recording.frames
    assert (recording.name, recording.frame_names) == ("0007", ["0", "3"])
    assert (first.stamp, second.stamp, first.camera) == (0, 0.1, Camera(1242, 375))
    assert first.detections.boxes.tolist() == [[100, 150, 200, 220], [300, 150, 330, 230]]
    assert first.detections.scores.tolist() == [0.9, 0.4]
    np.testing.assert_equal(first.detections.poses, [1.5, np.nan])
    assert second.detections.poses is None


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\n" + CLEAN.replace("\n", "\n \n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("\n", "  \n"),
        CLEAN.rstrip(),
        ROWS[0] + ROWS[2] + ROWS[1],
    ],
    ids=["crlf", "cr", "bom", "blank", "tabs", "trailing", "no-final-newline", "unsorted"],
)
def test_files_as_people_save_them(tmp_path, text):
    assert contents(write(tmp_path / "a.txt", text)) == contents(write(tmp_path / "b.txt", CLEAN))


def test_an_empty_file_is_an_empty_sequence(tmp_path):
    assert contents(write(tmp_path / "0000.txt")) == []


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (tracking_row(4), "has 17; is the score missing"),
        (tracking_row(4, score="0,5"), "score must be a finite number, not '0,5'"),
        (tracking_row(4, score="nan"), "score must be a finite number, not 'nan'"),
        (tracking_row(4, box=(1, 2, np.inf, 4), score=1), "x2 must be a finite number"),
        (tracking_row(4, score=1).replace(" ", ","), "18 columns separated by spaces"),
        (tracking_row(4, name="traffic light", score=1), "has 19"),
        (tracking_row(-1, score=1), "the frame must be a whole number"),
        (tracking_row(1.5, score=1), "the frame must be a whole number"),
        (tracking_row(10**30, score=1), "the frame must be a whole number"),
        (tracking_row(4, box=(500, 200, 40, 30), score=1) * 3, "not a size"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    with pytest.raises(InputError, match=rf"0000\.txt:5: .*{cause}"):
        read_recordings(write(tmp_path / "0000.txt", CLEAN, "\n", row))


def test_utf16_is_refused_by_name(tmp_path):
    (tmp_path / "a.txt").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(InputError, match=r"a\.txt:1: not UTF-8"):
        read_recordings(tmp_path / "a.txt")


def test_frames_between_boxes_cost_nothing(tmp_path):
    path = write(tmp_path / "a.txt", CLEAN, tracking_row(10**12, score=1))
    assert [stamp for stamp, *_ in contents(path)] == [0, 0.3, 1e11]


def test_labels_add_the_frames_that_the_detector_missed(tmp_path):
    labels = [tracking_row(0, 4, truncated=1, occluded=2), tracking_row(1, 5, name="PERSON")]
    files = write(tmp_path / "found.txt", CLEAN), write(tmp_path / "truth.txt", *labels)
    [recording] = read_recordings(*files)
    assert recording.frame_names == ["0", "1", "3"]
    assert [frame.stamp for frame in recording.frames] == [0, 0.1, 0.3]
    assert [len(frame.detections) for frame in recording.frames] == [2, 0, 1]
    assert [truth.classes for truth in recording.labels] == [("Car",), ("Person_sitting",), ()]
    first = recording.labels[0]
    assert (first.truncation[0], first.occlusion[0], first.tracks[0]) == (0.5, 2, 4)


def test_another_camera_is_not_taken_for_kittis(tmp_path, caplog):
    path = write(tmp_path / "a.txt", CLEAN, tracking_row(5, box=(900, 400, 1000, 900), score=1))
    size = Camera(1920, 1080)
    assert read_recordings(path, None, ReadOptions(camera=size))[0].frames[0].camera == size
    assert not caplog.text
    assert read_recordings(path)[0].frames[0].camera is None
    assert "--image-size" in caplog.text


def test_real_boxes_that_leave_kittis_image_are_ordinary(data, caplog):
    recordings = read_recordings(data / "kitti-tracking/detections/dpm")
    assert {recording.frames[0].camera for recording in recordings} == {Camera(1242, 375)}
    assert not caplog.text


def test_rewriting_changes_only_scores_and_pruned_rows(tmp_path):
    late = "3 -1\tcar 0 0 -10 0.25 150 200 220.0 -1 -1 -1 -1 -1 -1 0.25  {} \r\n"
    rows = [late.format("0.25"), "\r\n", ROWS[0], ROWS[1].replace("0.4\n", "4e-1")]
    path = write(tmp_path / "a.txt", *rows)
    files = open_files(path, None, ReadOptions())
    first, second = (frame.detections for frame in files.recordings[0].frames)
    verdicts = [verdict_on(first, keep=[False, True]), verdict_on(second, scores=[1 - 1e-15])]
    expected = late.format("0.999999999999999") + rows[1] + rows[3]
    assert files.rewritten([verdicts]) == {path: expected}


DRIVES = "image,drive,frame\n000001,west,20\n000002,east,5\n000003,west,3\n000009,north,1\n"


@pytest.fixture
def folders(tmp_path):
    for image, scores in {"000001": [], "000002": [0.2, 0.3], "000003": [0.7]}.items():
        write(tmp_path / f"found/{image}.txt", *(object_row(score=score) for score in scores))
    for image in ("000001", "000002", "000003", "000009"):
        write(tmp_path / f"labels/{image}.txt", object_row(truncated=1))
    return tmp_path / "found", tmp_path / "labels"


def test_images_with_a_detection_file_are_one_set_of_stills(folders):
    [recording] = read_recordings(*folders)
    assert recording.frame_names == ["000001", "000002", "000003"]
    assert [frame.stamp for frame in recording.frames] == [None] * 3
    assert [len(frame.detections) for frame in recording.frames] == [0, 2, 1]
    assert recording.labels[0].truncation.tolist() == [1]


@pytest.mark.parametrize(
    "text", [DRIVES, "\ufeff" + DRIVES.replace("00000", "").replace("\n", "\r\n") + ",,\r\n"]
)
def test_a_table_beside_the_data_groups_them_by_drive_in_time_order(folders, tmp_path, text):
    write(tmp_path / "drives.csv", text)
    drives = {recording.name: recording.frame_names for recording in read_recordings(*folders)}
    assert drives == {"east": ["000002"], "west": ["000003", "000001"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DRIVES.replace(",", ";"), r"table\.csv:2: expected the comma-separated columns"),
        (DRIVES.replace("000002", "000004"), r"table\.csv: gives no drive .*000002\.txt"),
    ],
)
def test_a_bad_table_is_named(folders, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_recordings(*folders, ReadOptions(drives=write(tmp_path / "table.csv", text)))


def test_each_verdict_goes_back_to_its_own_file(folders, tmp_path):
    options = ReadOptions(("west",), drives=write(tmp_path / "table.csv", DRIVES))
    files = open_files(folders[0], None, options)
    found = [frame.detections for frame in files.recordings[0].frames]
    texts = files.rewritten([[verdict_on(boxes, boxes.scores / 2) for boxes in found]])
    assert {path.name: text for path, text in texts.items()} == {
        "000001.txt": "",
        "000003.txt": object_row(score=0.35),
    }


@pytest.mark.parametrize("score", ["1.0", "0"])
def test_labels_may_have_the_score_that_a_labelling_tool_fills_in(folders, score):
    label = write(folders[1] / "000002.txt", object_row(score=score), object_row("Tram"))
    assert read_recordings(*folders)[0].labels[1].classes == ("Car", "Tram")
    write(label, object_row(score=score), object_row("DontCare", occluded=-1, score=score))
    with pytest.raises(InputError, match="holds KITTI labels"):
        refuse_overwrite(label)
    refuse_overwrite(write(label, object_row(score=score, occluded=-1)))


@pytest.mark.parametrize("empty_files", [False, True])
def test_labels_on_every_third_image(tmp_path, empty_files):
    for image in range(30):
        write(tmp_path / f"found/frame_{image}.txt", object_row(score=0.5))
        if image % 3 == 0 or empty_files:
            write(tmp_path / f"labels/frame_{image}.txt", object_row() * (image % 3 == 0))
    [recording] = read_recordings(tmp_path / "found", tmp_path / "labels")
    labelled = {recording.frame_names[index] for index in recording.labelled}
    assert labelled == {f"frame_{image}" for image in range(0, 30, 3)}
    assert len(recording.frames) == 30
