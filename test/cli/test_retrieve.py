"""`ctx-verifier retrieve`."""

import shutil

import numpy as np
import pytest

from support.needs import need

need("cv2")

import cv2

from ctx_verifier import Model
from ctx_verifier.cli.main import main
from support.commands import refuse, snapshot, succeed, write_streets
from support.onnx import write_colour_classifier

QUERY = ("retrieve", "found", "--model", "mrf.npz")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Two sequences, a third that repeats the first, an image for each frame, and two models."""
    root = tmp_path_factory.mktemp("retrieve")
    found, labels = write_streets(root)
    assert main(["train", str(found), str(labels), "-o", f"{root}/mrf.npz", "--method", "mrf"]) == 0
    Model.bundled().save(root / "other.npz")
    shutil.copy(found / "0000.txt", found / "0002.txt")
    for sequence, colour in enumerate([(0, 0, 255), (0, 0, 255), (0, 255, 0)]):
        (folder := root / "images" / f"{sequence:04d}").mkdir(parents=True)
        for frame in range(40):
            cv2.imwrite(str(folder / f"{frame:06d}.png"), np.full((40, 130, 3), colour, np.uint8))
    return root


@pytest.fixture(autouse=True)
def inside(root, monkeypatch):
    monkeypatch.chdir(root)


def test_a_copy_of_the_query_comes_first_and_is_drawn_second(capsys, tmp_path):
    words = ("--query", "0/7", "--top", 4, "--images", "images", "-o", tmp_path / "sheet.png")
    lines = succeed(capsys, *QUERY, *words).out.splitlines()
    assert len(lines) == 5
    assert lines[1].split()[:3] == ["1", "0.00000", "0002/7"]
    sheet = cv2.imread(str(tmp_path / "sheet.png"))
    tile = sheet.shape[1] // 3
    assert sheet[30, [5, tile + 5]].tolist() == [[0, 0, 255], [0, 255, 0]]


def test_the_scene_term_prefers_images_that_look_alike(capsys, tmp_path):
    onnx = write_colour_classifier(tmp_path / "colour.onnx")
    words = ("--query", "0000/000007.png", "--images", "images", "--scene-model", onnx)
    printed = succeed(capsys, *QUERY, *words).out
    assert len(printed.splitlines()) == 12
    assert "0002/" not in printed


def test_a_sheet_needs_no_images(capsys, tmp_path):
    succeed(capsys, *QUERY, "--query", "1/3", "--boxes", "1,0", "-o", tmp_path / "sheet.jpg")
    assert cv2.imread(str(tmp_path / "sheet.jpg")).std() > 10


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--query 7", "several sequences"),
        ("--query 0/999", "no detections"),
        ("--query 0/7 --boxes 0,99", "numbered from 0"),
        ("--query 0/7 --boxes 1,1", "two different boxes"),
        ("--query 0/7 --boxes 1", "two box numbers"),
        ("--query 0/7 --top 0", "--top"),
        ("--query 0/7 --scene-weight 0.5", "--scene-model"),
        ("--query 0/7 --scene-weight 2", "from 0 to 1"),
        ("--query 0/7 --model other.npz", "mrf"),
        ("--query 0/7 --model bundled", "mrf"),
        ("--query 0/7 -o sheet.txt", ".png or .jpg"),
        ("--query 0/7 --images images -o images/0000/000007.png", "images"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(capsys, root, words, cause):
    before = snapshot(root)
    assert cause in refuse(capsys, *QUERY, "-o", "sheet.png", *words.split())
    assert snapshot(root) == before
