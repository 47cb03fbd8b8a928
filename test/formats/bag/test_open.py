import sqlite3
from contextlib import closing

import numpy as np
import pytest

from support import bags  # skips this file where rosbags is missing

# isort: split
from mcap.writer import CompressionType
from rosbags import rosbag1
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ctx_verifier import InputError
from ctx_verifier.formats.bag import BagOptions, bag_name, is_bag
from ctx_verifier.formats.bag.rig import Rig
from ctx_verifier.formats.bag.topics import open_bag
from support.bags import CAMERA_INFO, DETECTIONS, IMAGE


def refusal(path):
    assert is_bag(path)
    with pytest.raises(InputError) as caught, open_bag(path) as bag:
        list(bag.records([bag.detection_topic()]))
    assert str(caught.value).startswith(str(path))
    return str(caught.value)


def test_the_only_topic_with_detections_is_found(tmp_path):
    rows = [*bags.detected(range(3)), ("/idle", DETECTIONS, 0, None), bags.camera_info(0)]
    with open_bag(bags.record(tmp_path / "bag", rows)) as bag:
        assert bag.detection_topic() == bag.detection_topic("found") == "/found"
        assert bag.count("/found") == 3
        assert list(bag.records([])) == []
        with pytest.raises(InputError, match=r"on /fund.* are /found"):
            bag.detection_topic("/fund")


def test_none_or_several_topics_are_listed(tmp_path):
    several = bags.record(tmp_path / "two", [bags.detections(0), bags.detections(0, "/rear")])
    assert "/found, /rear with --topic" in refusal(several)
    assert CAMERA_INFO in refusal(bags.record(tmp_path / "none", [bags.camera_info(0)]))


def camera(name, frame_id):
    return [
        bags.camera_info(0, topic=f"{name}/camera_info", frame_id=frame_id),
        bags.image(0, 4, 4, f"{name}/image_raw", frame_id),
    ]


def camera_topics(bag, chosen=None):
    return Rig(bag, BagOptions(camera_topic=chosen)).topics("camera")


@pytest.mark.parametrize(
    ("cameras", "topic"),
    [
        ([("/a", "other"), ("/b", "camera")], "/a/found"),
        ([("/a", "x"), ("/b", "y")], "/b/yolo/found"),
        ([("/b", "other")], "/found"),
    ],
    ids=["by frame_id", "by namespace", "the only one"],
)
def test_the_detectors_camera_is_found(tmp_path, cameras, topic):
    rows = [row for name in cameras for row in camera(*name)]
    with open_bag(bags.record(tmp_path / "bag", [*rows, bags.detections(0, topic)])) as bag:
        assert camera_topics(bag) == {CAMERA_INFO: "/b/camera_info", IMAGE: "/b/image_raw"}


def test_a_debug_image_is_no_camera_and_equal_cameras_need_a_choice(tmp_path):
    rows = [bags.detections(0, "/yolo/found"), bags.image(0, 4, 4, "/yolo/debug")]
    rows += camera("/a", "camera")
    with open_bag(bags.record(tmp_path / "one", rows)) as bag:
        assert camera_topics(bag)[IMAGE] == "/a/image_raw"
    rows += [*camera("/b", "camera"), bags.image(0, 4, 4, "/b/image_rect")]
    with open_bag(bags.record(tmp_path / "two", rows)) as bag:
        with pytest.raises(InputError, match="--camera-topic"):
            camera_topics(bag)
        chosen = camera_topics(bag, "/b/image_rect")
        assert chosen == {CAMERA_INFO: "/b/camera_info", IMAGE: "/b/image_rect"}


def test_a_ros_1_bag_is_refused_by_name(tmp_path):
    with rosbag1.Writer(tmp_path / "old.bag"):
        pass
    assert "ROS 1 bag" in refusal(tmp_path / "old.bag")


