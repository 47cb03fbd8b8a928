"""CDR bytes of any layout: finding a few fields quickly, and moving whole records.

CDR pads each number to a multiple of its size, counted from the end of a 4-byte preamble. So where
a field lies depends on its record's *phase*: its place in the message, modulo 8.
"""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from ctx_verifier.errors import InputError
from ctx_verifier.messages.layout import SEQUENCE, STRING, Field, Layout

PREAMBLE = 4
_PHASES = range(8)
_LENGTH = "I"  # of a string or a sequence, which comes before its content
_MAX_FIELDS = 10_000  # of one record. A bag's definition could nest arrays without bound.


def padding(at: int, size: int) -> int:
    """The bytes to skip at a place before a number of some size."""
    return (PREAMBLE - at) % size


class _Step(NamedTuple):
    """A run of numbers, up to and with the length of the next string or sequence, if any.

    readers: by phase, what unpacks the wanted numbers and that length, and the run's size.
    items: what walks the sequence; None for bytes.
    """

    readers: list[tuple[Any, int]]
    has_length: bool
    items: Walker | None


class Walker:
    """Walks the records of one layout, in one byte order, and reads the `wanted` fields."""

    def __init__(self, fields: Iterable[Field], order: str, wanted: Collection[str] = ()) -> None:
        self.fields = list(islice(fields, _MAX_FIELDS + 1))
        if len(self.fields) > _MAX_FIELDS:
            raise InputError(f"a message type has over {_MAX_FIELDS} fields")
        self._order = order
        self._steps: list[_Step] = []
        self._items: dict[int, Walker] = {}  # by the index of a sequence in `fields`
        # By name: a field's index among a record's values, its step, and its offset by phase.
        self.slots: dict[str, tuple[int, int, list[int]]] = {}
        self.value_count = 0
        run: list[Field] = []
        for index, each in enumerate(self.fields):
            if not _has_length(each):
                run.append(each)
                continue
            if each.length == SEQUENCE:
                item = Layout((Field("", each.kind),)) if isinstance(each.kind, str) else each.kind
                self._items[index] = Walker(item.flattened(), order)
            self._add_step(run, wanted, each.name, self._items.get(index))
            run = []
        if run:
            self._add_step(run, wanted, None, None)
        is_fixed = len(self._steps) == 1 and not self._steps[0].has_length
        self._sizes = self._steps[0].readers if is_fixed else None

    @property
    def step_count(self) -> int:
        """How many places `walk` notes for each record."""
        return len(self._steps)

    def walk(self, data: bytes, at: int, count: int = 1) -> tuple[list[Any], list[int]]:
        """The values of `count` records, and where each of their steps starts and the last ends."""
        values: list[Any] = []
        places = [at]
        for _ in range(count):
            for readers, has_length, items in self._steps:
                read, size = readers[at & 7]
                values += read(data, at)
                at += size
                if has_length and (length := values[-1]):
                    at = items.skip(data, at, length) if items else at + length
                places.append(at)
        return values, places

    def skip(self, data: bytes, at: int, count: int) -> int:
        """Where `count` records end."""
        if self._sizes is None:
            return self.walk(data, at, count)[1][-1]
        at += self._sizes[at & 7][1]  # All after the first are padded alike.
        return at + (count - 1) * self._sizes[at & 7][1]

    def pieces(self, data: bytes, at: int, count: int = 1) -> Iterator[tuple[int, int, int]]:
        """The alignment, start and end of all that is not padding in `count` records. Slow."""
        for _ in range(count):
            for index, each in enumerate(self.fields):
                size = struct.calcsize(self._order + _code(each))
                start = at + padding(at, size)
                length = struct.unpack_from(self._order + _code(each), data, start)[0]
                if each.length == SEQUENCE:
                    at = start + size
                    yield size, start, at
                    for piece in self._items[index].pieces(data, at, length):
                        at = piece[2]
                        yield piece
                else:
                    at = start + (
                        size + length if each.kind == STRING else size * (each.length or 1)
                    )
                    yield size, start, at

    def append_blank(self, data: bytearray) -> None:
        """Add a record of zeros, empty strings and empty sequences."""
        for each in self.fields:
            size = struct.calcsize(self._order + _code(each))
            data += bytes(padding(len(data), size))
            if each.length != SEQUENCE and each.kind == STRING:
                data += struct.pack(self._order + _LENGTH + "x", 1)
            else:
                data += bytes(size * max(each.length or 1, 1))

    def _add_step(
        self, run: list[Field], wanted: Collection[str], last: str | None, items: Walker | None
    ) -> None:
        numbers = [(name, str(code), count, name in wanted) for name, code, count in run]
        if last is not None:
            numbers.append((last, _LENGTH, None, True))
        offsets: dict[int, list[int]] = {}
        readers = []
        for phase in _PHASES:
            codes, at = self._order, 0
            for number, (_, code, count, is_read) in enumerate(numbers):
                size = struct.calcsize(self._order + code)
                gap, span = padding(phase + at, size), size * (count or 1)
                codes += f"{gap}x{code}" if is_read else f"{gap + span}x"
                if is_read:
                    offsets.setdefault(number, []).append(at + gap)
                at += gap + span
            readers.append((struct.Struct(codes).unpack_from, at))
        for number, by_phase in offsets.items():
            self.slots[numbers[number][0]] = self.value_count, len(self._steps), by_phase
            self.value_count += 1
        self._steps.append(_Step(readers, last is not None, items))


def _has_length(field: Field) -> bool:
    return field.length == SEQUENCE or field.kind == STRING


def _code(field: Field) -> str:
    """That of the number with which a field starts."""
    return _LENGTH if _has_length(field) else str(field.kind)


class Records:
    """Consecutive records of a message, field by field. Raises struct.error if they are cut short.

    starts: where each starts, and the last ends.
    """

    def __init__(self, walker: Walker, data: bytes, at: int, count: int = 1) -> None:
        self._walker, self._data = walker, data
        self._values, self._places = walker.walk(data, at, count)
        self.starts = self._places[:: walker.step_count] if walker.fields else [at, at]

    def numbers(self, name: str) -> list[Any]:
        """Each record's value of a wanted number, or the length of its string or sequence."""
        return self._values[self._walker.slots[name][0] :: self._walker.value_count]

    def places(self, name: str) -> list[int]:
        """Where that is in each record."""
        _, step, offsets = self._walker.slots[name]
        return [at + offsets[at & 7] for at in self._places[step : -1 : self._walker.step_count]]

    def texts(self, name: str) -> list[bytes]:
        """Each record's string, undecoded."""
        found = zip(self.places(name), self.numbers(name), strict=True)
        return [self._data[at + 4 : at + 3 + length] for at, length in found]

    def append_to(self, out: bytearray, first: int, end: int, source: bytearray) -> None:
        """Add some records to a message, from `source`: these bytes with other numbers in them.

        Fields are padded anew only until they are back in phase, mostly at the first double.
        """
        at = self.starts[first]
        for size, start, stop in self._walker.pieces(self._data, at, end - first):
            if (len(out) - at) & 7 == 0:
                break
            out += bytes(padding(len(out), size)) + source[start:stop]
            at = stop
        out += memoryview(source)[at : self.starts[end]]
