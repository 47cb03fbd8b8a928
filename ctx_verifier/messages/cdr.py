"""vision_msgs/Detection2DArray as raw CDR bytes: about 20 times cheaper than rclpy's objects.

    message     stamp, frame_id, count, detections
    detection   stamp, frame_id, count, hypotheses, 5 doubles (x, y, theta, width, height), id
    hypothesis  class_id, 44 doubles (score, position, quaternion, covariance)

Every field starts on a 4-byte word, so positions here count words. Word 0 names the encoding, and
doubles align to what follows it: they start on odd words, and word `w` holds double `w >> 1`.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Detections
from ctx_verifier.messages.codec import BYTE_ORDERS, NANOSECONDS, Codec, upright

_HYPOTHESIS_WORDS = 88  # its 44 doubles
_BOX_WORDS = 10  # its 5 doubles
# The score and the quaternion's w; the box and the length of the id.
_READERS = {
    order: (struct.Struct(order + "d48xd").unpack_from, struct.Struct(order + "5dI").unpack_from)
    for order in "<>"
}
_POSE = np.arange(1, 8)  # the position and the quaternion, in doubles after the score
_NOT_THIS_LAYOUT = (
    "the bytes are not a vision_msgs 4 Detection2DArray: they are cut short, or have an older "
    "layout such as ROS 2 Foxy's"
)


@dataclass(eq=False)
class CdrMessage:
    """A `codec.Message` that remembers where its fields lie, to rewrite them in place."""

    data: bytes
    stamp_ns: int
    frame_id: bytes
    boxes: Floats
    scores: Floats
    class_ids: list[bytes]
    frame_ids: list[bytes]
    _words: memoryview
    _doubles: Floats
    _starts: list[int]  # the word at which each detection starts, and the last one ends
    _box_words: list[int]  # the word at which each box starts
    _score_at: list[int]  # the double that holds each best score
    _oriented: bool  # whether any quaternion is set
    _hypotheses_at: dict[int, list[int]]  # the scores of detections that have none or several

    def stamp_of(self, row: int) -> int:
        """A detection's own stamp in nanoseconds, or else the array's."""
        layout = BYTE_ORDERS[self.data[:2]] + "iI"
        seconds, nanoseconds = struct.unpack_from(layout, self.data, 4 * self._starts[row])
        return int(seconds * NANOSECONDS + nanoseconds) or self.stamp_ns

    def id_of(self, row: int) -> bytes:
        """The `id` field of a detection."""
        word = self._box_words[row] + _BOX_WORDS
        return self.data[4 * word + 4 : 4 * word + 3 + self._words[word]]

    def poses(self) -> Floats | None:
        """Viewing angles (KITTI's alpha); NaN for an unset orientation, and None if all are."""
        if not self._oriented:
            return None
        fields = self._doubles.take(np.add.outer(self._score_at, _POSE), mode="clip")
        right, _, ahead, x, y, z, w = fields.T
        with np.errstate(all="ignore"):
            # The object's x axis, turned about the optical frame's y or, as a plain yaw, about z.
            heading = np.arctan2(2 * (x * (y - z) + w * (y + z)), w * w + x * x - y * y - z * z)
            heading -= np.where(ahead > 0, np.arctan2(right, ahead), 0)
            heading -= 2 * np.pi * np.round(heading / (2 * np.pi))
        unset = ((x == 0) & (y == 0) & (z == 0) & (w >= 0)) | np.isnan(self.scores)
        return None if unset.all() else np.where(unset, np.nan, heading)

    def rewrite(self, scores: Floats, keep: Bools) -> bytes:
        """The same message with new scores, and only the detections in `keep`."""
        data = bytearray(self.data)
        doubles = np.frombuffer(data, self._doubles.dtype, len(self._doubles), 4)
        doubles[self._score_at] = scores
        for row, places in self._hypotheses_at.items():
            if not places:  # no score to write: put back the box's x, which stood in for it
                doubles[self._score_at[row]] = self._doubles[self._score_at[row]]
            elif 0 < self.scores[row] != scores[row] and sum(doubles[places] >= scores[row]) > 1:
                # A runner-up would become the best and change the class, so all fall together.
                doubles[places] = self._doubles[places] / self.scores[row] * scores[row]
        kept = keep.tobytes()
        return self._splice(data, kept) if 0 in kept else bytes(data)

    def annotate(self, notes: Sequence[str]) -> bytes:
        """The same message, with each detection's note as the class of one more hypothesis.

        That comes last and scores less than the best, so whoever takes the first or the best gets
        the class. No other field is free: `id` belongs to trackers, and `frame_id` to tf.
        """
        order, data = BYTE_ORDERS[self.data[:2]], bytearray(self.data)
        # From the end, so that the places of earlier detections hold.
        for row in reversed(range(len(notes))):
            text, best = notes[row].encode(errors="replace"), self.scores[row]
            # An even number of words goes in at an odd one, so every double stays aligned.
            layout = f"{order}I{(len(text) + 12) // 8 * 8 - 4}sd48xd288x"
            score = 0.0 if best > 0 else best - 1
            count_word, box = (
                _after_string(self._words, self._starts[row] + 2),
                self._box_words[row],
            )
            data[4 * box : 4 * box] = struct.pack(layout, len(text) + 1, text, score, 1.0)
            struct.pack_into(order + "I", data, 4 * count_word, self._words[count_word] + 1)
        return bytes(data)

    def _splice(self, data: bytearray, kept: bytes) -> bytes:
        """Join the runs of kept detections. Only the padding before a run's first double moves."""
        words, starts, source = self._words, self._starts, memoryview(data)
        length = starts[0]
        count = kept.count(1).to_bytes(4, "little" if data[1] else "big")
        pieces: list[bytes | memoryview] = [source[: 4 * length - 4], count]
        first = kept.find(1)
        while first >= 0:
            last = kept.find(0, first)
            start, end = starts[first], starts[last]  # -1, for no further gap, is the end
            gap = _after_string(words, start + 2)
            gap = _after_string(words, gap + 1) if words[gap] else gap + 1
            length += gap - start
            padding = b"" if length & 1 else b"\0\0\0\0"
            pieces += (source[4 * start : 4 * gap], padding, source[4 * (gap | 1) : 4 * end])
            length = (length | 1) + end - (gap | 1)
            first = kept.find(1, last) if last >= 0 else -1
        return b"".join(pieces)


def decode(data: bytes) -> CdrMessage:
    """Read a serialised Detection2DArray. Raises InputError if it is anything else."""
    try:
        return _decode(data, BYTE_ORDERS[data[:2]])
    except (LookupError, ValueError, struct.error):
        raise InputError(_NOT_THIS_LAYOUT) from None


def _decode(data: bytes, order: str) -> CdrMessage:
    seconds, nanoseconds = struct.unpack_from(order + "iI", data, 4)
    words = np.frombuffer(data, order + "u4", len(data) >> 2).astype("I", copy=False).data
    doubles = np.frombuffer(data, order + "f8", (len(data) - 4) >> 3, 4)
    read_hypothesis, read_box = _READERS[order]
    word = _after_string(words, 3) + 1
    starts, box_words, score_at, class_ids, scores = [word], [], [], [], []
    frame_id, frame_ids = data[16 : 15 + words[3]], []
    corners: list[float] = []
    hypotheses_at: dict[int, list[int]] = {}
    size, oriented = 0, False
    # Plain Python: with the caches cold between frames, that beats a dozen small NumPy calls.
    for row in range(words[word - 1]):
        size = words[word + 2]
        frame_ids.append(data[4 * word + 12 : 4 * word + 11 + size] or frame_id)
        word += 3 + ((size + 3) >> 2)
        count = words[word]
        if count == 1:
            size = words[word + 1]
            class_id = data[4 * word + 8 : 4 * word + 7 + size]
            score_word = (word + 2 + ((size + 3) >> 2)) | 1
            word = score_word + _HYPOTHESIS_WORDS
        else:
            class_id, score_word, word, hypotheses_at[row] = _best(data, words, doubles, word)
        score, w = read_hypothesis(data, 4 * score_word) if count else (math.nan, 1.0)
        if w != 1.0:
            oriented = True
        x, y, theta, width, height, size = read_box(data, 4 * word)
        if theta:
            width, height = upright(width, height, theta)
        width *= 0.5
        height *= 0.5
        corners += (x - width, y - height, x + width, y + height)
        scores.append(score)
        class_ids.append(class_id)
        score_at.append(score_word >> 1)
        box_words.append(word)
        word += _BOX_WORDS + 1 + ((size + 3) >> 2)
        starts.append(word)
    end = 4 * word - (-size & 3)  # the last id is not padded to a whole word
    if not 0 <= len(data) - end < 8:  # a middleware may pad the message
        raise ValueError
    return CdrMessage(
        data=data,
        stamp_ns=seconds * NANOSECONDS + nanoseconds,
        frame_id=frame_id,
        boxes=np.array(corners, np.float64).reshape(-1, 4),
        scores=np.array(scores, np.float64),
        class_ids=class_ids,
        frame_ids=frame_ids,
        _words=words,
        _doubles=doubles,
        _starts=starts,
        _box_words=box_words,
        _score_at=score_at,
        _oriented=oriented,
        _hypotheses_at=hypotheses_at,
    )


def _after_string(words: memoryview, word: int) -> int:
    return word + 1 + ((words[word] + 3) >> 2)


def _best(
    data: bytes, words: memoryview, doubles: Floats, word: int
) -> tuple[bytes, int, int, list[int]]:
    """Of the hypotheses at `word`: the best one's class and score word, their end, their scores."""
    found = []
    count, word = words[word], word + 1
    for _ in range(count):
        score_word = _after_string(words, word) | 1
        found.append((data[4 * word + 4 : 4 * word + 3 + words[word]], score_word))
        word = score_word + _HYPOTHESIS_WORDS
    if not found:
        return b"", word | 1, word | 1, []
    places = [score_word >> 1 for _, score_word in found]
    # argmax takes a NaN for the best, which lets the whole detection pass unjudged.
    return *found[int(doubles[places].argmax())], word, places


def encode(detections: Detections, stamp_ns: int, frame_id: str = "") -> bytes:
    """Serialise detections, with one hypothesis each and a pose as a turn about the optical y."""
    data = bytearray(b"\x00\x01\x00\x00")

    def put(alignment: int, layout: str, *values: object) -> None:
        data.extend(bytes((4 - len(data)) % alignment) + struct.pack("<" + layout, *values))

    def put_string(text: str) -> None:
        raw = text.encode()
        put(4, f"I{len(raw) + 1}s", len(raw) + 1, raw)

    def put_header_and_count(count: int) -> None:
        put(4, "iI", *divmod(stamp_ns, NANOSECONDS))
        put_string(frame_id)
        put(4, "I", count)

    put_header_and_count(len(detections))
    poses = [math.nan] * len(detections) if detections.poses is None else detections.poses.tolist()
    for (x1, y1, x2, y2), score, name, pose in zip(
        detections.boxes.tolist(),
        detections.scores.tolist(),
        detections.classes,
        poses,
        strict=True,
    ):
        put_header_and_count(1)
        put_string(name)
        # -q is the same turn as q, and keeps an angle of 0 apart from the unset (0, 0, 0, 1).
        y, w = (-math.sin(pose / 2), -math.cos(pose / 2)) if math.isfinite(pose) else (0, 1)
        put(8, "d24x4d288x", score, 0, y, 0, w)
        put(8, "5d", (x1 + x2) / 2, (y1 + y2) / 2, 0, x2 - x1, y2 - y1)
        put_string("")
    return bytes(data)


CODEC = Codec(
    "vision_msgs/msg/Detection2DArray",
    decode,
    empty=encode(Detections([], [], []), 0),
    annotate=lambda data, notes: decode(data).annotate(notes),
)
