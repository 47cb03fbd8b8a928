"""One storage file of a bag, mcap or sqlite3: its topics and its raw messages."""

from __future__ import annotations

import sqlite3
from bisect import bisect
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from mcap import records as mcap
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

# rosbag2's names: in an mcap channel's metadata, for its own metadata record, and in that record.
QOS, TYPE_HASH = "offered_qos_profiles", "topic_type_hash"
OWN_RECORD, DESCRIPTION = "rosbag2", "serialized_metadata"


@dataclass(frozen=True)
class Topic:
    """All that a bag says of a topic. Humble records no definition and no hash.

    metadata: that of its mcap channel, which holds the QoS profiles as YAML.
    """

    type: str
    definition_encoding: str = ""
    definition: bytes = b""
    type_hash: str = ""
    metadata: dict[str, str] = field(default_factory=dict)
    serialization: str = "cdr"


class Record(NamedTuple):
    """A stored message. Times are in nanoseconds; only mcap has the last two fields."""

    topic: str
    time: int
    data: bytes
    publish_time: int | None = None
    sequence: int = 0


class McapFile:
    """An mcap file, read by time through its index or, lacking a whole one, in written order."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path = path
        self._file = stream = stack.enter_context(path.open("rb"))
        stream.seek(max(path.stat().st_size - len(MCAP0_MAGIC), 0))
        if stream.read() != MCAP0_MAGIC:
            raise ValueError("it is cut short; `mcap recover` saves what is there")
        stream.seek(0)
        self._reader = SeekingReader(stream, validate_crcs=True)
        self._channels: dict[int, mcap.Channel] = {}
        self._schemas: dict[int, mcap.Schema] = {}
        self._counts: Counter[int] = Counter()
        self._metadata: list[mcap.Metadata] = []
        self._chunks: list[mcap.ChunkIndex] = []
        self._has_attachments = self.compressed_chunks = False
        if not self._read_index():
            self._scan()
        own = [record.metadata for record in self._metadata if record.name == OWN_RECORD]
        self.description = own[-1].get(DESCRIPTION, "") if own else ""

    def topics(self) -> Iterator[tuple[str, Topic, int]]:
        for channel in self._channels.values():
            type_hash = channel.metadata.get(TYPE_HASH, "")
            topic = Topic("", "", b"", type_hash, channel.metadata, channel.message_encoding)
            if schema := self._schemas.get(channel.schema_id):
                topic = replace(
                    topic,
                    type=schema.name,
                    definition_encoding=schema.encoding,
                    definition=schema.data,
                )
            yield channel.topic, topic, self._counts[channel.id]

    def records(self, topics: Collection[str], since: int | None = None) -> Iterator[Record]:
        start = since or 0  # mcap's times are unsigned
        names = {c.id: c.topic for c in self._channels.values() if c.topic in topics}
        # The library's `iter_messages` is slow to sort, and holds an unindexed file in memory.
        if self._chunks:
            messages = self._by_time(set(names), start)
        else:
            messages = (record for record in self._stream() if isinstance(record, mcap.Message))
        for each in messages:
            if (topic := names.get(each.channel_id)) is not None and each.log_time >= start:
                yield Record(topic, each.log_time, each.data, each.publish_time, each.sequence)

    def extras(self) -> Iterator[mcap.Attachment | mcap.Metadata]:
        yield from self._metadata
        if self._chunks:
            yield from self._reader.iter_attachments()
        elif self._has_attachments:
            yield from (record for record in self._stream() if isinstance(record, mcap.Attachment))

    def _read_index(self) -> bool:
        """False if the index leaves anything out: each of its parts is optional."""
        index = self._reader.get_summary()
        if not index or not (totals := index.statistics):
            return False
        counts = totals.channel_message_counts
        if not (
            len(index.chunk_indexes) == totals.chunk_count > 0
            and len(index.attachment_indexes) == totals.attachment_count
            and len(index.metadata_indexes) == totals.metadata_count
            and sum(counts.get(channel, 0) for channel in index.channels) == totals.message_count
            and {channel.schema_id for channel in index.channels.values()} <= {0, *index.schemas}
        ):
            return False
        self._channels, self._schemas, self._counts = index.channels, index.schemas, Counter(counts)
        self._chunks = sorted(index.chunk_indexes, key=_chunk_order)
        self._metadata = list(self._reader.iter_metadata())
        self.compressed_chunks = any(chunk.compression for chunk in index.chunk_indexes)
        return True

    def _scan(self) -> None:
        for record in self._stream():
            match record:
                case mcap.Message():
                    self._counts[record.channel_id] += 1
                case mcap.Channel():
                    self._channels[record.id] = record
                case mcap.Schema():
                    self._schemas[record.id] = record
                case mcap.Metadata():
                    self._metadata.append(record)
                case mcap.Attachment():
                    self._has_attachments = True
                case mcap.Chunk() if record.compression:
                    self.compressed_chunks = True
        if self._counts.keys() - self._channels:
            raise ValueError("it has messages of no topic")

    def _by_time(self, channels: set[int], start: int) -> Iterator[mcap.Message]:
        """The messages of the chunks that may hold these channels. Chunks may overlap in time."""
        chunks = [c for c in self._chunks if channels & set(c.message_index_offsets or channels)]
        chunks = [chunk for chunk in chunks if chunk.message_end_time >= start]
        waiting: list[tuple[tuple[int, int], mcap.Message]] = []
        for chunk, following in zip_longest(chunks, chunks[1:]):
            self._file.seek(chunk.chunk_start_offset)
            waiting += (
                ((record.log_time, chunk.chunk_start_offset), record)
                for record in self._next_chunk()
                if isinstance(record, mcap.Message)
            )
            waiting.sort(key=itemgetter(0))
            due = len(waiting)
            if following:
                due = bisect(waiting, _chunk_order(following), key=itemgetter(0))
            yield from (message for _, message in waiting[:due])
            del waiting[:due]

    def _next_chunk(self) -> list[mcap.McapRecord]:
        chunk = next(StreamReader(self._file, skip_magic=True, emit_chunks=True).records)
        if not isinstance(chunk, mcap.Chunk):
            raise ValueError("its index is damaged; `mcap recover` rebuilds it")
        return breakup_chunk(chunk, validate_crc=True)

    def _stream(self) -> Iterator[mcap.McapRecord]:
        with self._path.open("rb") as stream:
            for record in StreamReader(stream, emit_chunks=True, validate_crcs=True).records:
                yield record
                if isinstance(record, mcap.Chunk):
                    yield from breakup_chunk(record, validate_crc=True)


def _chunk_order(chunk: mcap.ChunkIndex) -> tuple[int, int]:
    """By time, and in written order where times are equal."""
    return chunk.message_start_time, chunk.chunk_start_offset


class SqliteFile:
    """A sqlite3 file of any rosbag2 release: later ones add tables and columns."""

    compressed_chunks = False

    def __init__(self, path: Path, stack: ExitStack) -> None:
        # Opened as immutable, SQLite writes nothing beside the file, but ignores its journal.
        journal = Path(f"{path.resolve()}-wal")
        if journal.exists() and journal.stat().st_size:
            raise ValueError(
                "its recording has not finished; once the recorder has stopped, run "
                "`PRAGMA wal_checkpoint` on it in sqlite3"
            )
        uri = f"{path.resolve().as_uri()}?immutable=1"
        # Threads take turns with it: one reads images ahead, and another may close it.
        database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        self._database = stack.enter_context(closing(database))
        self._database.row_factory = sqlite3.Row
        self._names = {row["id"]: row["name"] for row in self._table("topics")}
        described = self._table("metadata")
        self.description = described[-1]["metadata"] if described else ""

    def topics(self) -> Iterator[tuple[str, Topic, int]]:
        counts = dict(self._database.execute("SELECT topic_id, count(*) FROM messages GROUP BY 1"))
        if counts.keys() - self._names:
            raise ValueError("it has messages of no topic")
        definitions = {row["topic_type"]: row for row in self._table("message_definitions")}
        for row in self._table("topics"):
            defined = definitions.get(row["type"], {})
            type_hash = row.get("type_description_hash", "")
            topic = Topic(
                row["type"],
                defined.get("encoding", ""),
                defined.get("encoded_message_definition", "").encode(),
                type_hash,
                {QOS: row.get(QOS, ""), TYPE_HASH: type_hash},
                row["serialization_format"],
            )
            yield row["name"], topic, counts.get(row["id"], 0)

    def records(self, topics: Collection[str], since: int | None = None) -> Iterator[Record]:
        ids = ",".join(str(number) for number, name in self._names.items() if name in topics)
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({ids})"
        if since is not None:
            query += f" AND timestamp >= {since:d}"
        for number, time, data in self._database.execute(f"{query} ORDER BY timestamp, id"):
            yield Record(self._names[number], time, data)

    def extras(self) -> Iterator[mcap.Attachment | mcap.Metadata]:
        yield from ()

    def _table(self, name: str) -> list[dict[str, Any]]:
        if not self._database.execute(f"PRAGMA table_info({name})").fetchall():
            return []
        return [dict(row) for row in self._database.execute(f"SELECT * FROM {name}")]
