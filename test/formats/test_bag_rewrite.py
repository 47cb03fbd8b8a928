import shutil
import tracemalloc

import numpy as np
import pytest
import yaml

from ctx_verifier.notices import ClassNumbers
from support import bags  # skips this file where rosbags is missing

# isort: split
from rosbags.interfaces import QosDurability, QosReliability

from ctx_verifier import Camera, InputError, Verifier
from ctx_verifier.formats import cdr
from ctx_verifier.formats.bag_options import BagOptions
from ctx_verifier.formats.bag_rewrite import verify_bag
from ctx_verifier.formats.bag_types import DETECTIONS, RELIABLE
from ctx_verifier.formats.dialect import NetworkInput
from support.commands import snapshot
from support.needs import need
from support.streams import BUDGET, assert_answers, drive, verdicts

KITTI = Camera(1242, 375)
VERIFIED, REJECTED = "/ctx_verifier/detections", "/ctx_verifier/rejected"
[DEFAULT] = RELIABLE.offered_qos_profiles
QOS = {
    "/latched": [DEFAULT._replace(durability=QosDurability.TRANSIENT_LOCAL, depth=1), DEFAULT],
    "/found": [DEFAULT._replace(reliability=QosReliability.BEST_EFFORT)],
}


def busy():
    """Detections among other topics, with tied receive times and a topic that stayed silent."""
    rows = [("/silent", bags.STRING, 0, None)]
    for frame in range(40):
        found = bags.detections(frame)
        text = bags.serialised(bags.STRING, f"note {frame}")
        rows += [bags.camera_info(frame), ("/latched", bags.STRING, found[2], text), found]
        rows.append(("/after", bags.STRING, found[2], text))
    return rows


def verify(source, target, **options):
    return verify_bag(source, target, Verifier(max_recall_loss=BUDGET), BagOptions(**options))


def assert_verified(target, camera=KITTI):
    answers = bags.payloads(target, VERIFIED), bags.payloads(target, REJECTED)
    assert_answers(answers[0], verdicts(drive(), camera), answers[1])


def originals(target):
    return [row for row in bags.rows_of(target) if row[0] not in (VERIFIED, REJECTED)]


def metadata(bag):
    return yaml.safe_load((bag / "metadata.yaml").read_text())["rosbag2_bagfile_information"]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        ("mcap", "none"),
        ("mcap", "storage"),
        ("mcap", "file"),
        ("sqlite3", "none"),
        ("sqlite3", "message"),
        ("sqlite3", "file"),
    ],
)
def test_the_copy_has_the_answers_and_all_else_intact(tmp_path, storage, compression):
    source = bags.record(tmp_path / "in", busy(), storage, compression, QOS)
    before, target = snapshot(source), tmp_path / "out"
    target.mkdir()
    summary = verify(source, target)

    assert snapshot(source) == before
    assert originals(target) == [row for row in busy() if row[3] is not None]
    described = bags.descriptions(target)
    for added in (VERIFIED, REJECTED):
        assert described.pop(added) == (*described["/found"][:3], RELIABLE)
    assert described == bags.descriptions(source)
    for key in ("storage_identifier", "compression_mode", "custom_data", "duration"):
        assert metadata(target)[key] == metadata(source)[key]
    assert_verified(target)
    expected = verdicts(drive(), KITTI)
    assert (summary.frames, summary.passed) == (40, 0)
    assert summary.boxes == sum(len(verdict.keep) for verdict in expected)
    assert summary.kept == sum(verdict.keep.sum() for verdict in expected)


def test_a_humble_bag_gains_no_made_up_definitions_and_keeps_its_qos_as_text(tmp_path):
    source = bags.as_humble(bags.record(tmp_path / "in", busy(), "sqlite3", qos=QOS))
    verify(source, tmp_path / "out")
    assert bags.descriptions(source).items() <= bags.descriptions(tmp_path / "out").items()
    for topic in metadata(tmp_path / "out")["topics_with_message_count"]:
        assert isinstance(topic["topic_metadata"]["offered_qos_profiles"], str)
    assert_verified(tmp_path / "out")


