"""The raw encodings of sensor_msgs/Image. This needs no ROS, so that bags and the node share it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ctx_verifier.arrays import Pixels


class _Encoding(NamedTuple):
    """conversion: OpenCV's name for the way to BGR. rows: those stored for each of the picture."""

    channels: int
    conversion: str | None
    sample_bytes: int = 1
    rows: float = 1


_COLOURS = {
    "mono": (1, "GRAY2BGR"),
    "bgr": (3, None),
    "rgb": (3, "RGB2BGR"),
    "bgra": (4, "BGRA2BGR"),
    "rgba": (4, "RGBA2BGR"),
    # OpenCV names a Bayer pattern by its second row.
    "bayer_rggb": (1, "BayerBG2BGR"),
    "bayer_bggr": (1, "BayerRG2BGR"),
    "bayer_gbrg": (1, "BayerGR2BGR"),
    "bayer_grbg": (1, "BayerGB2BGR"),
}
ENCODINGS = {
    f"{name}{8 * size}": _Encoding(channels, conversion, size)
    for name, (channels, conversion) in _COLOURS.items()
    for size in (1, 2)
}
ENCODINGS |= {
    # What cv_bridge calls an OpenCV image whose colours were not named.
    "8UC1": ENCODINGS["mono8"],
    "8UC3": ENCODINGS["bgr8"],
    "8UC4": ENCODINGS["bgra8"],
    **dict.fromkeys(("uyvy", "yuv422"), _Encoding(2, "YUV2BGR_UYVY")),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), _Encoding(2, "YUV2BGR_YUY2")),
    "nv12": _Encoding(1, "YUV2BGR_NV12", rows=1.5),
    "nv21": _Encoding(1, "YUV2BGR_NV21", rows=1.5),
}


def raw_pixels(message: Any) -> Pixels:
    """An Image as 8-bit BGR, which may share its memory. Raises ValueError or cv2.error."""
    import cv2

    if message.encoding not in ENCODINGS:
        raise ValueError("that is no known encoding of a colour or grey picture")
    channels, conversion, sample_bytes, rows = ENCODINGS[message.encoding]
    height, row_bytes = int(message.height * rows), message.width * channels * sample_bytes
    step, data = max(message.step, row_bytes), np.frombuffer(message.data, np.uint8)
    if not 0 < height * step <= len(data) or not row_bytes:
        raise ValueError(f"its {len(data)} bytes are not {message.width}x{message.height} pixels")
    samples: Any = data[: height * step].reshape(height, step)[:, :row_bytes]
    if sample_bytes == 2:
        wide = np.ascontiguousarray(samples).view(">u2" if message.is_bigendian else "<u2")
        samples = cv2.convertScaleAbs(wide.astype(np.uint16, copy=False), alpha=255 / 65535)
    samples = samples.reshape(height, message.width, channels)
    if conversion:
        samples = cv2.cvtColor(samples, getattr(cv2, f"COLOR_{conversion}"))
    return np.ascontiguousarray(samples)
