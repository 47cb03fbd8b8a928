"""The commands on real pictures: files, bags and Python give the same answers."""

import json
import pickle
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from support import bags  # skips this file where rosbags is missing
from support.needs import need

need("cv2")
import cv2

from ctx_verifier import Frame, Model, Verifier
from ctx_verifier import verifier as pipeline
from ctx_verifier.cli.main import main
from ctx_verifier.evaluation import runs
from ctx_verifier.formats.bag.message_types import COMPRESSED_IMAGE, IMAGE, deserialise
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.messages import cdr
from support.commands import refuse, succeed
from support.kitti_files import write
from support.onnx import write_colour_classifier

FIRST, FRAMES = 94, 60  # The end of the drive, which has cars and people.
WIDE = "--max-recall-loss", 0.1


@pytest.fixture(scope="module")
def drive(data, tmp_path_factory):
    """A folder with part of a drive: found.txt, labels.txt, images, and a bag of them."""
    kitti, root = data / "kitti-tracking", tmp_path_factory.mktemp("drive")
    for name, folder in (("found", "detections/yolox"), ("labels", "label_02")):
        rows = (kitti / folder / "0000.txt").read_text().splitlines(keepends=True)
        numbered = ((int(frame) - FIRST, rest) for frame, rest in (r.split(" ", 1) for r in rows))
        write(root / f"{name}.txt", *(f"{n} {rest}" for n, rest in numbered if 0 <= n < FRAMES))
    (root / "images").mkdir()
    for n in range(FRAMES):
        shutil.copy(kitti / f"image_02/0000/{FIRST + n:06d}.jpg", root / f"images/{n:06d}.jpg")
    words = "bag", root / "found.txt", "-o", root / "bag", "--images", root / "images"
    assert main(list(map(str, words))) == 0
    return root


def prune_every_other_box(monkeypatch):
    """Whatever the model, true boxes are then pruned."""
    real = pipeline.prune
    monkeypatch.setattr(pipeline, "prune", lambda *given: np.arange(len(real(*given))) % 2 == 0)


def file_inputs(drive):
    return drive / "found.txt", "--images", drive / "images"


def file_scores(path):
    return np.loadtxt(path, usecols=17)


def bag_scores(path):
    messages = bags.payloads(path, "/ctx_verifier/detections")
    return np.concatenate([cdr.decode(data).scores for data in messages])


def compressed(drive, target):
    """The bag with the JPEG files in place of raw images, each recorded after its detections."""
    files, rows = iter(sorted((drive / "images").iterdir())), []
    for topic, kind, time, data in bags.rows_of(drive / "bag"):
        if kind == IMAGE:
            fields = deserialise(data, kind).header, "jpeg", np.fromfile(next(files), np.uint8)
            message = bags.serialised(COMPRESSED_IMAGE, *fields)
            rows.append((f"{topic}/compressed", COMPRESSED_IMAGE, time + 70_000_000, message))
        else:
            rows.append((topic, kind, time, data))
    return bags.record(target, rows, "sqlite3")


def test_files_bags_and_python_agree(capsys, tmp_path, drive):
    [recording], verifier = read_recordings(drive / "found.txt"), Verifier(max_recall_loss=0.1)
    verdicts = []
    for name, frame in zip(recording.frame_names, recording.frames, strict=True):
        image = cv2.imread(str(drive / f"images/{int(name):06d}.jpg"))
        shot = Frame(frame.detections, frame.camera, frame.stamp, image=image)
        verdicts.append(verifier.verify(shot))
    expected = np.concatenate([verdict.detections.scores for verdict in verdicts])
    looked = sum(verdict.looked.any() for verdict in verdicts)
    assert looked > FRAMES / 2

    said = succeed(capsys, "verify", *file_inputs(drive), "-o", tmp_path / "out.txt", *WIDE)
    np.testing.assert_array_equal(file_scores(tmp_path / "out.txt"), expected)
    assert f"used in {looked} frames" in said.out
    for bag in (drive / "bag", compressed(drive, tmp_path / "jpeg")):
        out = tmp_path / f"{bag.name}_out"
        said = succeed(capsys, "verify", bag, "-o", out, *WIDE)
        np.testing.assert_allclose(bag_scores(out), expected, atol=1e-5)
        assert f"used in {looked} frames" in said.out
        assert not said.err


def test_without_appearance_or_opencv_the_answers_are_those_without_images(
    capsys, monkeypatch, tmp_path, drive
):
    def verify(out, *words):
        return succeed(capsys, "verify", *words, "-o", tmp_path / out, *WIDE)

    assert "used in 0 frames" in verify("plain.txt", drive / "found.txt").out
    plain = file_scores(tmp_path / "plain.txt")
    verify("with.txt", *file_inputs(drive))
    assert file_scores(tmp_path / "with.txt").tolist() != plain.tolist()
    verify("off.txt", *file_inputs(drive), "--no-appearance")
    np.testing.assert_array_equal(file_scores(tmp_path / "off.txt"), plain)
    verify("off", drive / "bag", "--no-appearance")
    np.testing.assert_allclose(bag_scores(tmp_path / "off"), plain, atol=1e-5)

    monkeypatch.setitem(sys.modules, "cv2", None)
    assert "ctx_verifier[images]" in verify("bare", drive / "bag").err
    np.testing.assert_allclose(bag_scores(tmp_path / "bare"), plain, atol=1e-5)
    line = refuse(capsys, "verify", *file_inputs(drive), "-o", tmp_path / "no.txt")
    assert "ctx_verifier[images]" in line


