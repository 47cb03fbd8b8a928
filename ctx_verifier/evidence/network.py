"""The appearance network: from the crop around a box to an embedding, in NumPy.

It has plain convolutions only, so each layer is one matrix product. That runs as fast as OpenCV's
own runner, needs nothing that rosdep lacks, and keeps the model a file of plain arrays.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Pixels

CONTEXT = 1.5  # A crop spans this many times its box, so the network sees where the object ends.
# Grey levels added to a crop's contrast before dividing by it, so that noise is not blown up.
_CONTRAST_FLOOR = 4.0
# Grey levels. A flatter crop is mostly noise, in which the network misses real objects.
_MIN_CONTRAST = 8.0
# A crop's second differences, as a share of its contrast. Under 1% of real crops have less.
_MIN_SHARPNESS = 0.3
# What the network answers for each kind of object, as log odds: whether the box covers one, its
# IoU with it, and whether it lies inside one.
ANSWERS = COVERS, FIT, INSIDE = range(3)


def crops_of(image: Pixels, boxes: Floats, side: int) -> Pixels:
    """(n, side, side, 3) the surroundings of (n, 4) boxes, stretched to squares."""
    import cv2  # Here, as verifying boxes alone must not need it.

    crops = np.empty((len(boxes), side, side, 3), np.uint8)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for crop, (x1, y1, x2, y2) in zip(crops, boxes.tolist(), strict=True):
        width, height = CONTEXT * (x2 - x1), CONTEXT * (y2 - y1)
        # A large box is sampled twice as finely and averaged, which spares most of the aliasing.
        size = 2 * side if max(width, height) > 2 * side else side
        left, top = (x1 + x2 - width + width / size - 1), (y1 + y2 - height + height / size - 1)
        to_image = np.array([[width / size, 0, left / 2], [0, height / size, top / 2]])
        sampled = cv2.warpAffine(image, to_image, (size, size), None, flags, cv2.BORDER_REPLICATE)
        sampled = sampled if size == side else cv2.resize(sampled, (side, side))
        crop[:] = sampled.reshape(side, side, -1)  # Grey goes into all three colours.
    return crops


def standardised(crops: Pixels) -> tuple[Floats, Floats]:
    """Crops with brightness and contrast taken out, and (n,) that contrast in grey levels."""
    values = crops.reshape(len(crops), -1).astype(np.float32)
    values -= values.mean(axis=1, keepdims=True)
    contrast = np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1])
    values /= (contrast + _CONTRAST_FLOOR)[:, None]
    return values.reshape(crops.shape), contrast


def legible(crops: Floats, contrast: Floats) -> Bools:
    """(n,) the standardised crops that are neither flat nor badly blurred.

    The network takes a blur for nothing, and a self-check on large, sure boxes would not show it.
    """
    green = crops[:, ::2, ::2, 1]
    green = green - green.mean(axis=(1, 2), keepdims=True)
    both_ways = np.array([green, green.transpose(0, 2, 1)])
    bends = both_ways[:, :, 2:] + both_ways[:, :, :-2] - 2 * both_ways[:, :, 1:-1]
    # Along the sharper axis, as stretching a thin box to a square blurs the other.
    detail = (bends * bends).mean(axis=(2, 3)).max(axis=0)
    sharp: Bools = detail > _MIN_SHARPNESS**2 * (green * green).mean(axis=(1, 2))
    return sharp & (contrast >= _MIN_CONTRAST)


@dataclass(frozen=True, eq=False)
class Network:
    """Convolutions, each followed by a ReLU. The last spans what is left of the crop.

    side: of a crop, in pixels.
    kernels: (size, size, inputs, outputs) for each layer; the first reads blue, green and red.
    kinds: the kinds of object that it was taught, each as the classes that belong to it.
    readout: (d + 1, kinds, 3) from an embedding and a constant 1 to the ANSWERS.
    """

    side: int
    kernels: tuple[Floats, ...]
    biases: tuple[Floats, ...]
    strides: tuple[int, ...]
    paddings: tuple[int, ...]
    kinds: tuple[tuple[str, ...], ...]
    readout: Floats

    @cached_property
    def _layers(self) -> list[tuple[Floats, Floats, int, int, int]]:
        """Files hold half precision, which no processor multiplies quickly."""
        return [
            (kernel.reshape(-1, len(bias)).astype(np.float32), bias, len(kernel), stride, padding)
            for kernel, bias, stride, padding in zip(
                self.kernels, self.biases, self.strides, self.paddings, strict=True
            )
        ]

    @property
    def width(self) -> int:
        """The length d of an embedding."""
        return len(self.biases[-1])

    def embed(self, crops: Floats) -> Floats:
        """(n, d) for (n, side, side, 3) standardised crops."""
        values = crops
        for weights, bias, size, stride, padding in self._layers:
            windows = _windows(values, size, stride, padding)
            values = windows.reshape(-1, len(weights)).dot(weights)
            values += bias
            values = np.maximum(values, 0, out=values).reshape(*windows.shape[:3], -1)
        return values.reshape(len(crops), -1)


def _windows(values: Floats, size: int, stride: int, padding: int) -> Floats:
    """(n, rows, columns, size, size * channels) a view of what a kernel sees at each place."""
    count, side, _, channels = values.shape
    if padding:
        side += 2 * padding
        padded: Any = np.zeros((count, side, side, channels), np.float32)
        padded[:, padding:-padding, padding:-padding] = values
        values = padded
    places = (side - size) // stride + 1
    crop, row, column, item = values.strides
    shape = (count, places, places, size, size * channels)
    steps = (crop, row * stride, column * stride, row, item)
    return np.ndarray(shape, np.float32, values, 0, steps)
