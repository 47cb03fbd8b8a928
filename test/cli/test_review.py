import json

import numpy as np
import pytest

from ctx_verifier.evaluation import stretches
from ctx_verifier.formats.bag import BagOptions
from ctx_verifier.formats.marks import Mark, first_numbers, read_marks, write_marks
from ctx_verifier.formats.sources import ReadOptions, read_recordings
from support.commands import refuse, snapshot, succeed, write_streets
from support.needs import need
from support.pages import Page


@pytest.fixture
def found(tmp_path):
    return write_streets(tmp_path)[0]


def entries_of(page):
    return [json.loads(keys["data-entry"]) for _, keys in page.elements if "data-entry" in keys]


def test_the_page_needs_no_labels_and_no_images(capsys, tmp_path, found):
    printed = succeed(capsys, "review", found, "-o", tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert f"80 frames: {page.count('card')} cards" in printed.out
    assert page.count("card") == page.count("blank") > 0
    assert "add --images" in page.text
    assert {entry["recording"] for entry in entries_of(page)} == {0, 1}


def test_the_page_never_replaces_an_input(capsys, tmp_path, found):
    before = snapshot(tmp_path)
    assert "would overwrite" in refuse(capsys, "review", found, "-o", found / "0000.txt")
    assert snapshot(tmp_path) == before


def test_marks_follow_a_drive_into_a_bag_and_its_verified_copy(capsys, tmp_path, found):
    need("rosbags", "mcap")
    marks, saved = [Mark(0, [(3, 1), (4, 0)], "ghost", True)], tmp_path / "marks.json"
    write_marks(saved, read_recordings(found / "0000.txt"), marks)
    succeed(capsys, "bag", found / "0000.txt", "-o", tmp_path / "bag")
    succeed(capsys, "review", tmp_path / "bag", "-o", tmp_path / "page.html")
    succeed(capsys, "verify", tmp_path / "bag", "-o", tmp_path / "copy")
    raw = ReadOptions(bag=BagOptions("/kitti/camera_color_left/detections"))
    for name in ("bag", "copy"):
        assert read_marks(saved, read_recordings(tmp_path / name, None, raw)) == marks


def test_a_sampled_run_says_so_and_numbers_boxes_as_the_whole_does(capsys, tmp_path, monkeypatch):
    need("cv2")
    import cv2

    monkeypatch.setattr(stretches, "_MAX_SECONDS", 0.02)
    monkeypatch.setattr(stretches, "_STRETCH", 2)
    found = write_streets(tmp_path, seeds=[0], frames=12)[0]
    (tmp_path / "images").mkdir()
    for number in range(12):
        cv2.imwrite(str(tmp_path / f"images/{number:06d}.png"), np.zeros((375, 1242, 3), np.uint8))
    firsts = first_numbers(read_recordings(found)[0])
    words = ("review", found, "--images", tmp_path / "images", "-o", tmp_path / "page.html")
    for flags, frames in (([], [0, 1, 6, 7]), (["--all-frames"], range(12))):
        printed = succeed(capsys, *words, *flags)
        page = Page((tmp_path / "page.html").read_text("utf-8"))
        for text in (printed.err, page.text):
            assert ("only 4 of the 12 frames" in text) == (not flags)
        shown = sorted(number for entry in entries_of(page) for number in entry["boxes"])
        assert shown == [n for frame in frames for n in range(firsts[frame], firsts[frame + 1])]
