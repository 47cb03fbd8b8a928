import pytest

from ctx_verifier import InputError
from ctx_verifier.formats.sources import ReadOptions, read_recordings
from support.kitti_files import object_row, tracking_row, write


@pytest.fixture
def root(tmp_path):
    for name in ("0000", "0003", "0010"):
        write(tmp_path / f"found/{name}.txt", tracking_row(score=0.5))
        write(tmp_path / f"labels/{name}.txt", tracking_row())
    write(tmp_path / "labels/0011.txt", tracking_row())
    write(tmp_path / "found/._0000.txt", "resource fork")
    write(tmp_path / "found/notes.md", "notes")
    return tmp_path


@pytest.mark.parametrize(
    ("sequences", "names"),
    [(None, ["0000", "0003", "0010"]), (("10", "0", "0000"), ["0000", "0010"])],
)
def test_sequences_are_those_with_a_detection_file(root, sequences, names):
    recordings = read_recordings(root / "found", root / "labels", ReadOptions(sequences))
    assert [recording.name for recording in recordings] == names


def test_a_missing_sequence_lists_those_present(root):
    with pytest.raises(InputError, match="has no sequence 1; it has 0000, 0003, 0010"):
        read_recordings(root / "found", None, ReadOptions(("1",)))


@pytest.mark.parametrize(
    ("detections", "labels", "message"),
    [
        ("absent", "labels", "absent: no such file"),
        ("found", "absent", "absent: no such file"),
        (".", "labels", "holds no KITTI, MOT or YOLO files"),
        ("labels", "found", "no labels named 0011|are these labels"),
        ("found", "found", "are these detections"),
        ("found", "labels/0000.txt", "no labels named 0003"),
        ("found/0000.txt", "labels/0003.txt", "no labels named 0000"),
    ],
)
def test_wrong_paths(root, detections, labels, message):
    with pytest.raises(InputError, match=message):
        read_recordings(root / detections, root / labels)


@pytest.mark.parametrize(
    ("name", "row", "message"),
    [
        ("a.txt", tracking_row(frame=9), "match no detection.*no box overlaps"),
        ("a.txt", tracking_row(box=(600, 0, 700, 90)), "match no detection.*no box overlaps"),
        ("a.txt", tracking_row(name="Tram"), "they name tram, and the detections car"),
        ("a.txt", "", "they name nothing"),
        ("a.txt", object_row(), "a KITTI tracking label has 17 columns"),
        ("a.json", "{}", "not in the format of"),
    ],
)
def test_labels_of_something_else_are_refused(root, name, row, message):
    with pytest.raises(InputError, match=message):
        read_recordings(root / "found/0000.txt", write(root / name, row))


def test_people_labelled_only_as_person_are_pointed_out(root, caplog):
    found = write(root / "a.txt", tracking_row(score=1), tracking_row(name="person", score=1))
    read_recordings(
        found, write(root / "b.txt", tracking_row(name="CAR"), tracking_row(name="person"))
    )
    assert "write `Pedestrian`" in caplog.text


def test_one_wrong_label_file_among_right_ones_is_refused(root):
    write(root / "found/0003.txt", *(tracking_row(frame, score=1) for frame in range(60)))
    write(root / "labels/0003.txt", *(tracking_row(frame) for frame in range(100, 160)))
    with pytest.raises(InputError, match="0003: the labels fit the boxes 100 frames earlier"):
        read_recordings(root / "found", root / "labels")


def test_labels_that_end_early_are_pointed_out(root, caplog):
    write(root / "found/0003.txt", *(tracking_row(frame, score=1) for frame in range(60)))
    read_recordings(root / "found", root / "labels")
    assert "59 boxes of 0003 come after its last label" in caplog.text


def test_an_image_too_crowded_to_match_is_refused(root):
    write(root / "found/0003.txt", tracking_row(score=1) * 2500)
    write(root / "labels/0003.txt", tracking_row() * 2500)
    with pytest.raises(InputError, match="frame 0 of 0003 has 2,500 boxes and 2,500 labels"):
        read_recordings(root / "found", root / "labels")
