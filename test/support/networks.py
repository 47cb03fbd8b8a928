"""A network that can be worked out by hand: it takes red for a car, and blue for a pedestrian."""

import numpy as np

from ctx_verifier.evidence.network import Network

SIDE = 12
RED, BLUE, GREEN = (0, 0, 255), (255, 0, 0), (0, 255, 0)


def colour_network():
    """Its embedding is how far the box's blue, green and red are above the crop's average."""
    kernel = np.zeros((SIDE, SIDE, 3, 3), np.float32)
    kernel[2:-2, 2:-2] = np.eye(3) / (SIDE - 4) ** 2
    readout = np.zeros((4, 2, 3), np.float32)
    readout[2, 0], readout[0, 1], readout[3] = 8, 8, -5
    kinds = (("car",), ("pedestrian",))
    return Network(SIDE, (kernel,), (np.zeros(3, np.float32),), (1,), (0,), kinds, readout)


def painted(boxes, colours, size=(375, 1242)):
    """Filled boxes on a dark, lightly striped ground."""
    image = np.full((*size, 3), 20, np.uint8)
    image[::4] = 50
    corners = np.maximum(np.array(boxes, int).reshape(-1, 4), 0)
    for (x1, y1, x2, y2), colour in zip(corners, colours, strict=True):
        image[y1:y2, x1:x2] = colour
    return image


def picture_of(labels):
    return painted(
        labels.boxes, [RED if name.lower() == "car" else BLUE for name in labels.classes]
    )
