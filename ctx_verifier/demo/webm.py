"""A WebM file of VP8 key frames, which browsers play.

OpenCV's video writer has VP8 too, but at a fixed quality that takes three times the time and the
space. A lossy WebP image is one VP8 key frame, so OpenCV encodes those, and this wraps them.
"""

import struct
from pathlib import Path

import cv2

from ctx_verifier.arrays import Pixels
from ctx_verifier.errors import InputError

_QUALITY = 40  # WebP's, of 100. Less blurs the captions.
_WEBP_HEADER = 20  # bytes before the frame: RIFF, its size, WEBP, "VP8 " and the frame's size
# Matroska's element ids.
_EBML, _DOC_TYPE, _DOC_VERSION, _DOC_READ_VERSION = 0x1A45DFA3, 0x4282, 0x4287, 0x4285
_SEGMENT, _SEEK_HEAD, _SEEK, _SEEK_ID, _SEEK_AT = 0x18538067, 0x114D9B74, 0x4DBB, 0x53AB, 0x53AC
_INFO, _TIME_SCALE, _DURATION, _MUXER, _WRITER = 0x1549A966, 0x2AD7B1, 0x4489, 0x4D80, 0x5741
_TRACKS, _TRACK, _TRACK_NUMBER, _TRACK_UID, _TRACK_TYPE = 0x1654AE6B, 0xAE, 0xD7, 0x73C5, 0x83
_CODEC, _FRAME_NS, _VIDEO, _WIDTH, _HEIGHT = 0x86, 0x23E383, 0xE0, 0xB0, 0xBA
_COLOUR, _MATRIX, _RANGE, _TRANSFER, _PRIMARIES = 0x55B0, 0x55B1, 0x55B9, 0x55BA, 0x55BB
_CLUSTER, _CLUSTER_TIME, _BLOCK = 0x1F43B675, 0xE7, 0xA3
_CUES, _CUE, _CUE_TIME, _CUE_PLACE, _CUE_TRACK, _CUE_AT = 0x1C53BB6B, 0xBB, 0xB3, 0xB7, 0xF7, 0xF1
_KEY_FRAME = b"\x81\x00\x00\x80"  # a block's start: track 1, at its cluster's time, a key frame
# WebP's colours: BT.601 in its limited range, of sRGB. Browsers would assume BT.709.
_WEBP_COLOURS = {_MATRIX: 6, _RANGE: 1, _TRANSFER: 13, _PRIMARIES: 1}


class WebmWriter:
    """Writes BGR images of one `size`, as (width, height). The file is whole after `close`."""

    def __init__(self, path: Path, size: tuple[int, int], fps: float) -> None:
        self._path, self._size, self._frame_ms = path, size, 1000 / fps
        self._cues: list[bytes] = []
        self._length = len(self._description(0))  # of the segment so far
        path.write_bytes(self._start(0))

    def write(self, pixels: Pixels) -> None:
        """Append a frame."""
        time = round(len(self._cues) * self._frame_ms)
        block = _element(_BLOCK, _KEY_FRAME, _vp8(pixels))
        place = _element(_CUE_PLACE, _element(_CUE_TRACK, 1), _element(_CUE_AT, self._length))
        self._cues.append(_element(_CUE, _element(_CUE_TIME, time), place))
        self._append(_element(_CLUSTER, _element(_CLUSTER_TIME, time), block))

    def close(self) -> None:
        """Add the index that a player seeks by, and fill in the duration."""
        cues_at = self._length
        self._append(_element(_CUES, *self._cues))
        with self._path.open("r+b") as file:
            file.write(self._start(cues_at))

    def _append(self, data: bytes) -> None:
        with self._path.open("ab") as file:
            self._length += file.write(data)

    def _start(self, cues_at: int) -> bytes:
        """All that comes before the frames. Its length never changes."""
        versions = _element(_DOC_VERSION, 2), _element(_DOC_READ_VERSION, 2)
        header = _element(_EBML, _element(_DOC_TYPE, b"webm"), *versions)
        return header + _id(_SEGMENT) + _size(self._length) + self._description(cues_at)

    def _description(self, cues_at: int) -> bytes:
        seek = _element(_SEEK, _element(_SEEK_ID, _id(_CUES)), _element(_SEEK_AT, cues_at))
        info = _element(
            _INFO,
            _element(_TIME_SCALE, 10**6),  # times are in milliseconds
            _element(_DURATION, struct.pack(">d", len(self._cues) * self._frame_ms)),
            *(_element(name, b"ctx_verifier") for name in (_MUXER, _WRITER)),
        )
        colour = _element(_COLOUR, *(_element(*each) for each in _WEBP_COLOURS.items()))
        track = _element(
            _TRACK,
            *(_element(name, 1) for name in (_TRACK_NUMBER, _TRACK_UID, _TRACK_TYPE)),
            _element(_CODEC, b"V_VP8"),
            _element(_FRAME_NS, round(self._frame_ms * 10**6)),
            _element(_VIDEO, *map(_element, (_WIDTH, _HEIGHT), self._size), colour),
        )
        return _element(_SEEK_HEAD, seek) + info + _element(_TRACKS, track)


def _vp8(pixels: Pixels) -> bytes:
    try:
        webp = cv2.imencode(".webp", pixels, [cv2.IMWRITE_WEBP_QUALITY, _QUALITY])[1].tobytes()
    except cv2.error:
        webp = b""
    if webp[8:16] != b"WEBPVP8 ":
        raise InputError("the video needs an OpenCV that writes WebP, as pip's and apt's do")
    return webp[_WEBP_HEADER : _WEBP_HEADER + int.from_bytes(webp[16:_WEBP_HEADER], "little")]


def _element(name: int, *parts: bytes | int) -> bytes:
    content = b"".join(part.to_bytes(8, "big") if isinstance(part, int) else part for part in parts)
    return _id(name) + _size(len(content)) + content


def _id(name: int) -> bytes:
    return name.to_bytes((name.bit_length() + 7) // 8, "big")


def _size(length: int) -> bytes:
    return (1 << 56 | length).to_bytes(8, "big")
