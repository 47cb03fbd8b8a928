import pytest

from ctx_verifier import InputError
from ctx_verifier.formats.outputs import refuse_overwrite
from ctx_verifier.formats.sources import ReadOptions, open_files, read_recordings
from support.kitti_files import object_row, write
from support.verdicts import verdict_on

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