@pytest.mark.parametrize("suffix", [".mcap", ".db3"])
@pytest.mark.parametrize("name", ["out", "out.mcap", "out.v2.db3"])
def test_bare_files_are_read_and_written(tmp_path, suffix, name):
    folder = bags.record(tmp_path / "in", busy(), {".mcap": "mcap", ".db3": "sqlite3"}[suffix])
    bare = (folder / f"in{suffix}").rename(tmp_path / f"bare{suffix}")
    verify(bare, tmp_path / name)
    assert (tmp_path / name).is_file() == ("." in name)
    assert originals(tmp_path / name) == bags.rows_of(bare)
    assert_verified(tmp_path / name)


def test_a_split_bag_is_verified_as_one_drive(tmp_path):
    rows = sorted(busy(), key=lambda row: row[2])
    whole = bags.record(tmp_path / "whole", rows)
    split = tmp_path / "split"
    split.mkdir()
    shutil.copy(whole / "metadata.yaml", split)
    for name, part in {"a": rows[:50], "b": rows[50:]}.items():
        shutil.copy(bags.record(tmp_path / name, part) / f"{name}.mcap", split)
    bags.edit_metadata(split, lambda bag: bag.update(relative_file_paths=["a.mcap", "b.mcap"]))
    verify(split / "metadata.yaml", tmp_path / "out")
    assert originals(tmp_path / "out") == bags.rows_of(whole)
    assert_verified(tmp_path / "out")


def test_no_topic_is_lost_when_qos_was_blanked_in_the_metadata(tmp_path):
    source = bags.record(tmp_path / "in", busy(), qos=QOS)
    rows = bags.rows_of(source)

    def blank(bag):
        for topic in bag["topics_with_message_count"]:
            topic["topic_metadata"]["offered_qos_profiles"] = ""

    bags.edit_metadata(source, blank)
    verify(source, tmp_path / "out")
    assert originals(tmp_path / "out") == rows


def test_the_reference_mcap_library_reads_our_copy_of_its_file(tmp_path, caplog):
    need("mcap")
    from mcap.reader import make_reader
    from mcap.writer import CompressionType, Writer

    def read(path):
        with path.open("rb") as file:
            reader = make_reader(file, validate_crcs=True)
            assert all(chunk.compression for chunk in reader.get_summary().chunk_indexes)
            return [
                (channel.topic, schema.name, schema.encoding, schema.data, m.log_time, m.data)
                for schema, channel, m in reader.iter_messages()
                if channel.topic not in (VERIFIED, REJECTED)
            ]

    with (tmp_path / "in.mcap").open("wb") as file:
        writer = Writer(file, chunk_size=5000, compression=CompressionType.LZ4)
        writer.start(profile="ros2")
        text = bags.STORE.generate_msgdef(DETECTIONS, ros_version=2)[0].encode()
        found = writer.register_schema(DETECTIONS, "ros2msg", text)
        odd = writer.register_schema("own_msgs/msg/Odd", "ros2idl", b"module own_msgs {};")
        channels = [writer.register_channel(t, "cdr", s) for t, s in [("/f", found), ("/o", odd)]]
        for _, _, time, data in bags.detected():
            writer.add_message(channels[0], time, data, time)
            writer.add_message(channels[1], time, b"\0\1\0\0anything", time)
        writer.add_attachment(0, 0, "notes.txt", "text/plain", b"notes")
        writer.finish()
    verify(tmp_path / "in.mcap", tmp_path / "out.mcap")
    assert read(tmp_path / "out.mcap") == read(tmp_path / "in.mcap")
    assert "attachments are not copied" in caplog.text
    assert_verified(tmp_path / "out.mcap", None)


def test_numeric_classes_pass_until_an_option_or_label_info_names_them(tmp_path):
    numbers = {"Car": "2", "Pedestrian": "0"}
    rows = [
        bags.detections(n, classes=[numbers[name] for name in frame.detections.classes])
        for n, frame in enumerate(drive())
    ]
    plain = bags.record(tmp_path / "plain", rows)
    summary = verify(plain, tmp_path / "unnamed")
    assert bags.payloads(tmp_path / "unnamed", VERIFIED) == bags.payloads(plain, "/found")
    assert summary.passed == summary.boxes == summary.kept
    assert ClassNumbers(listed=False) in summary.notices

    labelled = [*rows, bags.label_info({0: "person", 2: "car"}, frame=5)]
    verify(bags.record(tmp_path / "labelled", labelled), tmp_path / "by_topic")
    assert_verified(tmp_path / "by_topic", None)

    mislabelled = bags.record(tmp_path / "wrong", [*rows, bags.label_info({0: "a", 2: "b"})])
    verify(mislabelled, tmp_path / "by_option", class_names={0: "person", 2: "car"})
    assert_verified(tmp_path / "by_option", None)


