"""Writing a rosbag2, whole or not at all."""

from __future__ import annotations

import logging
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
import zstandard
from mcap.records import Attachment, Metadata
from mcap.writer import CompressionType, Writer
from rosbags.rosbag2.metadata import dump_qos_v8, parse_qos
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Writer

from ctx_verifier.atomic import atomic_output
from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import STORAGE_BY_SUFFIX
from ctx_verifier.formats.bag.files import DESCRIPTION, OWN_RECORD, QOS, Record, Topic
from ctx_verifier.formats.bag.storage import Layout

# Version 9 turns the QoS profiles from text into a list, which Humble cannot parse.
_VERSION = 8
# A folder of such a name would pass for a file of another format.
_OTHER_FORMATS = (".txt", ".csv", ".json", ".yaml", ".npz", ".html", ".bag", ".db", ".zstd", ".zip")

_log = logging.getLogger(__name__)


class _McapWriter:
    def __init__(self, path: Path, compressed: bool, stack: ExitStack) -> None:
        compression = CompressionType.ZSTD if compressed else CompressionType.NONE
        stream = stack.enter_context(path.open("wb"))
        # As in rosbag2, plain chunks go without checksums, which cost as much as writing them.
        self._writer = Writer(stream, compression=compression, enable_crcs=compressed)
        self._writer.start("ros2")
        self._schemas = {("", "", b""): 0}  # mcap's id for no schema
        self._channels: dict[str, int] = {}
        self._own_record: dict[str, str] = {}

    def add_topic(self, name: str, topic: Topic) -> None:
        schema = topic.type, topic.definition_encoding, topic.definition
        if schema not in self._schemas:
            self._schemas[schema] = self._writer.register_schema(*schema)
        self._channels[name] = self._writer.register_channel(
            name, topic.serialization, self._schemas[schema], topic.metadata
        )

    def add_extra(self, extra: Attachment | Metadata) -> None:
        if isinstance(extra, Attachment):
            self._writer.add_attachment(**vars(extra))
        elif extra.name == OWN_RECORD:  # written last, with the new bag's description
            self._own_record |= extra.metadata
        else:
            self._writer.add_metadata(extra.name, extra.metadata)

    def write(self, record: Record) -> None:
        published = record.time if record.publish_time is None else record.publish_time
        channel = self._channels[record.topic]
        self._writer.add_message(channel, record.time, record.data, published, record.sequence)

    def finish(self, description: str) -> None:
        self._writer.add_metadata(OWN_RECORD, self._own_record | {DESCRIPTION: description})
        self._writer.finish()  # type: ignore[no-untyped-call]


class _SqliteWriter:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._database = stack.enter_context(closing(sqlite3.connect(path)))
        # SQLite makes a system call for each page, and an image fills hundreds of default ones.
        self._database.executescript(f"PRAGMA page_size = 32768; {Sqlite3Writer.SQLITE_SCHEMA}")
        self._ids: dict[str, int] = {}
        self._defined: set[str] = set()
        self._left_out: set[str] = set()

    def add_topic(self, name: str, topic: Topic) -> None:
        self._ids[name] = len(self._ids) + 1
        qos = topic.metadata.get(QOS, "")
        self._insert("topics", name, topic.type, topic.serialization, qos, topic.type_hash)
        if topic.definition_encoding and topic.type not in self._defined:
            self._defined.add(topic.type)
            definition = topic.definition_encoding, topic.definition.decode(errors="replace")
            self._insert("message_definitions", topic.type, *definition, topic.type_hash)

    def add_extra(self, extra: Attachment | Metadata) -> None:
        if isinstance(extra, Attachment):
            self._left_out.add("attachments")
        elif extra.name != OWN_RECORD:
            self._left_out.add("metadata records")

    def write(self, record: Record) -> None:
        if record.sequence or record.publish_time not in (None, record.time):
            self._left_out.add("publish times and sequence numbers")
        self._insert("messages", self._ids[record.topic], record.time, record.data)

    def finish(self, description: str) -> None:
        self._insert("metadata", _VERSION, description)
        self._database.commit()
        for kind in sorted(self._left_out):
            _log.warning("a .db3 file has no place for the input's %s; mcap keeps them", kind)

    def _insert(self, table: str, *values: Any) -> None:
        """Add a row, whose id counts up from 1."""
        self._database.execute(f"INSERT INTO {table} VALUES (NULL{', ?' * len(values)})", values)


