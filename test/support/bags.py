"""Small bags as recorders write them, made and read with rosbags and mcap alone."""

import sqlite3
from contextlib import closing

import numpy as np
import yaml

from support.needs import need

need("rosbags", "mcap")

from mcap.stream_reader import StreamReader
from mcap.writer import Writer as McapWriter
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, StoragePlugin, Writer

from ctx_verifier.formats.bag.message_types import IMAGE, typestore
from ctx_verifier.messages.stream import CAMERA_INFO, LABEL_INFO
from support.streams import drive, wire

STORE = typestore()
DETECTIONS = "vision_msgs/msg/Detection2DArray"
STRING = "std_msgs/msg/String"
PERIOD = 10**8


def make(kind, *values):
    return STORE.types[kind](*values)


def serialised(kind, *values):
    return bytes(STORE.serialize_cdr(make(kind, *values), kind))


def header(frame, frame_id="camera"):
    stamp = make("builtin_interfaces/msg/Time", *divmod(frame * PERIOD, 10**9))
    return make("std_msgs/msg/Header", stamp, frame_id)


def camera_info(frame, width=1242, height=375, topic="/camera/camera_info", frame_id="camera"):
    """A row of a bag: topic, type, receive time and bytes."""
    matrices = np.zeros(0), np.zeros(9), np.zeros(9), np.zeros(12)
    roi = make("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
    data = serialised(CAMERA_INFO, header(frame, frame_id), height, width, "", *matrices, 0, 0, roi)
    return topic, CAMERA_INFO, frame * PERIOD, data


def image(frame, width=1242, height=375, topic="/camera/image_raw", frame_id="camera"):
    pixels = np.zeros(width * height, np.uint8)
    data = serialised(IMAGE, header(frame, frame_id), height, width, "mono8", 0, width, pixels)
    return topic, IMAGE, frame * PERIOD, data


def label_info(names, frame=0, topic="/labels"):
    classes = [make("vision_msgs/msg/VisionClass", *entry) for entry in names.items()]
    return topic, LABEL_INFO, frame * PERIOD, serialised(LABEL_INFO, header(frame), classes, 0.0)


def detections(frame, topic="/found", **changes):
    """The generated drive's frame, received 30 ms after its image."""
    return topic, DETECTIONS, frame * PERIOD + 30_000_000, wire(drive()[frame], **changes)


def detected(frames=range(40), **changes):
    return [detections(frame, **changes) for frame in frames]


def record(path, rows, storage="mcap", compression="none", qos=None):
    """Write rows in the order of their times. `qos` has the profiles of some topics."""
    writer = Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()])
    writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    writer.set_custom_data("vehicle", "test")
    with writer:
        connections = {}
        for topic, kind, time, data in sorted(rows, key=lambda row: row[2]):
            if topic not in connections:
                profiles = (qos or {}).get(topic, ())
                connections[topic] = writer.add_connection(
                    topic, kind, typestore=STORE, offered_qos_profiles=profiles
                )
            if data is not None:
                writer.write(connections[topic], time, data)
    return path


def record_mcap(path, rows, definition_encoding="ros2msg", **options):
    """Write rows as they come, with all that only mcap holds. `options` are its writer's."""
    with path.open("wb") as file:
        writer = McapWriter(file, **{"chunk_size": 5000} | options)
        writer.start("ros2")
        channels = {}
        for number, (topic, kind, time, data) in enumerate(rows):
            if topic not in channels:
                known = kind in STORE.types
                text = STORE.generate_msgdef(kind, ros_version=2)[0] if known else ""
                encoding = "ros2msg" if known else definition_encoding
                schema = writer.register_schema(kind, encoding, text.encode()) if kind else 0
                wire_format = "cdr" if kind else "json"
                channels[topic] = writer.register_channel(topic, wire_format, schema, {"by": "me"})
            writer.add_message(
                channels[topic], time, data, publish_time=number, sequence=number + 7
            )
        writer.add_attachment(1, 2, "notes.txt", "text/plain", b"notes")
        writer.add_metadata("vehicle", {"name": "test"})
        writer.finish()
    return path


def mcap_records(path, kind):
    """The records of one class in an mcap file, as written."""
    with path.open("rb") as file:
        return [r for r in StreamReader(file, validate_crcs=True).records if isinstance(r, kind)]


def split(folder, rows, parts, storage="mcap", compression="none"):
    """A bag of several numbered files, with equal shares of the rows."""
    rows = sorted(rows, key=lambda row: row[2])
    record(folder, rows, storage, compression)
    next(folder.glob(f"{folder.name}.*")).unlink()
    names, size = [], -(-len(rows) // parts)
    for n in range(parts):
        part = folder.parent / "parts" / f"{folder.name}_{n}"
        record(part, rows[n * size : (n + 1) * size], storage, compression)
        [file] = part.glob(f"{part.name}.*")
        names.append(file.rename(folder / file.name).name)
    edit_metadata(folder, lambda bag: bag.update(relative_file_paths=names))
    return folder


def edit_metadata(bag, change):
    content = yaml.safe_load((bag / "metadata.yaml").read_text())
    change(content["rosbag2_bagfile_information"])
    (bag / "metadata.yaml").write_text(yaml.safe_dump(content))


def as_humble(bag):
    """Turn a sqlite3 bag into what Humble records: no definitions and no type hashes."""
    with closing(sqlite3.connect(next(bag.glob("*.db3")))) as database:
        database.executescript(
            "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;"
            "UPDATE topics SET type_description_hash = '';"
        )

    def strip(metadata):
        metadata["version"] = 5
        for topic in metadata["topics_with_message_count"]:
            del topic["topic_metadata"]["type_description_hash"]

    edit_metadata(bag, strip)
    return bag


def rows_of(path):
    with Reader(path) as reader:
        return [(c.topic, c.msgtype, time, data) for c, time, data in reader.messages()]


def payloads(path, topic):
    return [data for name, _, _, data in rows_of(path) if name == topic]


def descriptions(path):
    """Each topic's type, definition, hash and QoS."""
    with Reader(path) as reader:
        return {c.topic: (c.msgtype, c.msgdef, c.digest, c.ext) for c in reader.connections}