def test_evaluate_gives_a_bag_the_figures_and_crops_of_its_files(
    capsys, monkeypatch, tmp_path, drive
):
    prune_every_other_box(monkeypatch)

    def evaluate(source, *words):
        report = tmp_path / "report.html"
        model = "--model", "bundled", "--json", "--report", report
        said = succeed(capsys, "evaluate", source, drive / "labels.txt", *words, *model)
        unnamed = said.out.replace(f'"{source.stem}"', '""')
        figures = json.loads(unnamed, parse_float=lambda text: round(float(text), 4))
        return figures, report.read_text().count("<image")

    expected = evaluate(*file_inputs(drive))
    assert expected[1] > 0
    assert evaluate(drive / "bag") == expected
    assert evaluate(drive / "bag", "--images", drive / "images") == expected


def test_training_learns_from_a_bags_images_unless_told_not_to(capsys, tmp_path, drive):
    def trained(source, *words):
        out = "-o", tmp_path / "model.npz", "--jobs", 1
        succeed(capsys, "train", source, drive / "labels.txt", *words, *out)
        return Model.load(tmp_path / "model.npz")

    assert trained(drive / "bag", "--network", "bundled").uses_appearance
    assert not trained(*file_inputs(drive), "--no-appearance").uses_appearance


def test_a_scene_term_works_on_a_bag_as_on_files(capsys, tmp_path, drive):
    model = tmp_path / "scene.npz"
    scenes = "--scene-model", write_colour_classifier(tmp_path / "colour.onnx")
    method = "--method", "mrf", "--protocol", "voc", "--jobs", 1
    succeed(capsys, "train", drive / "bag", drive / "labels.txt", "-o", model, *method, *scenes)
    assert Model.load(model).scene_size == 3
    for inputs, out in ((file_inputs(drive), "out.txt"), ([drive / "bag"], "out")):
        said = succeed(capsys, "verify", *inputs, "-o", tmp_path / out, "--model", model, *scenes)
        assert "(0 passed unchanged)" in said.out
    np.testing.assert_allclose(bag_scores(tmp_path / "out"), file_scores(tmp_path / "out.txt"))
    blind = bags.record(tmp_path / "blind", bags.detected())
    line = refuse(capsys, "verify", blind, "-o", tmp_path / "no", "--model", model, *scenes)
    assert "no images" in line


def test_images_of_another_size_than_stated_are_no_evidence(capsys, tmp_path, drive):
    size = "--image-size", "1400x500"
    said = succeed(capsys, "verify", *file_inputs(drive), *size, "-o", tmp_path / "out.txt")
    assert "used in 0 frames" in said.out
    assert "--images" in said.err


def test_workers_read_images_too_and_verdicts_hold_none(monkeypatch, drive):
    [files] = read_recordings(drive / "found.txt", None, ReadOptions(images=drive / "images"))
    recordings = [files, *read_recordings(drive / "bag"), replace(files, images=None)]
    verifier = Verifier(max_recall_loss=0.2)
    alone = runs.verify_recordings(verifier, recordings, jobs=1)
    monkeypatch.setattr(runs, "_MIN_PARALLEL_FRAMES", 0)
    parallel = runs.verify_recordings(verifier, recordings, jobs=2)
    assert [any(verdict.looked.any() for verdict in run) for run in parallel] == [True, True, False]
    for ours, theirs in zip(alone, parallel, strict=True):
        for one, other in zip(ours, theirs, strict=True):
            assert one.looked.tolist() == other.looked.tolist()
            assert one.reasons == other.reasons
    prune_every_other_box(monkeypatch)  # A verdict then keeps what explains it.
    verdicts = runs.verify_recordings(verifier, [files], jobs=1)
    beyond_model = len(pickle.dumps((verifier.model, verdicts))) - len(pickle.dumps(verifier.model))
    assert beyond_model < files.images(0).nbytes


def test_a_bag_has_each_image_before_its_detections(drive):
    times = {
        kind: np.array([row[2] for row in bags.rows_of(drive / "bag") if row[1] == kind])
        for kind in (IMAGE, bags.DETECTIONS)
    }
    assert (times[IMAGE] < times[bags.DETECTIONS]).all()
    assert (times[bags.DETECTIONS][:-1] < times[IMAGE][1:]).all()


def test_options_that_cannot_apply_are_refused(capsys, tmp_path, drive):
    out, train = ("-o", tmp_path / "out"), ("train", drive / "found.txt", drive / "labels.txt")
    for command in ("verify", "adapt"):
        line = refuse(capsys, command, drive / "bag", "--images", drive / "images", *out)
        assert "brings its own" in line
    assert "needs --images" in refuse(capsys, *train, "--network", "bundled", *out)
    assert "context" in refuse(capsys, *train, "--network", "bundled", "--method", "mrf", *out)
