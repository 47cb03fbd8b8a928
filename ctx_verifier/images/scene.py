"""Scene probabilities from any ONNX image classifier (Inoue et al. use Places-CNN)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctx_verifier.arrays import Floats, Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.images.ahead import read_ahead
from ctx_verifier.recordings import Recording

# The input of a network that was trained on ImageNet or Places: its size, and its RGB statistics.
_SIDE = 224
_MEAN = np.array([0.485, 0.456, 0.406], dtype=np.float32)[:, None, None]
_DEVIATION = np.array([0.229, 0.224, 0.225], dtype=np.float32)[:, None, None]


class SceneClassifier:
    """Maps a BGR image to class probabilities. Use it from one thread at a time.

    The network takes one 3 x 224 x 224 RGB image with ImageNet's normalisation, and gives logits or
    probabilities. `size` is its number of classes.
    """

    def __init__(self, onnx_path: str | Path) -> None:
        import cv2

        content = np.frombuffer(Path(onnx_path).read_bytes(), dtype=np.uint8)
        try:
            self._network = cv2.dnn.readNetFromONNX(content)
            self.size = len(self(np.zeros((_SIDE, _SIDE, 3), dtype=np.uint8)))
        except cv2.error as error:
            raise InputError(
                f"{onnx_path}: not an ONNX classifier that OpenCV can run on a "
                f"1x3x{_SIDE}x{_SIDE} image ({' '.join(str(error.err).split())})"
            ) from error

    def __call__(self, image: Pixels) -> Floats:
        """(size,) probabilities for a whole (height, width, 3) 8-bit BGR image."""
        import cv2

        small = cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        rgb = small.transpose(2, 0, 1)[::-1] / np.float32(255)
        self._network.setInput(np.ascontiguousarray((rgb - _MEAN) / _DEVIATION)[None])
        output: Floats = self._network.forward().ravel().astype(np.float64)
        if output.min() < 0 or abs(output.sum() - 1) > 1e-3:  # logits
            output = np.exp(output - output.max())
        return output / float(output.sum())


def with_scenes(
    recordings: Sequence[Recording],
    classify: Callable[[Pixels], Floats],
    *,
    progress: bool = False,
) -> list[Recording]:
    """The recordings with the scene probabilities of every frame that has a box and an image."""
    from tqdm import tqdm  # here, as the node has no use for it

    classified = []
    for recording in recordings:
        shots = zip(recording.frames, read_ahead(recording.frames_with_images()), strict=True)
        frames = [
            frame if shot.image is None else replace(frame, scene=classify(shot.image))
            for frame, shot in tqdm(
                shots, "scenes", len(recording.frames), leave=False, disable=not progress
            )
        ]
        classified.append(replace(recording, frames=frames))
    return classified
