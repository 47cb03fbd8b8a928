"""The latest decoded images, in memory that the image process writes and the node crops in place.

The memory is an anonymous file, which goes with its last process however that ends. It holds a ring
for each camera, which starts with a table that has a row for each slot. A slot's row and pixels are
touched only under a lock on that row: the writer waits for it, and the node never does.
"""

from __future__ import annotations

import fcntl
import mmap
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ctx_verifier.arrays import Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.frames import MAX_CAMERAS

_MAX_SLOTS = 64
# A row of the table. A stamp of 0 marks an empty slot, and serial numbers count arrivals.
_COLUMNS = _STAMP, _SERIAL, _OFFSET, _HEIGHT, _WIDTH, _CHANNELS = range(6)
_TABLE_BYTES = mmap.PAGESIZE
_IDLE_IMAGES = 2 * _MAX_SLOTS  # after which a slot that was not needed gives its memory back
# Two repeated stamps among this many images mean that stamps do not identify images, as with a
# coarse clock or two cameras under one frame_id. Then even a stamp's first image may be wrong.
_REPEAT_WINDOW = 32


def create_rings(size: int) -> int:
    """The descriptor of a file with `size` bytes for each camera. Unused room costs nothing."""
    descriptor = os.memfd_create("ctx_verifier_images")
    os.ftruncate(descriptor, MAX_CAMERAS * (_TABLE_BYTES + size + -size % mmap.PAGESIZE))
    return descriptor


class _Ring:
    """One camera's part of the file, as one process sees it."""

    def __init__(self, descriptor: int, number: int) -> None:
        size = os.fstat(descriptor).st_size // MAX_CAMERAS
        self._descriptor, self._start = descriptor, number * size
        self._memory = mmap.mmap(descriptor, size, offset=self._start)
        words = np.frombuffer(self._memory, np.int64, 1 + _MAX_SLOTS * len(_COLUMNS))
        self._last_lent = words[:1]  # the serial number of the node's latest image
        self._table = words[1:].reshape(_MAX_SLOTS, -1)

    def _lock(self, slot: int, mode: int) -> None:
        fcntl.lockf(self._descriptor, mode, 1, self._start + slot)


class RingReader(_Ring):
    """The node's end."""

    def __init__(self, descriptor: int, number: int) -> None:
        super().__init__(descriptor, number)
        self._bytes = memoryview(self._memory).toreadonly()
        self._held: int | None = None

    def borrow(self, stamp_ns: int) -> Pixels | None:
        """The image with this stamp, if it is here now. It stays as it is until `release`."""
        self.release()
        try:
            slot = self._table[:, _STAMP].tolist().index(stamp_ns)
            self._lock(slot, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (ValueError, BlockingIOError):  # not here, or being overwritten
            return None
        self._held = slot
        stamp, serial, offset, height, width, channels = self._table[slot].tolist()
        # When detections go back in time, an earlier arrival may be from a bag's previous round.
        if not stamp or stamp != stamp_ns or serial < self._last_lent[0]:
            return None
        self._last_lent[0] = serial
        shape = (height, width, channels) if channels else (height, width)
        return np.ndarray(shape, np.uint8, self._bytes, offset)

    def release(self) -> None:
        """Let the borrowed image be overwritten."""
        if self._held is not None:
            self._lock(self._held, fcntl.LOCK_UN)
            self._held = None


class RingWriter(_Ring):
    """The image process's end."""

    def __init__(self, descriptor: int, number: int) -> None:
        super().__init__(descriptor, number)
        self._size = len(self._memory) - _TABLE_BYTES
        self._slot_bytes = 0
        self._serial = 0
        self._last_stamp = 0
        self._repeats: deque[bool] = deque(maxlen=_REPEAT_WINDOW)

    def add(self, stamp_ns: int, pixels: Pixels) -> bool:
        """Offer an image to the node. False if its stamp does not tell it from other images."""
        pixels = np.ascontiguousarray(pixels)
        follows_itself, self._last_stamp = stamp_ns == self._last_stamp, stamp_ns
        if follows_itself and self._holds(stamp_ns, pixels):
            return True  # only sent twice
        waiting = self._table[self._table[:, _SERIAL] > self._last_lent[0], _STAMP]
        repeated = follows_itself or stamp_ns in waiting
        self._repeats.append(repeated)
        # Stamps that are not behind this one will come again, with what may be other pictures.
        for slot, stamp in enumerate(self._table[:, _STAMP].tolist()):
            if stamp and stamp >= stamp_ns:
                self._empty(slot)
        if repeated or not stamp_ns or sum(self._repeats) > 1:
            return False
        self._write(self._slot_for(pixels.nbytes), stamp_ns, pixels)
        self._free_idle_slots()
        return True

    def _holds(self, stamp_ns: int, pixels: Pixels) -> bool:
        return any(
            os.pread(self._descriptor, pixels.nbytes, self._start + offset) == pixels.tobytes()
            for stamp, offset in self._table[:, [_STAMP, _OFFSET]].tolist()
            if stamp and stamp == stamp_ns
        )

    def _free_idle_slots(self) -> None:
        """All slots fill up while a detector is starting, and most are never needed again."""
        for slot, serial in enumerate(self._table[:, _SERIAL].tolist()):
            if 0 < serial < self._serial - _IDLE_IMAGES:
                self._free(slot)

    def _slot_for(self, size: int) -> int:
        """The first slot that the node is past, so a fast detector needs few; else the oldest."""
        size += -size % mmap.PAGESIZE
        if size > self._size:
            raise InputError("an image is larger than the whole buffer: raise image_buffer_mb")
        if not self._slot_bytes / 2 < size <= self._slot_bytes:
            for slot in np.flatnonzero(self._table[:, _SERIAL]).tolist():
                self._free(slot)
            self._slot_bytes = size
        rows = self._table[: self._size // self._slot_bytes]
        free = (rows[:, _STAMP] == 0) | (rows[:, _SERIAL] < self._last_lent[0])
        return int(free.argmax() if free.any() else rows[:, _SERIAL].argmin())

    def _write(self, slot: int, stamp_ns: int, pixels: Pixels) -> None:
        self._serial += 1
        offset = _TABLE_BYTES + slot * self._slot_bytes
        with self._locked(slot):
            self._table[slot, _STAMP] = 0  # in case this process dies halfway
            if os.pwrite(self._descriptor, pixels.data, self._start + offset) == pixels.nbytes:
                self._table[slot, _SERIAL:] = (self._serial, offset, *(*pixels.shape, 0)[:3])
                self._table[slot, _STAMP] = stamp_ns

    def _empty(self, slot: int) -> None:
        with self._locked(slot):
            self._table[slot, _STAMP] = 0

    def _free(self, slot: int) -> None:
        with self._locked(slot):
            offset = int(self._table[slot, _OFFSET])
            self._table[slot] = 0
            self._memory.madvise(mmap.MADV_REMOVE, offset, self._slot_bytes)

    @contextmanager
    def _locked(self, slot: int) -> Iterator[None]:
        self._lock(slot, fcntl.LOCK_EX)
        try:
            yield
        finally:
            self._lock(slot, fcntl.LOCK_UN)
