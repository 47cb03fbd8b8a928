"""The raw messages of a rosbag2, however it is stored: mcap or sqlite3, split, compressed, bare."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rosbags.interfaces import Connection
from rosbags.rosbag2 import CompressionMode, Reader
from rosbags.rosbag2.reader import DirectoryReader
from rosbags.rosbag2.storage_mcap import McapReader

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag_paths import STORAGE_BY_SUFFIX

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_log = logging.getLogger(__name__)


class Layout(NamedTuple):
    """How a bag is stored, which its copy follows."""

    storage: str = "mcap"
    compression: CompressionMode = CompressionMode.NONE
    custom_data: dict[str, str] | None = None


class Storage:
    """An open bag. `connections` has one entry for each topic, counted over all its files."""

    def __init__(self, path: Path, reader: Reader) -> None:
        self.path = path
        self._reader = reader
        inner = reader.storage
        self._bare = not isinstance(inner, DirectoryReader)
        files = inner.storages if isinstance(inner, DirectoryReader) else [inner]
        self._mcaps = [file for file in files if isinstance(file, McapReader)]
        # The files are the truth: rosbags silently skips a topic whose QoS was edited in the YAML.
        self._stored = [connection for file in files for connection in file.connections]
        hashes = {listed.msgtype: listed.digest for listed in reader.connections}
        self.connections: dict[str, Connection] = {}
        for stored in self._stored:
            first = self.connections.setdefault(stored.topic, stored._replace(msgcount=0))
            if first.msgtype != stored.msgtype:
                raise InputError(
                    f"{path}: {stored.topic} has two types, {first.msgtype} and {stored.msgtype}"
                )
            self.connections[stored.topic] = first._replace(
                msgcount=first.msgcount + stored.msgcount,
                digest=first.digest or hashes.get(first.msgtype, ""),
            )

    @property
    def layout(self) -> Layout:
        """The bag's storage plugin, compression and custom data."""
        compression = CompressionMode[(self._reader.compression_mode or "none").upper()]
        if any(chunk.compression for file in self._mcaps for chunk in file.chunks):
            compression = CompressionMode.STORAGE
        storage = "mcap" if self._mcaps else "sqlite3"
        return Layout(storage, compression, self._reader.storage.metadata.custom)

    def warn_of_attachments(self) -> None:
        """Say what a copy will lack, as rosbags neither reads nor writes attachments."""
        if any(file.statistics and file.statistics.attachement_count for file in self._mcaps):
            _log.warning("%s: its mcap attachments are not copied", self.path)

    def count(self, topic: str) -> int:
        """The number of messages on a topic."""
        return self.connections[topic].msgcount

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """The topic, receive time in nanoseconds and bytes of each message, in playing order."""
        wanted = [stored for stored in self._stored if stored.topic in topics]
        if not wanted:  # to rosbags, no topics means all
            return
        with _explained(self.path):
            for connection, time, data in self._reader.messages(wanted):
                if self._bare and data[:4] == _ZSTD_MAGIC:
                    raise InputError(f"{self.path}: its messages are compressed; name its folder")
                yield connection.topic, time, data


@contextmanager
def open_reader(path: Path) -> Iterator[Reader]:
    """Open a bag's folder or one of its files. Raises InputError if it cannot be read."""
    _refuse_by_name(path)
    with _explained(path):
        reader = Reader(path)
        reader.open()
    try:
        yield reader
    finally:
        reader.close()


def check_sqlite_path(path: Path) -> None:
    """Refuse a path that rosbags, which hands it to SQLite as a URI, would take for another."""
    if re.search(r"[?#]|%[0-9a-fA-F]{2}", str(path)):
        raise InputError(f"{path}: the path of a sqlite3 bag cannot hold ?, # or %; rename it")


def _refuse_by_name(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    if not (path.is_dir() and (path / "metadata.yaml").exists()):
        if all(file.suffix not in (*STORAGE_BY_SUFFIX, ".zstd") for file in files):
            ros1 = any(file.suffix == ".bag" for file in files)
            kind = "a ROS 1 bag; convert it with rosbags-convert" if ros1 else "not a ROS 2 bag"
            raise InputError(f"{path}: {kind}")
        if path.is_dir():
            raise InputError(
                f"{path}: has no metadata.yaml; name one of its files, or run `ros2 bag reindex`"
            )
        if path.suffix == ".zstd":
            raise InputError(f"{path}: is one compressed file of a bag; name the bag's folder")
    for file in files:
        if ".db3" in file.suffixes:
            check_sqlite_path(file)
        # rosbags reads the database alone, and would miss the messages that wait in its journal.
        journal = file.with_name(file.name + "-wal")
        if journal.exists() and journal.stat().st_size:
            raise InputError(
                f"{file}: its recording has not finished; once the recorder has stopped, run "
                "`PRAGMA wal_checkpoint` on it in sqlite3"
            )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError):
        raise
    except Exception as error:  # damage surfaces as any error of rosbags, SQLite or a decompressor
        cause = str(error) if type(error).__name__ == "ReaderError" else repr(error)
        if "end magic" in cause:
            cause = "it is cut short; `mcap recover` saves what is there"
        raise InputError(f"{path}: cannot read this bag: {cause}") from error
