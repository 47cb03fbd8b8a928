import json
import os
from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Model, Verifier
from ctx_verifier.decision.rescoring import Rescoring
from ctx_verifier.formats.sources import ReadOptions, read_recordings
from support.commands import refuse, snapshot, succeed, write_streets
from support.kitti_files import object_row, tracking_row, write
from support.needs import need


@pytest.fixture
def found(tmp_path):
    return write_streets(tmp_path)[0]


def boxes_and_scores(frames):
    return [(of.boxes.tolist(), of.scores.tolist(), of.classes) for of in frames if len(of)]


@pytest.mark.parametrize(
    ("flags", "choices"),
    [
        ("", {}),
        ("--keep-all", {"prune": False}),
        ("--no-history --max-recall-loss 0.1", {"history": False, "max_recall_loss": 0.1}),
        ("--score-scale probability", {"score_scale": "probability"}),
    ],
)
def test_files_hold_exactly_what_python_gives(capsys, tmp_path, found, flags, choices):
    succeed(capsys, "verify", found, "-o", tmp_path / "out", "--fps", 20, *flags.split())
    inputs = read_recordings(found, None, ReadOptions(fps=20))
    for before, after in zip(inputs, read_recordings(tmp_path / "out"), strict=True):
        verifier = Verifier(**choices)
        expected = boxes_and_scores(verifier.verify(frame).detections for frame in before.frames)
        assert boxes_and_scores(frame.detections for frame in after.frames) == expected
        assert expected != boxes_and_scores(frame.detections for frame in before.frames)


def test_an_existing_folder_keeps_its_other_files(capsys, tmp_path, found):
    other, old = write(tmp_path / "out/0000.txt", "mine"), write(tmp_path / "out/0001.txt", "old")
    succeed(capsys, "verify", found, "-o", other.parent, "--sequences", 1)
    assert sorted(other.parent.iterdir()) == [other, old]
    assert other.read_text() == "mine"
    assert "Car" in old.read_text()


def test_one_file_goes_to_a_file_or_into_a_folder(capsys, tmp_path, found):
    for output in ("new/one.txt", "folder/"):
        succeed(capsys, "verify", found / "0000.txt", "-o", f"{tmp_path}/{output}")
    assert (tmp_path / "new/one.txt").read_bytes() == (tmp_path / "folder/0000.txt").read_bytes()


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("found", "found"),
        ("found", "labels/../found/"),
        ("found", "link"),
        ("found", "found/0000.txt"),
        ("found/0000.txt", "found"),
        ("link/0000.txt", "found/0000.txt"),
        ("picked", "found"),
        ("found", "labels"),
        ("found/0000.txt", "labels/0000.txt"),
        ("found", "notes.md"),
        ("found/0000.txt", "pipe"),
    ],
)
def test_an_output_never_destroys_what_it_should_not(capsys, tmp_path, found, source, output):
    (tmp_path / "link").symlink_to(found)
    (tmp_path / "picked").mkdir()
    (tmp_path / "picked/0001.txt").symlink_to(found / "0000.txt")
    (tmp_path / "picked/0000.txt").symlink_to(found / "0001.txt")
    write(tmp_path / "notes.md", "mine")
    os.mkfifo(tmp_path / "pipe")
    before = snapshot(tmp_path)
    refuse(capsys, "verify", tmp_path / source, "-o", f"{tmp_path}/{output}")
    assert snapshot(tmp_path) == before


def test_a_bad_last_file_leaves_no_output(capsys, tmp_path, found):
    write(found / "0002.txt", tracking_row(score=1), "0 -1 Car\n")
    before = snapshot(tmp_path)
    assert "0002.txt:2: " in refuse(capsys, "verify", found, "-o", tmp_path / "out")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("fields", [{"name": "Zebra", "score": "0.50"}, {"score": "7.50"}])
def test_what_cannot_be_judged_is_copied_and_mentioned_once(capsys, tmp_path, fields):
    source = write(tmp_path / "a.txt", *(tracking_row(frame, **fields) for frame in range(3)))
    printed = succeed(capsys, "verify", source, "-o", tmp_path / "b.txt")
    assert (tmp_path / "b.txt").read_bytes() == source.read_bytes()
    [warning] = printed.err.splitlines()
    assert warning.startswith("warning: in 3 frames: ")
    assert "kept 3 of 3 boxes (3 passed unchanged)" in printed.out


def test_stills_get_the_same_score_in_either_format(capsys, tmp_path):
    write(tmp_path / "stills/000000.txt")
    rows = object_row(score=0.95), object_row(box=(500, 150, 600, 220), score=0.97)
    for image in (1, 2):
        write(tmp_path / f"stills/00000{image}.txt", *rows)
    entries = [
        {"image_id": 1, "category_id": 3, "bbox": [left, 150, 100, 70], "score": score}
        for left, score in ((100, 0.95), (500, 0.97))
    ]
    results = write(tmp_path / "a.json", json.dumps(entries))
    images = [{"id": 1, "width": 1242, "height": 375}]
    info = json.dumps({"images": images, "categories": [{"id": 3, "name": "car"}]})
    info = write(tmp_path / "info.json", info)
    model, rescoring = tmp_path / "model.npz", Rescoring(np.ones((4, 5, 5)), 0, tracked=False)
    replace(Model.bundled(), rescoring=rescoring).save(model)
    succeed(capsys, "verify", tmp_path / "stills", "-o", tmp_path / "out", "--model", model)
    options = "--image-info", info, "--model", model
    succeed(capsys, "verify", results, "-o", tmp_path / "b.json", *options)
    score, other = [entry["score"] for entry in json.loads((tmp_path / "b.json").read_text())]
    assert score != 0.95
    texts = [path.read_text() for path in sorted((tmp_path / "out").iterdir())]
    both = object_row(score=score) + object_row(box=(500, 150, 600, 220), score=other)
    assert texts == ["", both, both]
    assert "overwrite" in refuse(capsys, "verify", results, "-o", info, "--image-info", info)


def test_a_warning_names_the_option_once(capsys, tmp_path, found):
    rows = (row.rsplit(" ", 1) for row in (found / "0000.txt").read_text().splitlines())
    logits = write(tmp_path / "logits.txt", *(f"{box} {float(p) + 2}\n" for box, p in rows))
    warning = succeed(capsys, "verify", logits, "-o", tmp_path / "out.txt").err
    assert "set --score-scale to percent or logit or margin" in warning


def test_a_bag_and_its_file_end_with_the_same_summary_of_each_class(capsys, tmp_path, found):
    need("rosbags", "mcap")
    succeed(capsys, "bag", found / "0000.txt", "-o", tmp_path / "bag")
    tables = []
    for source, output in ((found / "0000.txt", "out.txt"), (tmp_path / "bag", "out")):
        words = ("verify", source, "-o", tmp_path / output, "--max-recall-loss", 0.1, "--keep-all")
        totals, table = succeed(capsys, *words).out.split("\n\n")
        assert "Pixels were used in 0 frames" in totals
        tables.append(table)
    assert tables[0] == tables[1]
    assert "would prune  raised  lowered" in tables[0]
    assert "\nCar " in tables[0]
