import json
from dataclasses import replace

import pytest

from ctx_verifier import Detections, Frame
from ctx_verifier.errors import InputError
from ctx_verifier.formats.marks import Mark, read_marks, write_marks
from support.street import street_recording

DRIVES = [street_recording(seed, 10) for seed in range(3)]
MARKS = [Mark(1, [(0, 1), (2, 0)], "ghost", True), Mark(0, [(9, 0)], "real", False)]


@pytest.fixture
def saved(tmp_path):
    write_marks(tmp_path / "marks.json", DRIVES[:2], MARKS)
    return tmp_path / "marks.json"


def test_marks_find_their_recording_under_any_name_and_in_any_order(saved):
    assert read_marks(saved, DRIVES) == MARKS
    renamed = [replace(each, name="other") for each in reversed(DRIVES)]
    assert [mark.recording for mark in read_marks(saved, renamed)] == [1, 2]


def test_empty_frames_do_not_move_a_mark_off_its_box(saved):
    padded = [Frame(Detections([], [], [])), *DRIVES[1].frames]
    recordings = [DRIVES[0], replace(DRIVES[1], frames=padded, labels=None)]
    assert read_marks(saved, recordings)[0].boxes == [(1, 1), (3, 0)]


def test_another_recording_is_refused(saved):
    shorter = replace(DRIVES[0], frames=DRIVES[0].frames[1:], labels=None)
    with pytest.raises(InputError, match="made on another recording"):
        read_marks(saved, [DRIVES[2], shorter])


def test_marks_on_a_recording_that_is_left_out_get_a_warning(saved, caplog):
    assert read_marks(saved, DRIVES[:1]) == MARKS[1:]
    assert "1 of its marks are on other recordings" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mark": "fake"}, '"mark" must be "real", "ghost" or "unsure", not "fake"'),
        ({"recording": 2}, '"recording" must be an index'),
        ({"recording": True}, '"recording" must be an index'),
        ({"sampled": None}, '"sampled" must be true or false'),
        ({"boxes": []}, '"boxes" must be a list of box numbers'),
        ({"boxes": [[0, 1]]}, '"boxes" must be a list of box numbers'),
        ({"boxes": [-1]}, "there is no box -1"),
        ({"boxes": [10**30]}, "there is no box 1000"),
        ({"recording": 1, "boxes": [1]}, "one of its boxes is marked twice"),
    ],
)
def test_a_bad_mark_is_named(saved, change, message):
    content = json.loads(saved.read_text())
    content["marks"][1] |= change
    saved.write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"marks.json: mark 2: {message}"):
        read_marks(saved, DRIVES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not JSON"),
        ("<!DOCTYPE html>", "not JSON"),
        ("[]", "not a marks file"),
        pytest.param("[" * 100_000, "not a marks file", id="deep"),
        ('{"format": "ctx_verifier marks", "version": 2}', "of version 2"),
        ('{"format": "ctx_verifier marks", "version": 1}', '"recordings" must be a list'),
    ],
)
def test_another_kind_of_file_is_refused(saved, text, message):
    saved.write_text(text)
    with pytest.raises(InputError, match=message):
        read_marks(saved, DRIVES)
