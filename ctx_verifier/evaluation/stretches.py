"""Evenly spaced stretches of recordings whose images would take too long to verify in full."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ctx_verifier.frames import KITTI_CAMERA, Detections, Frame
from ctx_verifier.recordings import Recording

# Time is estimated and not measured, so that every machine gives the same page. The costs are of
# one core, with a dozen boxes a frame and JPEG images.
_MAX_SECONDS = 32.0
_SECONDS_PER_FRAME, _SECONDS_PER_PIXEL = 2.5e-3, 4e-9
_STRETCH = 150  # Frames. Fewer spread the sample more evenly, and cut more tracks short.


def in_stretches(recordings: Sequence[Recording]) -> tuple[list[Recording], int]:
    """The recordings with no boxes outside the stretches, and the count of frames inside them.

    Every frame keeps its index, so a box is found at the same place in the whole recording.
    """
    seconds = sum(_cost(frame) for each in recordings if each.images for frame in each.frames)
    share = min(_MAX_SECONDS / seconds, 1) if seconds else 1
    thinned, nothing, position, inside = [], Detections([], [], []), 0, 0
    for recording in recordings:
        frames = []
        for frame in recording.frames:
            chosen = (position // _STRETCH * share) % 1 < share
            frames.append(frame if chosen else replace(frame, detections=nothing))
            position, inside = position + 1, inside + chosen
        thinned.append(replace(recording, frames=frames))
    return thinned, inside


def _cost(frame: Frame) -> float:
    camera = frame.camera or KITTI_CAMERA
    seconds = _SECONDS_PER_FRAME + _SECONDS_PER_PIXEL * camera.width * camera.height
    return seconds if len(frame.detections) else 0
