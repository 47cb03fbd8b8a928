"""`ctx-verifier demo` as users run it: separate processes over real DDS."""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from support.needs import need, need_ros

need_ros()
need("psutil")

import cv2
import psutil

from ctx_verifier import Detections
from ctx_verifier.demo.panels import GAINED, WIDTH, WRONG
from ctx_verifier.formats.bag import BagOptions
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.images.overlay import KEPT, REJECTED
from ctx_verifier.messages import cdr
from support import foreign, rigs
from support.commands import refuse, snapshot, succeed, write_streets
from support.kitti_files import tracking_row, write
from support.onnx import write_detector
from support.street import street_recording

GREEN = np.full((375, 1242, 3), (0, 160, 0), dtype=np.uint8)
PATIENCE = 180  # only ever spent by a failing test


@pytest.fixture(autouse=True)
def _no_image_sets(monkeypatch):
    monkeypatch.delenv("CTX_IMAGES", raising=False)


@contextmanager
def started(folder, *words):
    command = [sys.executable, "-m", "ctx_verifier.cli", "demo", *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def demo(folder, *words):
    """What a demo that must work prints, as (out, err)."""
    with started(folder, *words) as process:
        out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, err
    return out, err


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


@pytest.fixture
def playing(tmp_path):
    """Gives all of a demo's children by their command line, once it is writing its video."""
    mapped = set()

    def children_of(process):
        drafts = "demo_output/.partial-*/*.webm"
        until(lambda: list(tmp_path.glob(drafts)) or process.poll() is not None)
        parent = psutil.Process(process.pid)
        children = parent.children(recursive=True)
        assert len(children) >= 2
        mapped.update(part.path for each in (parent, *children) for part in each.memory_maps())
        return {" ".join(child.cmdline()): child for child in children}

    yield children_of
    for path in mapped:  # a killed process leaves its shared memory behind
        if segment := re.fullmatch(r"/dev/shm/fast(rtps|dds)_[0-9a-f]+", path):
            Path(segment[0]).unlink(missing_ok=True)


def all_end(children):
    def ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(ended, children.values())))


def video_frames(path):
    capture = cv2.VideoCapture(str(path))
    while (read := capture.read())[0]:
        yield read[1]


def panels(frame):
    """The raw and the verified picture of a camera like KITTI's, without the text."""
    height = (len(frame) - 5 * 26) // 2
    return frame[52 : 52 + height], frame[78 + height : 78 + 2 * height]


def shows(panel, colour):
    return np.count_nonzero(np.abs(panel.astype(int) - colour).max(axis=2) < 30) > 200


def assert_same_boxes(first, second):
    rows = [[line.split() for line in path.read_text().splitlines()] for path in (first, second)]
    assert [(row[0], row[2]) for row in rows[0]] == [(row[0], row[2]) for row in rows[1]] != []
    ours, theirs = (np.array([row[5:10] + row[-1:] for row in each], dtype=float) for each in rows)
    np.testing.assert_allclose(ours[:, :-1], theirs[:, :-1], atol=0.006)
    np.testing.assert_allclose(ours[:, -1], theirs[:, -1], atol=1e-6)


def test_with_no_arguments_it_plays_a_street_that_is_labelled_as_generated(tmp_path):
    out, _ = demo(tmp_path, "--rate", 100)
    summary = (tmp_path / "demo_output/summary.txt").read_text()
    gist, _, last = out.rpartition("\n\n")
    assert summary.startswith(gist)
    assert "demo_output/demo.webm" in last
    assert len(out.splitlines()) < 25
    assert "generated street, not real data" in gist
    assert "show no accuracy" in gist
    assert "100 sent, 100 answered, 100 in the video" in gist
    assert "bundled, at its default settings" in gist
    assert "(recall budget 1%)" in summary
    frames = list(video_frames(tmp_path / "demo_output/demo.webm"))
    assert len(frames) == 100
    raw, verified = zip(*map(panels, frames[::4]), strict=True)
    assert all(shows(panel, KEPT) for panel in raw + verified)
    assert any(shows(panel, WRONG) for panel in raw)
    for colour in (GAINED, REJECTED):
        assert any(shows(panel, colour) for panel in verified)
        assert not any(shows(panel, colour) for panel in raw)


