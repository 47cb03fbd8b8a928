from types import SimpleNamespace

import numpy as np
import pytest

from support.needs import need

need("cv2")
import cv2

from ctx_verifier import InputError
from ctx_verifier.images.decode import message_pixels
from ctx_verifier.images.encodings import ENCODINGS

HEIGHT, WIDTH = 6, 8
COLOUR = np.full((HEIGHT, WIDTH, 3), [40, 120, 200], np.uint8)


def image(encoding, rows, big_endian=False, **changes):
    rows = np.ascontiguousarray(rows).reshape(len(rows), -1).view(np.uint8)
    fields = {"height": HEIGHT, "width": WIDTH, "step": rows.shape[1], "data": rows.tobytes()}
    return SimpleNamespace(encoding=encoding, is_bigendian=big_endian, **fields | changes)


def noise(encoding):
    channels, _, size, rows = ENCODINGS[encoding]
    shape = int(HEIGHT * rows), WIDTH * channels * size
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(
    "name", ["bgr", "rgb", "bgra", "rgba", "bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg"]
)
def test_colours_are_where_the_name_says(name, bits):
    samples = [{"b": 40, "g": 120, "r": 200, "a": 255}[c] for c in name.removeprefix("bayer_")]
    if name.startswith("bayer"):
        rows = np.tile(np.reshape(samples, (2, 2)), (HEIGHT // 2, WIDTH // 2))
    else:
        rows = np.tile(samples, (HEIGHT, WIDTH))
    rows = rows.astype(np.uint8) if bits == 8 else (257 * rows).astype("<u2")
    np.testing.assert_array_equal(message_pixels(image(f"{name}{bits}", rows)), COLOUR)


@pytest.mark.parametrize(
    ("encoding", "order"),
    [("uyvy", "uyvy"), ("yuv422", "uyvy"), ("yuyv", "yuyv"), ("yuv422_yuy2", "yuyv")],
)
def test_packed_colours_are_in_their_order(encoding, order):
    planes = cv2.cvtColor(COLOUR, cv2.COLOR_BGR2YUV_I420)
    value = {"y": planes[0, 0], "u": planes[HEIGHT, 0], "v": planes[-1, -1]}
    rows = np.tile([value[letter] for letter in order], (HEIGHT, WIDTH // 2))
    np.testing.assert_allclose(message_pixels(image(encoding, rows)), COLOUR, atol=2)


@pytest.mark.parametrize("encoding", sorted(ENCODINGS))
def test_padding_after_each_row_is_left_out(encoding):
    plain = message_pixels(image(encoding, noise(encoding)))
    padded = message_pixels(image(encoding, np.pad(noise(encoding), [(0, 0), (0, 3)])))
    assert (plain.shape, plain.dtype) == ((HEIGHT, WIDTH, 3), np.uint8)
    np.testing.assert_array_equal(padded, plain)


@pytest.mark.parametrize("order", "<>")
def test_sixteen_bits_come_in_either_byte_order(order):
    wide = (COLOUR.astype(int) * 256 + 128).astype(f"{order}u2")
    np.testing.assert_array_equal(message_pixels(image("bgr16", wide, order == ">")), COLOUR)


@pytest.mark.parametrize(("encoding", "order"), [("nv12", 1), ("nv21", -1)])
def test_planar_colours_are_in_their_order(encoding, order):
    planes = cv2.cvtColor(COLOUR, cv2.COLOR_BGR2YUV_I420)
    chroma = planes[HEIGHT:].reshape(2, -1)[::order].T.reshape(-1, WIDTH)
    found = message_pixels(image(encoding, np.vstack([planes[:HEIGHT], chroma])))
    np.testing.assert_allclose(found, COLOUR, atol=2)


@pytest.mark.parametrize(
    ("encoding", "changes"),
    [("16UC1", {}), ("bgr8", {"height": 7}), ("bgr8", {"width": 0}), ("nv12", {"height": 0})],
)
def test_what_is_no_picture_is_named(encoding, changes):
    with pytest.raises(InputError, match=f"in '{encoding}' cannot be read"):
        message_pixels(image(encoding, COLOUR, **changes))