class BagWriter:
    """Writes a bag's one file, and describes what it wrote."""

    def __init__(self, path: Path, layout: Layout, stack: ExitStack) -> None:
        self._layout = layout
        self._file = (
            _McapWriter(path, layout.compression == "chunk", stack)
            if layout.storage == "mcap"
            else _SqliteWriter(path, stack)
        )
        self.topics: dict[str, Topic] = {}
        self._counts: Counter[str] = Counter()
        self._start, self._end = 2**63 - 1, 0

    def add_topic(self, name: str, topic: Topic) -> None:
        """Declare a topic, before its first message."""
        qos = topic.metadata.get(QOS, "")
        if re.search(r"history: [a-z]", qos):  # version 9 has words where version 8 has numbers
            topic = replace(topic, metadata=topic.metadata | {QOS: dump_qos_v8(parse_qos(qos))})
        self.topics[name] = topic
        self._file.add_topic(name, topic)

    def add_extra(self, extra: Attachment | Metadata) -> None:
        """Add an mcap attachment or metadata record."""
        self._file.add_extra(extra)

    def write(self, record: Record) -> None:
        """Add a message."""
        if self._layout.compression == "message":
            record = record._replace(data=zstandard.compress(record.data))
        self._file.write(record)
        self._counts[record.topic] += 1
        self._start, self._end = min(self._start, record.time), max(self._end, record.time)

    def finish(self, name: str) -> dict[str, Any]:
        """End the file, which is to get this name. Returns what metadata.yaml says of it."""
        layout = self._layout
        mode = "" if layout.compression == "chunk" else layout.compression

        def extent() -> dict[str, Any]:
            return {
                "starting_time": {"nanoseconds_since_epoch": self._start},
                "duration": {"nanoseconds": max(self._end - self._start, 0)},
                "message_count": self._counts.total(),
            }

        description = extent() | {
            "version": _VERSION,
            "storage_identifier": layout.storage,
            "relative_file_paths": [name],
            "files": [extent() | {"path": name}],
            "compression_format": "zstd" if mode else "",
            "compression_mode": mode,
            "custom_data": layout.custom_data,
            "ros_distro": layout.ros_distro,
            "topics_with_message_count": [
                {
                    "message_count": self._counts[topic_name],
                    "topic_metadata": {
                        "name": topic_name,
                        "type": topic.type,
                        "serialization_format": topic.serialization,
                        QOS: topic.metadata.get(QOS, ""),
                        "type_description_hash": topic.type_hash,
                    },
                }
                for topic_name, topic in self.topics.items()
            ],
        }
        self._file.finish(yaml.safe_dump(description))
        return description


@contextmanager
def create_bag(target: Path, layout: Layout) -> Iterator[BagWriter]:
    """Write a new folder, or a bare file if the target's suffix names a storage."""
    bare = target.suffix in STORAGE_BY_SUFFIX
    if not bare and target.suffix.lower() in (*_OTHER_FORMATS, *STORAGE_BY_SUFFIX):
        raise InputError(f"{target}: the output is a bag; name a folder, or a .mcap or .db3 file")
    if target.exists() and (bare or not target.name or target.is_file() or any(target.iterdir())):
        raise InputError(f"{target}: exists already, and a bag is never overwritten")
    if bare:
        storage = STORAGE_BY_SUFFIX[target.suffix]
        # Only metadata.yaml could tell rosbag2 of the other kinds of compression.
        compression = "chunk" if layout.compression and storage == "mcap" else ""
        layout = layout._replace(storage=storage, compression=compression)
    # Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise each of
    # the copies made of an image starts with a page fault for every 4 kB.
    bytes(30 * 2**20)
    with atomic_output(target) as draft:
        [suffix] = (suffix for suffix, kind in STORAGE_BY_SUFFIX.items() if kind == layout.storage)
        file = draft if bare else draft / f"{draft.name}{suffix}"
        file.parent.mkdir(exist_ok=True)
        stored = Path(f"{file}.zstd") if layout.compression == "file" else file
        try:
            with ExitStack() as stack:
                writer = BagWriter(file, layout, stack)
                yield writer
                description = writer.finish(stored.name)
        except sqlite3.OperationalError as error:  # its word for a full disk
            raise InputError(f"{target}: {error}") from error
        if stored != file:
            with file.open("rb") as plain, stored.open("wb") as packed:
                zstandard.ZstdCompressor().copy_stream(plain, packed)
            file.unlink()
        if not bare:
            text = yaml.safe_dump({"rosbag2_bagfile_information": description})
            (draft / "metadata.yaml").write_text(text)
