import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from support import bags  # skips this file where rosbags is missing

# isort: split
from ctx_verifier import Model
from ctx_verifier.formats.bag.kitti import TOPICS
from ctx_verifier.messages import cdr
from support.bags import CAMERA_INFO, DETECTIONS, IMAGE
from support.commands import refuse, snapshot, succeed, write_streets
from support.kitti_files import tracking_row, write
from support.needs import need, need_ros
from support.streams import BUDGET

P2 = [700, 0, 600, 45, 0, 710, 170, 0.2, 0, 0, 1, 0.003]
CALIBRATION = f"P0: {'1 ' * 12}\nP2: {' '.join(map(str, P2))}\n"


@pytest.fixture
def street(tmp_path):
    """A detection file with no boxes in its first, some middle and last frames, and its labels."""
    found, labels = write_streets(tmp_path, seeds=[0], frames=80)
    rows = (found / "0000.txt").read_text().splitlines(keepends=True)
    kept = (row for row in rows if int(row.split()[0]) not in (0, 1, 20, 21, 22, 79))
    return write(found / "0000.txt", *kept), labels / "0000.txt"


def write_images(folder, count):
    need("cv2")
    import cv2

    folder.mkdir(parents=True)
    pictures = np.random.default_rng(0).integers(256, size=(count, 30, 51, 3), dtype=np.uint8)
    for number, picture in enumerate(pictures):
        cv2.imwrite(str(folder / f"{number:06d}.png"), picture)
    return pictures


def assert_same_boxes(messages, file):
    """Each frame's message holds the boxes and scores of its rows in a KITTI file."""
    rows = np.loadtxt(file, usecols=(0, 6, 7, 8, 9, 17))
    assert sum(len(cdr.decode(data).scores) for data in messages) == len(rows)
    for number, data in enumerate(messages):
        message, expected = cdr.decode(data), rows[rows[:, 0] == number]
        np.testing.assert_allclose(message.boxes, expected[:, 1:5], atol=1e-9)
        np.testing.assert_allclose(message.scores, expected[:, 5], atol=1e-5)


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_ros_itself_reads_every_message_of_a_converted_sequence(tmp_path, capsys, storage):
    need_ros()
    from rclpy.serialization import deserialize_message
    from sensor_msgs.msg import CameraInfo, Image
    from vision_msgs.msg import Detection2DArray

    found = write(tmp_path / "0007.txt", tracking_row(1, box=(2, 4, 12, 24), score=0.75))
    write(tmp_path / "calib/0007.txt", CALIBRATION)
    pictures = write_images(tmp_path / "image_02/0007", 3)
    inputs = ["--images", tmp_path / "image_02", "--calib", tmp_path / "calib", "--fps", 20]
    succeed(capsys, "bag", found, "-o", tmp_path / "bag", "--storage", storage, *inputs)

    def read(name, kind):
        rows = bags.payloads(tmp_path / "bag", f"/kitti/camera_color_left/{name}")
        messages = [deserialize_message(data, kind) for data in rows]
        assert [m.header.stamp.nanosec for m in messages] == [1, 50_000_000, 100_000_000]
        assert {m.header.frame_id for m in messages} == {"camera_color_left"}
        return messages

    for image, picture in zip(read("image_raw", Image), pictures, strict=True):
        assert (image.width, image.height, image.step, image.encoding) == (51, 30, 153, "bgr8")
        assert bytes(image.data) == picture.tobytes()
    info = read("camera_info", CameraInfo)[2]
    assert (info.width, info.height, list(info.p)) == (51, 30, P2)
    assert list(info.k) == [700, 0, 600, 0, 710, 170, 0, 0, 1]
    none, [box], after = (m.detections for m in read("detections", Detection2DArray))
    assert len(none) == len(after) == 0
    assert (box.bbox.center.position.x, box.bbox.size_y) == (7, 20)
    assert (box.results[0].hypothesis.class_id, box.results[0].hypothesis.score) == ("Car", 0.75)
    assert len(list((tmp_path / "bag").glob("*.mcap"))) == (storage == "mcap")


