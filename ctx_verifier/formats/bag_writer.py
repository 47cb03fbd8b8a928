"""Writing a rosbag2, whole or not at all."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.interfaces import (
    Connection,
    ConnectionExtRosbag2,
    MessageDefinition,
    MessageDefinitionFormat,
)
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.rosbag2.metadata import dump_qos_v8
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Writer

from ctx_verifier.atomic import atomic_output
from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag_paths import STORAGE_BY_SUFFIX
from ctx_verifier.formats.bag_storage import Layout, check_sqlite_path


class BagWriter(Writer):
    """A writer that can take a topic's description over from another bag."""

    def add_like(self, original: Connection, topic: str) -> Connection:
        """Add a topic with the original's type, definition, hash and QoS.

        `add_connection` insists on a definition and a hash, and Humble records neither.
        """
        assert self.storage and isinstance(original.ext, ConnectionExtRosbag2)
        added = original._replace(id=len(self.connections) + 1, topic=topic, owner=self)
        defined = original.msgdef.format != MessageDefinitionFormat.NONE
        if added.msgtype not in self.added_types:
            self.added_types.add(added.msgtype)
            if defined:
                self.storage.add_msgtype(added)
            elif self.storage_plugin == StoragePlugin.MCAP:  # a channel's type is its schema's name
                empty = MessageDefinition(MessageDefinitionFormat.MSG, "")
                self.storage.add_msgtype(added._replace(msgdef=empty))
        self.storage.add_connection(added, dump_qos_v8(original.ext.offered_qos_profiles))
        self.connections.append(added)
        self.counts[added.id] = 0
        return added


@contextmanager
def create_bag(target: Path, layout: Layout) -> Iterator[BagWriter]:
    """Write a new folder, or a bare file if the target's suffix names a storage."""
    bare = target.suffix in STORAGE_BY_SUFFIX
    if target.exists() and (bare or not target.name or target.is_file() or any(target.iterdir())):
        raise InputError(f"{target}: exists already, and a bag is never overwritten")
    storage, compression = STORAGE_BY_SUFFIX.get(target.suffix, layout.storage), layout.compression
    if bare and compression != CompressionMode.NONE:
        # Only metadata.yaml could tell a reader of the other kinds of compression.
        compression = CompressionMode.STORAGE if storage == "mcap" else CompressionMode.NONE
    if storage == "sqlite3":
        check_sqlite_path(target.absolute())
    with atomic_output(target) as draft:
        folder = draft.with_suffix("") if bare else draft
        # Version 9 turns the QoS profiles from text into a list, which Humble cannot parse.
        writer = BagWriter(folder, version=8, storage_plugin=StoragePlugin[storage.upper()])
        writer.set_compression(compression, CompressionFormat.ZSTD)
        for key, value in (layout.custom_data or {}).items():
            writer.set_custom_data(key, str(value))
        try:
            with writer:
                _tune_for_images(writer)
                yield writer
        except sqlite3.OperationalError as error:  # its word for a full disk
            raise InputError(f"{target}: {error}") from error
        if bare:
            (folder / target.name).rename(draft)


def _tune_for_images(writer: Writer) -> None:
    if isinstance(writer.storage, Sqlite3Writer):
        # SQLite makes a system call for each page, and an image fills hundreds of default ones.
        writer.storage.conn.executescript("PRAGMA page_size = 32768; VACUUM")
    # Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise each of
    # the many copies that rosbags makes of an image starts with a page fault for every 4 kB.
    bytes(30 * 2**20)
