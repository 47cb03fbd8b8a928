"""The raw messages of a rosbag2, however it is stored: mcap or sqlite3, split, compressed, bare.

The files are the truth. metadata.yaml is often missing, stale or edited, so it gives only their
order and what they do not record themselves.
"""

from __future__ import annotations

import logging
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml
import zstandard
from mcap import records as mcap

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag.files import McapFile, Record, SqliteFile, Topic

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # no CDR message starts like this
# macOS leaves a ._ file beside each one that it copies.
_FILE_NAME = re.compile(r"(?!\._)(?P<bag>.+?)(_(?P<number>\d+))?(?P<storage>\.mcap|\.db3)(\.zstd)?")

_log = logging.getLogger(__name__)

_Warn = Callable[..., None]  # takes what `Logger.warning` does


class Layout(NamedTuple):
    """How a bag is stored, which its copy follows. compression: "", file, message or chunk."""

    storage: str = "mcap"
    compression: str = ""
    custom_data: dict[str, str] | None = None
    ros_distro: str = ""


class Storage:
    """An open bag, until `stack` closes. Raises InputError if it cannot be read."""

    def __init__(self, path: Path, stack: ExitStack, warn: _Warn = _log.warning) -> None:
        self.path = path
        self.topics: dict[str, Topic] = {}
        self._files: dict[Path, McapFile | SqliteFile] = {}
        self._counts: dict[Path, Counter[str]] = {}
        listing = _read_listing(path / "metadata.yaml")
        for file in _files_of(path, listing.files, warn):
            with _explained(file):
                self._open(file, stack, listing.type_hashes)
        if (held := sum(map(self.count, self.topics))) < listing.messages:
            warn(
                "%s: metadata.yaml counts %d messages, but the files hold only %d",
                *(path, listing.messages, held),
            )

        self._compressed_messages = False
        in_cdr = [name for name, topic in self.topics.items() if topic.serialization == "cdr"]
        first = next(self.records(in_cdr), None)
        self._compressed_messages = first is not None and first.data.startswith(_ZSTD_MAGIC)
        self.layout = self._find_layout(listing)

    def count(self, topic: str) -> int:
        """The number of messages on a topic."""
        return sum(counts[topic] for counts in self._counts.values())

    def records(self, topics: Collection[str], since: int | None = None) -> Iterator[Record]:
        """The messages on some topics, in playing order; with `since`, from that receive time on.

        Raises InputError at the end of a file that gave another number than it lists.
        """
        for path, file in self._files.items():
            listed, read = sum(self._counts[path][topic] for topic in set(topics)), 0
            # Not `_explained`: on Python 3.10 it would keep an abandoned reader's last record.
            try:
                for record in file.records(topics, since):
                    read += 1
                    if self._compressed_messages:
                        record = record._replace(data=zstandard.decompress(record.data))
                    yield record
                if since is None and read != listed:
                    raise ValueError(f"it lists {listed} messages, but {read} were found")
            except Exception as error:
                raise _unreadable(path, error) from error

    def extras(self) -> Iterator[mcap.Attachment | mcap.Metadata]:
        """What mcap files hold besides messages."""
        for path, file in self._files.items():
            with _explained(path):
                yield from file.extras()

    def _find_layout(self, listing: _Listing) -> Layout:
        """How the bag is stored, going by its first file."""
        name, opened = next(iter(self._files.items()))
        with _explained(name):
            described = listing.description or _parse_yaml(opened.description) or {}
        compressions = {
            "file": name.suffix == ".zstd",
            "message": self._compressed_messages,
            "chunk": opened.compressed_chunks,
        }
        custom_data = described.get("custom_data")
        return Layout(
            "mcap" if isinstance(opened, McapFile) else "sqlite3",
            next((kind for kind, used in compressions.items() if used), ""),
            custom_data if isinstance(custom_data, dict) else None,
            described.get("ros_distro", ""),
        )

    def _open(self, path: Path, stack: ExitStack, type_hashes: dict[str, str]) -> None:
        plain = path
        if path.suffix == ".zstd":
            plain = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.stem)
            with path.open("rb") as source, plain.open("wb") as target:
                zstandard.ZstdDecompressor().copy_stream(source, target)
        file = McapFile(plain, stack) if plain.suffix == ".mcap" else SqliteFile(plain, stack)
        self._files[path], self._counts[path] = file, Counter()
        for name, topic, count in file.topics():
            type_hash = topic.type_hash or type_hashes.get(name, "")
            first = self.topics.setdefault(name, replace(topic, type_hash=type_hash))
            if first.type != topic.type:
                raise ValueError(f"{name} has two types, {first.type} and {topic.type}")
            self._counts[path][name] += count


