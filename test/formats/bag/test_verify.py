import shutil
import sqlite3
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
import yaml

from ctx_verifier.notices import ClassNumbers
from support import bags  # skips this file where rosbags is missing

# isort: split
from mcap import records as mcap
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType
from rosbags.interfaces import QosDurability, QosHistory, QosReliability
from rosbags.rosbag2.metadata import parse_qos

from ctx_verifier import Camera, InputError, Verifier
from ctx_verifier.formats.bag import BagOptions
from ctx_verifier.formats.bag.message_types import RELIABLE
from ctx_verifier.formats.bag.verify import verify_bag
from ctx_verifier.messages import cdr
from ctx_verifier.messages.dialect import NetworkInput
from support.commands import snapshot
from support.needs import need
from support.streams import BUDGET, assert_answers, drive, verdicts

KITTI = Camera(1242, 375)
VERIFIED, REJECTED = "/ctx_verifier/detections", "/ctx_verifier/rejected"
[DEFAULT] = parse_qos(RELIABLE)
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
        assert described.pop(added) == (*described["/found"][:3], ("cdr", [DEFAULT]))
    assert DEFAULT[:4] == (
        QosHistory.KEEP_LAST,
        10,
        QosReliability.RELIABLE,
        QosDurability.VOLATILE,
    )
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


def mcap_rows(path):
    """Every field of every message, and of its channel and schema."""
    schemas = {s.id: (s.name, s.encoding, s.data) for s in bags.mcap_records(path, mcap.Schema)}
    channels = {
        c.id: (c.topic, c.message_encoding, c.metadata, schemas.get(c.schema_id))
        for c in bags.mcap_records(path, mcap.Channel)
    }
    return [
        (*channels[m.channel_id], m.log_time, m.publish_time, m.sequence, m.data)
        for m in bags.mcap_records(path, mcap.Message)
    ]


def assert_whole_copy(source, target):
    rows = mcap_rows(target)
    assert [row for row in rows if row[0] not in (VERIFIED, REJECTED)] == mcap_rows(source)
    kept, pruned = ([row[-1] for row in rows if row[0] == name] for name in (VERIFIED, REJECTED))
    assert_answers(kept, verdicts(drive(), None), pruned)
    with target.open("rb") as file:
        indexed = make_reader(file, validate_crcs=True)
        assert len(list(indexed.iter_messages())) == len(rows)
        assert list(indexed.iter_attachments()) == bags.mcap_records(source, mcap.Attachment)
        *copied, own = indexed.iter_metadata()
    assert copied == bags.mcap_records(source, mcap.Metadata)
    assert yaml.safe_load(own.metadata["serialized_metadata"])["message_count"] == len(rows)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": CompressionType.LZ4},
        {"index_types": IndexType.ALL & ~IndexType.MESSAGE},
        {"index_types": IndexType.ALL & ~IndexType.CHUNK},
        {"index_types": IndexType.ALL & ~IndexType.ATTACHMENT},
        {"index_types": IndexType.ALL & ~IndexType.METADATA},
        {"use_chunking": False},
        {"use_statistics": False},
        {"repeat_channels": False},
        {"repeat_schemas": False},
        {"index_types": IndexType.NONE}
        | dict.fromkeys(["use_statistics", "repeat_channels", "repeat_schemas"], False)
        | {"use_summary_offsets": False},
    ],
)
def test_an_mcap_file_is_copied_whole_whatever_its_index_lacks(tmp_path, options):
    source = bags.record_mcap(tmp_path / "in.mcap", bags.detected(), **options)
    assert verify(source, tmp_path / "out.mcap").frames == 40
    assert_whole_copy(source, tmp_path / "out.mcap")
    chunks = bags.mcap_records(tmp_path / "out.mcap", mcap.ChunkIndex)
    assert {chunk.compression for chunk in chunks} == {"" if "use_chunking" in options else "zstd"}


@pytest.mark.parametrize("encoding", ["unknown", "", "ros2idl", "protobuf"])
def test_other_topics_are_copied_whatever_their_definition(tmp_path, encoding):
    odd = [("/odd", "own/action/Go_Feedback", 0, b"\0\1\0\0odd"), ("/schemaless", "", 0, b"{}")]
    source = bags.record_mcap(tmp_path / "in.mcap", odd + bags.detected(), encoding)
    verify(source, tmp_path / "out")
    assert_whole_copy(source, tmp_path / "out/out.mcap")


def test_an_unknown_definition_in_sqlite_is_copied(tmp_path):
    source = bags.record(tmp_path / "in", busy(), "sqlite3")
    where = f"WHERE topic_type = '{bags.STRING}'"
    with closing(sqlite3.connect(source / "in.db3")) as database:
        database.executescript(f"UPDATE message_definitions SET encoding = 'unknown' {where}")
    assert verify(source, tmp_path / "out").frames == 40
    with closing(sqlite3.connect(tmp_path / "out/out.db3")) as copy:
        assert [*copy.execute(f"SELECT encoding FROM message_definitions {where}")] == [
            ("unknown",)
        ]
        assert [*copy.execute("SELECT count(*) FROM messages")] == [(6 * 40,)]


def test_what_sqlite_cannot_hold_is_named(tmp_path, caplog):
    verify(bags.record(tmp_path / "plain", bags.detected()), tmp_path / "quiet.db3")
    assert caplog.text == ""
    verify(bags.record_mcap(tmp_path / "in.mcap", bags.detected()), tmp_path / "out.db3")
    assert all(lost in caplog.text for lost in ("attachments", "metadata", "publish times"))