def jpeg(frame):
    need("cv2")
    import cv2

    kind, pixels = "sensor_msgs/msg/CompressedImage", np.zeros((375, 1242), np.uint8)
    data = bags.serialised(
        kind, bags.header(frame), "jpeg", cv2.imencode(".jpg", pixels)[1].ravel()
    )
    return "/camera/image_raw/compressed", kind, frame * bags.PERIOD, data


@pytest.mark.parametrize(
    ("camera_rows", "options"),
    [
        (lambda: [bags.camera_info(7)], {}),
        (lambda: [bags.camera_info(0, 0, 0), bags.image(7)], {}),
        (lambda: [jpeg(7)], {}),
        (lambda: [bags.camera_info(0, 640, 480)], {"camera": KITTI}),
    ],
    ids=["late camera_info", "image", "compressed image", "option"],
)
def test_network_pixels_are_mapped_with_the_image_size(tmp_path, camera_rows, options):
    squash = np.array([640 / 1242, 640 / 375] * 2)
    rows = [bags.detections(n, boxes=f.detections.boxes * squash) for n, f in enumerate(drive())]
    source = bags.record(tmp_path / "in", rows + camera_rows())
    network = NetworkInput(Camera(640, 640), "stretch")
    verify(source, tmp_path / "out", network=network, **options)
    assert_verified(tmp_path / "out")


def test_a_damaged_message_passes_unchanged_as_in_the_node(tmp_path):
    rows = bags.detected()
    rows[9] = (*rows[9][:3], rows[9][3][:-40])
    summary = verify(bags.record(tmp_path / "in", rows), tmp_path / "out")
    answers = bags.payloads(tmp_path / "out", VERIFIED)
    assert (len(answers), answers[9]) == (40, rows[9][3])
    assert [n for notice, n in summary.notices.items() if "cut short" in str(notice)] == [1]


def test_a_second_camera_needs_its_own_namespace(tmp_path):
    source = bags.record(tmp_path / "in", bags.detected() + bags.detected(topic="/rear"))
    verify(source, tmp_path / "front", topic="found")
    with pytest.raises(InputError, match="--output-namespace"):
        verify(tmp_path / "front", tmp_path / "both", topic="/rear")
    with pytest.raises(InputError, match="ROS name"):
        verify(tmp_path / "front", tmp_path / "both", topic="/rear", output_namespace="a b")
    verify(tmp_path / "front", tmp_path / "both", topic="/rear", output_namespace="back/")
    assert bags.payloads(tmp_path / "both", "/back/detections") == bags.payloads(
        tmp_path / "front", VERIFIED
    )


def test_a_failure_half_way_leaves_nothing(tmp_path):
    topic, kind, time, data = bags.camera_info(30, 640)
    rows = [*bags.detected(), bags.camera_info(0), (topic, kind, time, data[:50])]
    source = bags.record(tmp_path / "in", rows, "sqlite3")
    with pytest.raises(InputError, match=r"/camera/camera_info: .* not a valid"):
        verify(source, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(("name", "cause"), [("in", "never overwritten"), ("a#b/out", "cannot")])
def test_unsafe_targets_are_refused(tmp_path, name, cause):
    source = bags.record(tmp_path / "in", bags.detected(), "sqlite3")
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=cause):
        verify(source, tmp_path / name)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_the_bag_is_never_held_in_memory(tmp_path, storage):
    rows = bags.detected() + [bags.image(frame, 1242, 1000) for frame in range(40)]
    source = bags.record(tmp_path / "in", rows, storage)
    held = []

    class Watching(Verifier):
        def verify(self, frame):
            held.append(tracemalloc.get_traced_memory()[0])
            return super().verify(frame)

    verifier = Watching()
    tracemalloc.start()
    verify_bag(source, tmp_path / "out", verifier)
    tracemalloc.stop()
    assert len(held) == 40 and max(held) < sum(len(row[3]) for row in rows) / 4


def test_an_unstamped_stream_ages_by_receive_time(tmp_path):
    verify(bags.record(tmp_path / "in", bags.detected(stamp=0)), tmp_path / "out")
    last = cdr.decode(bags.payloads(tmp_path / "out", VERIFIED)[-1])
    assert last.stamp_ns == 0
    np.testing.assert_allclose(last.scores, verdicts(drive())[-1].detections.scores, atol=0.02)
