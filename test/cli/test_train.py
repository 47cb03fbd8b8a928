import json
import re

import numpy as np
import pytest

from ctx_verifier import Model
from support.commands import refuse, snapshot, succeed, write_streets
from support.kitti_files import write
from support.needs import need
from support.onnx import write_colour_classifier


@pytest.fixture
def streets(tmp_path):
    return write_streets(tmp_path, seeds=range(4), frames=60)


def test_options_override_the_config_and_evaluate_knows_the_training_data(
    capsys, tmp_path, streets
):
    model = tmp_path / "model.npz"
    config = write(tmp_path / "c.yaml", "\ufeffseed: 3\r\nmax_recall_loss: 0.05\r\njobs: 2\r\n")
    flags = ["--sequences", "0,1,2", "--jobs", "1", "--max-recall-loss", "0.02", "--no-history"]
    succeed(capsys, "train", *streets, "-o", model, "--config", config, *flags)
    settings = Model.load(model).info["settings"]
    assert [settings[key] for key in ("seed", "max_recall_loss", "history")] == [3, 0.02, False]

    evaluate = "evaluate", *streets, "--model", model, "--sequences"
    assert "trained on 1 of these sequences" in succeed(capsys, *evaluate, "2,3").out
    assert "trained on" not in succeed(capsys, *evaluate, "3").out
    figures = json.loads(succeed(capsys, *evaluate, "2,3", "--json").out)
    assert figures["model"]["trained_on"] == ["0002"]


def test_the_summary_counts_only_labelled_frames(capsys, tmp_path, streets):
    for file in streets[1].iterdir():
        rows = file.read_text().splitlines(keepends=True)
        write(file, *(row for row in rows if int(row.split()[0]) % 3 == 0))
    said = succeed(capsys, "train", *streets, "-o", tmp_path / "model.npz", "--jobs=1")
    assert "on 80 frames of 4 sequences" in said.out


def test_a_scene_term_is_learned_from_images_and_then_needs_them(capsys, monkeypatch, tmp_path):
    need("cv2")
    import cv2

    found, labels = write_streets(tmp_path, seeds=range(3))
    colours = np.random.default_rng(0).integers(0, 256, (2, 3, 40, 2, 2, 3), dtype=np.uint8)
    for folder, drive, frame in np.ndindex(colours.shape[:3]):
        path = write(tmp_path / f"images{folder}/{drive:04d}/{frame:06d}.png")
        cv2.imwrite(str(path), colours[folder, drive, frame])
    model, network = tmp_path / "model.npz", write_colour_classifier(tmp_path / "scene.onnx")
    classifier = "--scene-model", network, "--image-size", "1242x375"  # These are thumbnails.
    scenes = [(*classifier, "--images", tmp_path / f"images{n}") for n in (0, 1)]
    (tmp_path / "images0/0001/000005.png").unlink()  # Its frame is not learned from.
    # Tuning would silence scenes of noise.
    monkeypatch.setattr("ctx_verifier.papers.inoue.method._SCENE_SCALES", (1.0,))
    succeed(capsys, "train", found, labels, "-o", model, "--method=mrf", "--jobs=1", *scenes[0])

    verify = "verify", found / "0000.txt", "--model", model, "--keep-all", "-o"
    assert "--images" in refuse(capsys, *verify, tmp_path / "a.txt")
    assert "(0 passed unchanged)" in succeed(capsys, *verify, tmp_path / "a.txt", *scenes[0]).out

    # Scenes of noise earn no rescoring, so they show only in the probabilities' calibration.
    report, errors = tmp_path / "report.html", []
    for scene in scenes:
        succeed(capsys, "evaluate", found, labels, "--model", model, "--report", report, *scene)
        errors.append(re.findall(r"error: raw [\d.]+, verified [\d.]+", report.read_text()))
    assert errors[0] != errors[1]
    assert "p_pos" in report.read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nmethod: [", "c.yaml:2: not valid YAML"),
        ("- seed", "c.yaml:1: settings are"),
        ("sede: 1", "sede"),
        ("seed: 2024-13-45", "not valid YAML"),
        ("max_recall_loss: 5e-1", "0 to 0.2, not 0.5"),
        ("method: best", "best"),
    ],
)
def test_a_bad_config_is_named(capsys, tmp_path, text, message):
    config = write(tmp_path / "c.yaml", text)
    line = refuse(capsys, "train", "a", "b", "-o", tmp_path / "m.npz", "--config", config)
    assert "c.yaml" in line
    assert message in line


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("found labels -o labels/0000.txt", "overwrite"),
        ("found labels -o .", "is a folder"),
        ("empty labels -o m.npz", "holds no boxes"),
        ("found/0000.txt empty -o m.npz", "match no detection"),
        ("found labels -o m.npz --images found --scene-model a.onnx", "--method mrf"),
        ("found labels -o m.npz --method mrf --images found", "--scene-model"),
    ],
)
def test_bad_input_writes_nothing(capsys, monkeypatch, tmp_path, words, message):
    write_streets(tmp_path, frames=5)
    write(tmp_path / "empty/0000.txt")
    monkeypatch.chdir(tmp_path)
    before = snapshot(tmp_path)
    assert message in refuse(capsys, "train", *words.split())
    assert snapshot(tmp_path) == before
