"""A bag's detections as a recording, for training and evaluation."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ctx_verifier.errors import InputError
from ctx_verifier.formats import cdr
from ctx_verifier.formats.bag import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, Bag, open_bag
from ctx_verifier.formats.bag_follower import Follower
from ctx_verifier.formats.bag_numbering import number_frames
from ctx_verifier.formats.bag_options import BagOptions
from ctx_verifier.formats.bag_paths import bag_name
from ctx_verifier.formats.messages import FrameReader
from ctx_verifier.formats.read_options import with_options
from ctx_verifier.frames import Detections, Frame
from ctx_verifier.recordings import Recording

_log = logging.getLogger(__name__)


def read_bag(path: Path, options: BagOptions | None = None, numbered: bool = False) -> Recording:
    """One frame for each detection message or, if `numbered`, for each frame that labels count."""
    options = options or BagOptions()
    with open_bag(path) as bag:
        topic = bag.detection_topic(options.topic)
        frames, stamps = _read_frames(bag, topic, options)
        if numbered and not options.frame_per_message:
            clocks = _camera_stamps(bag, bag.camera_topics(topic, options.camera_topic))
            try:
                frames = _with_empty_frames(frames, number_frames(stamps, clocks))
            except InputError as error:
                raise InputError(f"{path}: {topic}: {error}") from None
    return Recording(bag_name(path), frames, frame_names=[str(n) for n in range(len(frames))])


def _read_frames(bag: Bag, topic: str, options: BagOptions) -> tuple[list[Frame], list[int]]:
    """The frames, and their stamps in nanoseconds: the receive times, if no stamp is set."""
    reader = FrameReader(options.class_names, options.network, options.camera)
    follower = Follower(bag, topic, options, reader)
    frames: list[Frame] = []
    notices: set[str] = set()
    stamps, times = [], []
    for name, time, data in bag.messages([topic, *follower.topics]):
        if name != topic:
            follower.follow(name, data)
            continue
        try:
            message = cdr.decode(data)
            reading = reader.read(message, time / cdr.NANOSECONDS)
            if not reading.usable:
                raise InputError(with_options("; ".join(reading.notices)))
        except InputError as error:
            raise InputError(f"{bag.path}: {topic}: message {len(frames)}: {error}") from None
        frames.append(_scored(reading.frame))
        stamps.append(message.stamp_ns)
        times.append(time)
        notices.update(reading.notices)
    for notice in sorted(notices):
        _log.warning("%s: %s", bag.path, with_options(notice))
    return frames, stamps if any(stamps) else times


def _scored(frame: Frame) -> Frame:
    """The frame without the detections that have no hypothesis, or a NaN, as no file has those."""
    found = frame.detections
    finite = np.isfinite(found.scores) & np.isfinite(found.boxes).all(axis=1)
    return frame if finite.all() else replace(frame, detections=found.select(finite))


def _camera_stamps(bag: Bag, camera: dict[str, str]) -> list[list[int]]:
    kinds = (IMAGE, COMPRESSED_IMAGE, CAMERA_INFO)
    stamps: dict[str, list[int]] = {camera[kind]: [] for kind in kinds if kind in camera}
    for topic, _, data in bag.messages(stamps):
        stamps[topic].append(_nanoseconds(bag.parse(topic, data).header.stamp))
    return list(stamps.values())


def _nanoseconds(stamp: Any) -> int:
    return int(stamp.sec * cdr.NANOSECONDS + stamp.nanosec)


def _with_empty_frames(frames: list[Frame], numbered: list[tuple[int | None, int]]) -> list[Frame]:
    nothing, last, filled = Detections([], [], []), frames[0], []
    for index, stamp in numbered:
        if index is None:
            last = Frame(nothing, last.camera, stamp / cdr.NANOSECONDS)
        else:
            last = frames[index]
        filled.append(last)
    return filled