def test_a_file_that_gives_fewer_messages_than_it_lists_is_not_copied(tmp_path):
    source = tmp_path / "in.mcap"
    # Turn the record of the last message into one of a kind that readers skip.
    options = {"compression": CompressionType.NONE, "enable_crcs": False}
    content = bytearray(bags.record_mcap(source, bags.detected(), **options).read_bytes())
    content[content.rindex(bags.detections(39)[3]) - 31] = 0x80
    source.write_bytes(content)
    with pytest.raises(InputError, match="lists 40 messages, but 39 were found"):
        verify(source, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_the_files_tell_their_storage(tmp_path, storage):
    source = bags.record(tmp_path / "in", busy(), storage)
    rows = bags.rows_of(source)
    bags.edit_metadata(source, lambda bag: bag.update(storage_identifier=""))
    verify(source, tmp_path / "out")
    assert originals(tmp_path / "out") == rows
    assert metadata(tmp_path / "out")["storage_identifier"] == storage


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("compression", ["none", "file", "message"])
def test_a_bag_is_read_without_its_metadata(tmp_path, storage, compression):
    source = bags.record(tmp_path / "in", busy(), storage, compression)
    rows = bags.rows_of(source)
    (source / "metadata.yaml").unlink()
    for name, path in {"folder": source, "file": next(source.iterdir())}.items():
        verify(path, tmp_path / name)
        assert originals(tmp_path / name) == rows
        assert metadata(tmp_path / name)["custom_data"] == {"vehicle": "test"}
        assert_verified(tmp_path / name)


@pytest.mark.parametrize("omitted", [0, 2, 10, "all"])
def test_a_split_that_the_metadata_omits_is_read_in_its_place(tmp_path, caplog, omitted):
    source = bags.split(tmp_path / "in", busy(), 11)
    rows = bags.rows_of(source)
    if omitted == "all":
        (source / "metadata.yaml").unlink()
    else:
        bags.edit_metadata(source, lambda bag: bag["relative_file_paths"].pop(omitted))
    verify(source, tmp_path / "out")
    assert originals(tmp_path / "out") == rows
    assert ("one recording" if omitted == "all" else f"omits in_{omitted}.mcap") in caplog.text


def test_an_unpacked_twin_or_a_stray_file_doubles_no_message(tmp_path, caplog):
    source = bags.split(tmp_path / "in", busy(), 2, compression="file")
    shutil.copy(bags.split(tmp_path / "plain/in", busy(), 2) / "in_1.mcap", source)
    bags.record_mcap(source / "verified.mcap", bags.detected())
    verify(source, tmp_path / "out")
    assert originals(tmp_path / "out") == bags.rows_of(source)
    [warning] = caplog.messages
    assert "verified.mcap" in warning and "not read" in warning


def test_messages_that_only_the_metadata_knows_are_pointed_out(tmp_path, caplog):
    source = bags.split(tmp_path / "in", bags.detected(), 2)
    (source / "in_1.mcap").unlink()
    bags.edit_metadata(source, lambda bag: bag["relative_file_paths"].pop())
    verify(source, tmp_path / "out")
    assert "counts 40 messages, but the files hold only 20" in caplog.text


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


def cut(row, length=-40):
    return (*row[:3], row[3][:length])


@pytest.mark.parametrize("damaged", [0, 9])
def test_a_damaged_message_passes_unchanged_as_in_the_node(tmp_path, damaged):
    rows = bags.detected()
    rows[damaged] = cut(rows[damaged])
    cameras = [bags.camera_info(0), bags.camera_info(0, topic="/rear/camera_info", frame_id="rear")]
    summary = verify(bags.record(tmp_path / "in", rows + cameras), tmp_path / "out")
    answers = bags.payloads(tmp_path / "out", VERIFIED)
    assert (len(answers), answers[damaged]) == (40, rows[damaged][3])
    assert [n for notice, n in summary.notices.items() if "cut short" in str(notice)] == [1]


@pytest.mark.parametrize("length", [0, 3, 18, 50])
@pytest.mark.parametrize("whole", [bags.camera_info, bags.image])
def test_damaged_camera_messages_are_copied_and_not_used(tmp_path, caplog, whole, length):
    rows = [cut(whole(0), length), whole(5), cut(whole(30), length), *bags.detected()]
    rows.append(cut(bags.label_info({0: "a long name for a class"}), length))
    source = bags.record(tmp_path / "in", rows)
    verify(source, tmp_path / "out")
    assert originals(tmp_path / "out") == bags.rows_of(source)
    assert_verified(tmp_path / "out")
    assert caplog.text.count("not a valid") == (2 if whole is bags.camera_info else 1)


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


def test_a_sqlite_path_may_hold_what_a_uri_may_not(tmp_path):
    source = bags.record(tmp_path / "in", bags.detected(), "sqlite3").rename(tmp_path / "a?b%20")
    verify(source, tmp_path / "c#d/out")
    assert_verified((tmp_path / "c#d/out").rename(tmp_path / "out"), None)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("in", "never overwritten"), ("out.txt", "is a bag"), ("a/out.JSON", "is a bag")],
)
def test_unsafe_targets_are_refused(tmp_path, name, cause):
    source = bags.record(tmp_path / "in", bags.detected(), "sqlite3")
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=cause):
        verify(source, tmp_path / name)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "mcap with no index"])
def test_the_bag_is_never_held_in_memory(tmp_path, storage):
    rows = bags.detected() + [bags.image(frame, 1242, 1000) for frame in range(40)]
    if storage == "mcap with no index":
        rows.sort(key=lambda row: row[2])
        source = bags.record_mcap(tmp_path / "in.mcap", rows, use_chunking=False)
    else:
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