def test_given_the_image_sets_it_plays_and_credits_a_real_clip(tmp_path, data, monkeypatch):
    kitti, clips = data / "kitti-tracking", tmp_path / "sets/kitti-clips"
    for source, copy in (("detections/yolox", "detections/yolox-nano"), ("label_02", "label_02")):
        rows = (kitti / source / "0001.txt").read_text().splitlines(True)
        (clips / copy).mkdir(parents=True)
        write(clips / copy / "0001.txt", *(row for row in rows if int(row.split()[0]) <= 30))
    (clips / "image_02").symlink_to(kitti / "image_02")
    monkeypatch.setenv("CTX_IMAGES", str(clips.parent))
    out, _ = demo(tmp_path, "--rate", 100)
    assert "KITTI sequence 0001" in out
    assert "Geiger, Lenz and Urtasun" in out
    assert "31 sent, 31 answered" in out
    assert "generated" not in out
    assert "generated street" in demo(tmp_path, "--generated", "--rate", 100)[0]


def test_a_real_drive_over_dds_equals_verify(tmp_path, data, capsys):
    kitti = data / "kitti-tracking"
    yolox, labels, model = kitti / "detections/yolox", kitti / "label_02", tmp_path / "2024"
    succeed(capsys, "train", yolox, labels, "-o", model, "--sequences", "3,4,10,12,14")
    drive = [yolox / "0000.txt", labels, "--model"]
    succeed(capsys, "verify", yolox / "0000.txt", "--model", model, "-o", tmp_path / "offline.txt")

    out, _ = demo(tmp_path, *drive, model.name, "--images", kitti / "image_02", "--rate", 100)

    assert "154 sent, 154 answered" in out
    assert " 0 rejected" not in out
    assert_same_boxes(tmp_path / "demo_output/detections.txt", yolox / "0000.txt")
    assert_same_boxes(tmp_path / "demo_output/verified.txt", tmp_path / "offline.txt")
    tables = succeed(capsys, "evaluate", *drive, model).out.split("\n\n")[1:5]
    assert "\n\n".join(tables) in (tmp_path / "demo_output/summary.txt").read_text()
    for side, name in (("raw", "detections.txt"), ("verified", "verified.txt")):
        rows = (tmp_path / "demo_output" / name).read_text().splitlines(True)
        passing = write(tmp_path / "0000.txt", *(r for r in rows if float(r.split()[-1]) >= 0.5))
        classes = json.loads(succeed(capsys, "evaluate", passing, labels, "--json").out)["classes"]
        true, false = (
            sum(each["raw"][key] for each in classes.values())
            for key in ("true_boxes", "false_boxes")
        )
        assert re.search(rf"^{side} +0.5 +{true} +{false}$", out, re.MULTILINE)
    *_, last = video_frames(tmp_path / "demo_output/demo.webm")
    photo = cv2.imread(str(kitti / "image_02/0000/000153.jpg"))
    for panel in panels(last):
        assert np.median(cv2.absdiff(panel, cv2.resize(photo, (WIDTH, len(panel))))) < 6


def test_a_bag_with_no_images_equals_verify(tmp_path, capsys):
    need("rosbags")
    found, labels = write_streets(tmp_path, seeds=[0], frames=15)
    succeed(capsys, "bag", found, "-o", tmp_path / "0000")
    succeed(capsys, "verify", found / "0000.txt", "-o", tmp_path / "offline.txt")
    out, _ = demo(tmp_path, "0000", labels, "--rate", 100)
    assert "15 sent, 15 answered" in out
    assert "objects found" in out
    assert_same_boxes(tmp_path / "demo_output/verified.txt", tmp_path / "offline.txt")


def test_a_bag_with_compressed_images_and_late_class_names_equals_verify(tmp_path, capsys):
    from support import bags

    kind, jpeg = "sensor_msgs/msg/CompressedImage", cv2.imencode(".jpg", GREEN)[1].ravel()
    rows = [bags.label_info({2: "car"}, frame=5)]
    for number, frame in enumerate(street_recording(0, 10).frames):
        found = frame.detections
        numbered = Detections(found.boxes, found.scores, ["2"] * len(found))
        time_ns, image = (
            number * bags.PERIOD,
            bags.serialised(kind, bags.header(number), "jpg", jpeg),
        )
        rows.append(("/camera/image/compressed", kind, time_ns, image))
        rows.append(("/found", bags.DETECTIONS, time_ns + 1, cdr.encode(numbered, time_ns)))
    bags.record(tmp_path / "bag", rows)
    succeed(capsys, "verify", tmp_path / "bag", "-o", tmp_path / "offline")
    [offline] = read_recordings(
        tmp_path / "offline", options=ReadOptions(bag=BagOptions("/ctx_verifier/detections"))
    )

    _, err = demo(tmp_path, "bag", "--rate", 100)

    scores = np.loadtxt(tmp_path / "demo_output/verified.txt", usecols=17)
    expected = np.concatenate([frame.detections.scores for frame in offline.frames])
    assert scores == pytest.approx(expected)
    assert "--class-names" not in err
    *_, last = video_frames(tmp_path / "demo_output/demo.webm")
    assert all(shows(panel, GREEN[0, 0]) for panel in panels(last))