def test_foxys_layout_is_refused_by_name_even_after_empty_messages(tmp_path):
    store = get_typestore(Stores.ROS2_FOXY)
    for name, fields in {
        "ObjectHypothesisWithPose": "string id;float64 score;geometry_msgs/PoseWithCovariance pose",
        "BoundingBox2D": "geometry_msgs/Pose2D center;float64 size_x;float64 size_y",
        "Detection2D": "std_msgs/Header header;ObjectHypothesisWithPose[] results;"
        "BoundingBox2D bbox;sensor_msgs/Image source_img;bool is_tracking;string tracking_id",
        "Detection2DArray": "std_msgs/Header header;Detection2D[] detections",
    }.items():
        store.register(get_types_from_msg(fields.replace(";", "\n"), f"vision_msgs/msg/{name}"))

    def make(name, *values):
        return store.types[name.replace("/", "/msg/")](*values)

    modern = bags.STORE.deserialize_cdr(bags.detections(0)[3], DETECTIONS).detections[0]
    result = make("vision_msgs/ObjectHypothesisWithPose", "car", 0.9, modern.results[0].pose)
    box = make("vision_msgs/BoundingBox2D", make("geometry_msgs/Pose2D", 50, 50, 0), 20, 20)
    source = make("sensor_msgs/Image", bags.header(0, ""), 0, 0, "", 0, 0, np.zeros(0, np.uint8))
    old = make("vision_msgs/Detection2D", modern.header, [result], box, source, False, "")
    arrays = [make("vision_msgs/Detection2DArray", modern.header, found) for found in ([], [old])]
    rows = [("/f", DETECTIONS, n, store.serialize_cdr(a, DETECTIONS)) for n, a in enumerate(arrays)]
    assert "Foxy" in refusal(bags.as_humble(bags.record(tmp_path / "foxy", rows, "sqlite3")))


@pytest.mark.parametrize(
    ("storage", "compression", "cause"),
    [
        ("mcap", "none", "cut short"),
        ("sqlite3", "none", "cannot read"),
        ("sqlite3", "file", "cannot read"),
    ],
)
def test_a_truncated_bag_is_refused(tmp_path, storage, compression, cause):
    bag = bags.record(tmp_path / "bag", bags.detected(), storage, compression)
    [file] = bag.glob("bag.*")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert cause in refusal(bag)


@pytest.mark.parametrize("text", ["", "[", "name: something else"])
def test_bad_metadata_is_refused(tmp_path, text):
    (tmp_path / "metadata.yaml").write_text(text)
    assert "cannot read" in refusal(tmp_path)


@pytest.mark.parametrize("names", [["a.mcap", "b.mcap"], ["a_0.mcap", "a_2.mcap"]])
def test_loose_files_that_are_not_one_recording_are_not_joined(tmp_path, names):
    for name in names:
        bags.record_mcap(tmp_path / name, bags.detected(range(2)))
    assert f"name one, like {names[0]}" in refusal(tmp_path)


def test_a_listed_file_that_is_gone_is_refused(tmp_path):
    bag = bags.split(tmp_path / "bag", bags.detected(), 2)
    (bag / "bag_1.mcap").unlink()
    assert "lists bag_1.mcap" in refusal(bag)


@pytest.mark.parametrize("topics", [["/a"], ["/a", "/b"]])
def test_overlapping_chunks_are_read_by_time_and_ties_in_written_order(tmp_path, topics):
    rng = np.random.default_rng(0)
    rows = [
        (
            str(rng.choice(["/a", "/b"])),
            bags.STRING,
            n // 20 + int(rng.integers(5)),
            b"%d" % n,
        )
        for n in range(400)
    ]
    with open_bag(bags.record_mcap(tmp_path / "a.mcap", rows, chunk_size=200)) as bag:
        expected = [(topic, time, data) for topic, _, time, data in rows if topic in topics]
        assert [record[:3] for record in bag.records(topics)] == sorted(
            expected, key=lambda row: row[1]
        )


def test_a_chunk_that_fails_its_checksum_is_refused(tmp_path):
    file = bags.record_mcap(tmp_path / "a.mcap", bags.detected(), compression=CompressionType.NONE)
    file.write_bytes(file.read_bytes().replace(b"Car", b"Cat"))
    assert "crc validation failed" in refusal(file)


def test_messages_in_an_unfinished_journal_are_not_silently_lost(tmp_path):
    bag = bags.record(tmp_path / "bag", bags.detected(), "sqlite3")
    with closing(sqlite3.connect(bag / "bag.db3")) as recorder:
        recorder.executescript("PRAGMA journal_mode = WAL; UPDATE messages SET timestamp = id;")
        assert "has not finished" in refusal(bag)
    with open_bag(bag) as finished:
        assert finished.count("/found") == 40


def test_paths(tmp_path):
    bag = bags.record(tmp_path / "drive.2", bags.detected(range(1)))
    assert {bag_name(path) for path in (bag, bag / "metadata.yaml", bag / "drive.2.mcap")} == {
        "drive.2"
    }
    assert "no such file" in refusal(tmp_path / "absent.mcap")
    (tmp_path / "0000.mcap").touch()
    (tmp_path / "0000.txt").touch()
    assert not is_bag(tmp_path)