def verify_both(tmp_path, capsys, found, *inputs):
    """The verified messages of a sequence's bag, checked against its verified file."""
    succeed(capsys, "bag", found, "-o", tmp_path / "bag", *inputs)
    for source, target in [(found, "out.txt"), (tmp_path / "bag", "out")]:
        succeed(capsys, "verify", source, "-o", tmp_path / target, "--max-recall-loss", BUDGET)
    verified = bags.payloads(tmp_path / "out", "/ctx_verifier/detections")
    assert_same_boxes(verified, tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text().count("\n") < found.read_text().count("\n")
    return verified


def test_bag_and_file_agree(tmp_path, capsys, street):
    assert len(verify_both(tmp_path, capsys, street[0])) == 79
    assert_same_boxes(bags.payloads(tmp_path / "bag", TOPICS[DETECTIONS]), street[0])


def test_bag_node_and_file_agree_on_a_real_drive(tmp_path, capsys, data):
    need_ros()
    from support.dds import private_dds, running_node

    kitti = data / "kitti-tracking"
    found = kitti / "detections/yolox/0005.txt"
    verified = verify_both(tmp_path, capsys, found, "--calib", kitti / "calib")
    settings = {"image_size": [1242, 375], "max_recall_loss": BUDGET, "max_delay": 3600.0}
    with private_dds() as context, running_node(context, **settings) as node:
        answers = [node.ask(data) for data in bags.payloads(tmp_path / "bag", TOPICS[DETECTIONS])]
    rejected = bags.payloads(tmp_path / "out", "/ctx_verifier/rejected")
    assert len(answers) == 297
    for ([kept], [pruned]), *in_bag in zip(answers, verified, rejected, strict=True):
        for sent, stored in zip((kept, pruned), in_bag, strict=True):
            assert sent[: len(stored)] == stored and len(sent) < len(stored) + 4  # DDS pads


def test_evaluate_takes_a_bag_as_it_takes_its_file(tmp_path, capsys, street):
    found, labels = street
    succeed(capsys, "bag", found, "-o", tmp_path / "0000.mcap")
    of_file, of_bag = (
        json.loads(succeed(capsys, "evaluate", source, labels, "--json").out)
        for source in (found, tmp_path / "0000.mcap")
    )
    assert of_bag == of_file


@pytest.mark.parametrize("command", ["train", "adapt"])
def test_a_bag_and_its_file_give_the_same_model(tmp_path, capsys, street, command):
    found, labels = street
    succeed(capsys, "bag", found, "-o", tmp_path / "0000.mcap")
    model, out, scores = tmp_path / "model.npz", tmp_path / "out.txt", []
    for source in (found, tmp_path / "0000.mcap"):
        inputs = [source, labels.parent] if command == "train" else [source]
        succeed(capsys, command, *inputs, "-o", model)
        assert "car" in Model.load(model).classes
        succeed(capsys, "verify", found, "-o", out, "--model", model, "--keep-all")
        scores.append(np.loadtxt(out, usecols=17))
    np.testing.assert_allclose(*scores, atol=0.02)


def test_options_reach_the_verifier(tmp_path, capsys):
    rows = [
        bags.detections(0, boxes=[[0.2, 0.5, 0.3, 0.7]] * 2, scores=[0.8, 0.3], classes=["2"] * 2)
    ]
    words = ["verify", bags.record(tmp_path / "in", rows), "--class-names", "coco80"]
    printed = succeed(capsys, *words, "-o", tmp_path / "a")
    assert "--network-size 1x1" in printed.err
    words += ["--network-size", "1x1", "--image-size", "1242x375", "-o", tmp_path / "b"]
    assert "--network-fit" in refuse(capsys, *words)
    assert succeed(capsys, *words, "--network-fit", "stretch").err == ""
    [answer] = bags.payloads(tmp_path / "b", "/ctx_verifier/detections")
    assert answer != rows[0][3]


def test_frames_without_an_image_are_counted(tmp_path, capsys):
    write_images(tmp_path / "images", 2)
    found = write(tmp_path / "0000.txt", tracking_row(4, score=0.5))
    printed = succeed(capsys, "bag", found, "-o", tmp_path / "b", "--images", tmp_path / "images")
    assert "3 of 5 frames have no image" in printed.err
    counts = [len(bags.payloads(tmp_path / "b", TOPICS[kind])) for kind in (IMAGE, CAMERA_INFO)]
    assert counts == [2, 5]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("found", "--sequences"),
        ("found/0.txt --calib found/1.txt", "no P2 row"),
        ("found/0.txt --calib short.txt", "short.txt:2: P2 needs"),
        ("found/0.txt --images found", "has no images"),
        ("found/0.txt --images images", "000001.png"),
        ("found/0.txt -o found", "never overwritten"),
        ("found/0.txt -o a.mcap --storage sqlite3", "suffix"),
        ("found/1.txt", "1,000,000"),
        ("empty.txt", "has 0 frames"),
        ("a.db3", "KITTI tracking sequence"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(tmp_path, capsys, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "found/0.txt", tracking_row(0, score=0.5))
    write(tmp_path / "found/1.txt", tracking_row(10**8, score=0.5))
    write(tmp_path / "short.txt", CALIBRATION.replace(" 45 ", " "))
    write(tmp_path / "empty.txt")
    write_images(tmp_path / "images", 1)
    write(tmp_path / "images/000001.png", "not a picture")
    before = snapshot(tmp_path)
    assert cause in refuse(capsys, "bag", "-o", "out", *words.split())
    assert snapshot(tmp_path) == before


STALLING = """
import sys, time
from ctx_verifier import Verifier
from ctx_verifier.cli.main import main
Verifier.verify = lambda *_: print("copying", flush=True) or time.sleep(60)
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_half_way_leaves_no_partial_bag_and_no_unpacked_input(tmp_path, number):
    source = bags.record(tmp_path / "in", bags.detected(), "sqlite3", "file")
    before = snapshot(tmp_path)
    with subprocess.Popen(
        [sys.executable, "-c", STALLING, "verify", source, "-o", tmp_path / "out"],
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # the tests may run under nohup
    ) as process:
        assert process.stdout.readline() == b"copying\n"
        assert len(list(tmp_path.rglob("*.db3"))) == 2
        process.send_signal(number)
    assert process.returncode == 128 + number
    assert snapshot(tmp_path) == before


def test_a_folder_of_bags_is_a_set_of_sequences(tmp_path, capsys):
    found, labels = write_streets(tmp_path, seeds=range(3), frames=20)
    folder = tmp_path / "bags"
    for file in found.iterdir():
        succeed(capsys, "bag", file, "-o", folder / file.stem)
    for picked, names in ([], ["0000", "0001", "0002"]), (["--sequences", "2"], ["0002"]):
        of_bags, of_files = (
            json.loads(succeed(capsys, "evaluate", source, labels, "--json", *picked).out)
            for source in (folder, found)
        )
        assert of_bags["sequences"] == names
        assert of_bags["classes"] == of_files["classes"]
    assert "holds bags; name one" in refuse(capsys, "verify", folder, "-o", tmp_path / "out")