@pytest.mark.parametrize("kind", [foreign.YOLO, foreign.AUTOWARE])
def test_a_bag_of_another_type_plays_without_its_package(tmp_path, capsys, kind):
    foreign.record(tmp_path / "bag", kind)
    words = ["--image-size", "1242x375", "--max-recall-loss", "0.05"]
    succeed(capsys, "verify", tmp_path / "bag", "-o", tmp_path / "offline", *words)
    [offline] = read_recordings(
        tmp_path / "offline", options=ReadOptions(bag=BagOptions("/ctx_verifier/detections"))
    )
    out, _ = demo(tmp_path, "bag", "--rate", 100, *words)
    assert " 0 rejected" not in out
    expected = np.concatenate([frame.detections.scores for frame in offline.frames])
    scores = np.loadtxt(tmp_path / "demo_output/verified.txt", usecols=17)
    assert scores == pytest.approx(expected, abs=1e-6)


def test_one_camera_of_a_rig_plays_with_its_own_images_and_region(tmp_path, data, capsys):
    from support import bags

    rig, name, kind = rigs.two_cameras(data), "rear/optical", "sensor_msgs/msg/CompressedImage"
    rows = []
    for frames in zip(*rig.values(), strict=True):
        time_ns = rigs.stamp_ns(frames[0])
        for frame in frames:
            header = bags.STORE.deserialize_cdr(rigs.wire(frame), bags.DETECTIONS).header
            image = bags.serialised(kind, header, "png", cv2.imencode(".png", frame.image)[1])
            rows.append(("/rig/image/compressed", kind, time_ns, image))
        rows.append(("/found", bags.DETECTIONS, time_ns + 1, rigs.in_one_array(*frames)))
    bags.record(tmp_path / "bag", rows)
    assert "--frame-id" in refuse(capsys, "demo", tmp_path / "bag", "-o", tmp_path / "out")

    region = f"{name}: 0,0 330,300"
    words = ["--frame-id", name, "--ignore-region", region, "--max-recall-loss", rigs.BUDGET]
    out, _ = demo(tmp_path, "bag", *words)

    assert f"{rigs.FRAMES} sent, {rigs.FRAMES} answered" in out
    verdicts = rigs.alone(rig[name], ignore_regions=region)
    assert "in an ignore region" in verdicts[0].reasons.values()
    expected = np.concatenate([verdict.detections.scores for verdict in verdicts])
    scores = np.loadtxt(tmp_path / "demo_output/verified.txt", usecols=17)
    assert scores == pytest.approx(expected, abs=1e-5)
    raw, verified = panels(next(video_frames(tmp_path / "demo_output/demo.webm")))
    tinted, clear = np.array_split(cv2.absdiff(raw, verified), [WIDTH // 3], axis=1)
    assert np.median(tinted) > 10 > np.median(clear)


def test_a_bag_with_damaged_messages_and_no_images_plays_to_its_end(tmp_path):
    from support import bags

    def cut_short(row):
        return (*row[:-1], row[-1][:30])

    rows = [cut_short(bags.camera_info(0)), bags.camera_info(4), *bags.detected(range(6))]
    rows[4] = cut_short(rows[4])
    bags.record(tmp_path / "bag", rows)
    out, err = demo(tmp_path, "bag", "--rate", 100)
    assert "6 sent, 6 answered" in out
    assert "cut short" in err
    assert "could not be read" not in err  # the node never got the damaged camera_info


def test_the_nodes_warnings_reach_the_user_and_frames_keep_their_numbers(tmp_path):
    rows = [tracking_row(frame, name="7", score=0.5) for frame in (20, 23)]
    out, err = demo(tmp_path, write(tmp_path / "numbered.txt", *rows), "--rate", 100)
    assert "4 sent, 4 answered" in out
    assert "warning: " in err
    assert "--class-names" in err
    assert_same_boxes(tmp_path / "demo_output/verified.txt", tmp_path / "numbered.txt")


def test_the_camera_chain_gives_what_the_detector_and_verify_give(tmp_path, data, capsys):
    images = data / "kitti-tracking/image_02/0000"
    out, _ = demo(tmp_path, "--camera", images, "--frames", 6, "-o", ".", "--no-appearance")
    assert "6 sent, 6 answered" in out
    succeed(capsys, "verify", tmp_path / "detections.txt", "-o", tmp_path / "offline.txt")
    kept, offline = (
        np.loadtxt(tmp_path / name, usecols=(0, 6, 7, 8, 9, 17), ndmin=2)
        for name in ("verified.txt", "offline.txt")
    )
    assert len(kept)
    np.testing.assert_allclose(kept, offline, atol=0.01)  # the file's boxes are rounded


def test_a_yolo_file_is_the_cameras_detector(tmp_path):
    (tmp_path / "frames").mkdir()
    for number in range(3):
        cv2.imwrite(str(tmp_path / f"frames/{number}.png"), GREEN[:128, :192])
    boxes = [[[10, 20, 50, 60, 0.75, 2], [60, 10, 70, 40, 0.375, 0]]]
    write_detector(tmp_path / "my model.onnx", boxes)
    words = ["--camera", "frames", "--detector", "my model.onnx", "--class-names", "names.txt"]
    write(tmp_path / "names.txt", "person\nbicycle\ncar\n")
    out, _ = demo(tmp_path, *words, "--no-appearance")
    assert "with my model.onnx" in out
    assert "passes 3 raw boxes" in out
    row = (tmp_path / "demo_output/detections.txt").read_text().splitlines()[0].split()
    assert (row[2], *map(float, row[6:10]), float(row[-1])) == ("car", 20, 40, 100, 120, 0.75)


def test_ctrl_c_ends_a_camera_and_keeps_its_video(tmp_path, playing):
    film = cv2.VideoWriter(str(tmp_path / "-1.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 20, (64, 48))
    for _ in range(5000):
        film.write(np.zeros((48, 64, 3), np.uint8))
    film.release()
    with started(tmp_path, "--camera=-1.avi") as process:
        children = playing(process)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, err
    assert f"{len(list(video_frames(tmp_path / 'demo_output/demo.webm')))} in the video" in out
    all_end(children)


@pytest.mark.parametrize(
    ("victim", "blow", "line"),
    [
        ("ctx_verifier.ros --ros-args", signal.SIGKILL, "the verifier was ended by SIGKILL"),
        ("ctx_verifier.ros --ros-args", signal.SIGSTOP, "the verifier did not answer frame"),
        ("ctx_verifier.cli.nodes player", signal.SIGTERM, "the player ended at frame"),
    ],
)
def test_a_process_that_dies_or_hangs_gives_one_line_and_no_output(
    tmp_path, playing, victim, blow, line
):
    with started(tmp_path, "--timeout", 4) as process:
        children = playing(process)
        [child] = (child for command, child in children.items() if victim in command)
        child.send_signal(blow)
        out, err = process.communicate(timeout=PATIENCE)
    assert (process.returncode, out) == (1, "")
    [printed] = err.splitlines()
    assert line in printed
    assert list((tmp_path / "demo_output").iterdir()) == []
    all_end(children)


def test_no_process_outlives_a_demo_that_is_killed(tmp_path, playing):
    with started(tmp_path) as process:
        children = playing(process)
    all_end(children)


def test_a_childs_own_error_is_the_line(tmp_path):
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames/0.png").write_text("not an image")
    with started(tmp_path, "--camera", "frames") as process:
        _, err = process.communicate(timeout=PATIENCE)
    assert err == "ctx-verifier: error: frames/0.png: not an image that OpenCV can read\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["gone.txt"], "gone.txt: no such file"),
        (["found"], "several sequences"),
        (["found/0000.txt", "--images", "labels"], "has no images"),
        (["detections.txt", "-o", "."], "would overwrite the input"),
        (["-o", "detections.txt"], "is a file"),
        (["--model", "detections.txt"], "detections.txt"),
        (["--images", "found"], "goes with KITTI"),
        (["--detector", "hog"], "go with --camera"),
        (["found", "--camera", "film.mp4"], "takes the place of"),
        (["--camera", "film.mp4", "--frames", "0"], "1 or more"),
        (["--generated", "found"], "takes the place of"),
        (["--threshold", "50"], "from 0 to 1"),
        (["--camera", "film.mp4", "--detector", "gone.onnx"], "gone.onnx: cannot be read"),
        (["--camera", "film.mp4", "--detector", "nameless.onnx"], "give --class-names"),
        (["--camera", "film.mp4", "--network-size", "640x640"], "give image pixels"),
        (["--show"], "needs a display"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(tmp_path, monkeypatch, capsys, words, cause):
    write_streets(tmp_path, frames=3)
    write(tmp_path / "detections.txt", tracking_row(score=0.5))
    write_detector(tmp_path / "nameless.onnx", np.zeros((1, 3, 6)))
    monkeypatch.chdir(tmp_path)
    for display in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(display, raising=False)
    before = snapshot(tmp_path)
    assert cause in refuse(capsys, "demo", *words)
    assert snapshot(tmp_path) == before