class _Listing(NamedTuple):
    """What metadata.yaml says; empty if there is none."""

    files: list[str]
    messages: int
    type_hashes: dict[str, str]
    description: dict[str, Any]


def _read_listing(path: Path) -> _Listing:
    if not path.exists():
        return _Listing([], 0, {}, {})
    try:
        described = _parse_yaml(path.read_bytes())["rosbag2_bagfile_information"]
        topics = [entry["topic_metadata"] for entry in described["topics_with_message_count"]]
        return _Listing(
            [Path(name).name for name in described["relative_file_paths"]],
            int(described["message_count"]),
            {topic["name"]: topic.get("type_description_hash", "") for topic in topics},
            described,
        )
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        raise InputError(
            f"{path}: cannot read this as a bag's metadata; move it away to read the files alone"
        ) from None


def _parse_yaml(text: str | bytes) -> Any:
    return yaml.load(text, yaml.BaseLoader)  # all as text, so that custom data of 1.10 stays 1.10


def _files_of(path: Path, listed: list[str], warn: _Warn) -> list[Path]:
    """A bag's files in playing order: those listed, and the splits that the list omits."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    folder, held = (path, sorted(path.iterdir())) if path.is_dir() else (path.parent, [path])
    found = {file.name: match for file in held if (match := _FILE_NAME.fullmatch(file.name))}
    if missing := [name for name in listed if name not in found]:
        raise InputError(f"{path}: metadata.yaml lists {missing[0]}, but there is no such bag file")
    if not found:
        ros1 = any(file.suffix == ".bag" for file in held)
        kind = "a ROS 1 bag; convert it with rosbags-convert" if ros1 else "not a ROS 2 bag"
        raise InputError(f"{path}: {kind}")

    def recording(name: str) -> tuple[str, str]:
        return found[name]["bag"], found[name]["storage"]

    def number(name: str) -> int:
        return int(found[name]["number"] or 0)

    # Playing a compressed bag leaves each file's unpacked twin beside it.
    unique: dict[str, str] = {}
    for name in [*listed, *found]:
        unique.setdefault(name.removesuffix(".zstd"), name)
    names = sorted(unique.values(), key=number)
    if not listed and len(names) > 1:
        one_recording = len({recording(name) for name in names}) == 1
        consecutive = [number(name) for name in names] == list(range(len(names)))
        if not (one_recording and consecutive):
            raise InputError(f"{path}: no metadata.yaml joins its files; name one, like {names[0]}")
        warn("%s: no metadata.yaml lists its files; they are read as one recording", path)
    elif listed:
        omitted = [name for name in names if name not in listed]
        splits = [name for name in omitted if recording(name) in map(recording, listed)]
        for name in omitted:
            fate = "it is read as a split" if name in splits else "it is no split, and is not read"
            warn("%s: metadata.yaml omits %s; %s", path, name, fate)
        names = sorted([*listed, *splits], key=number) if splits else listed
    return [folder / name for name in dict.fromkeys(names)]


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn any error in reading a file into an InputError that names it."""
    try:
        yield
    except Exception as error:  # damage surfaces as any error of mcap, SQLite or a decompressor
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> InputError:
    cause = repr(error) if isinstance(error, LookupError) or not str(error) else error
    return InputError(f"{path}: cannot read this bag: {cause}")
