"""Copying a bag, with the node's answers to its detections added."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import Bag, open_bag
from ctx_verifier.formats.bag_follower import Follower
from ctx_verifier.formats.bag_options import BagOptions
from ctx_verifier.formats.bag_types import RELIABLE
from ctx_verifier.formats.bag_writer import create_bag
from ctx_verifier.formats.cdr import NANOSECONDS
from ctx_verifier.formats.messages import Answer, MessageVerifier
from ctx_verifier.notices import Notice
from ctx_verifier.verifier import Verifier


@dataclass
class BagSummary:
    """What became of a topic's boxes.

    passed: the boxes that could not be judged; they are among the kept.
    notices: in how many frames each notice came up.
    """

    topic: str
    frames: int = 0
    boxes: int = 0
    kept: int = 0
    passed: int = 0
    notices: Counter[Notice] = field(default_factory=Counter)

    def add(self, answer: Answer) -> None:
        """Count one more frame."""
        boxes = len(answer.message.scores) if answer.message else 0
        verdict = answer.verdict
        self.frames += 1
        self.boxes += boxes
        self.kept += int(np.count_nonzero(verdict.keep)) if verdict else boxes
        self.passed += boxes - (int(np.count_nonzero(verdict.judged)) if verdict else 0)
        self.notices.update(answer.notices)


def verify_bag(
    source: Path,
    target: Path,
    verifier: Verifier,
    options: BagOptions | None = None,
    progress: bool = False,
) -> BagSummary:
    """Copy a bag message by message, and follow each detection message with its answers."""
    options = options or BagOptions()
    verifier.reset()
    with open_bag(source) as bag:
        topic = bag.detection_topic(options.topic)
        outputs = _output_topics(bag, options.output_namespace)
        node = MessageVerifier(verifier, options.class_names, options.network, options.camera)
        follower = Follower(bag, topic, options, node.reader)
        summary = BagSummary(topic)
        bag.warn_of_attachments()
        with create_bag(target, bag.layout) as writer:
            copies = {name: writer.add_like(old, name) for name, old in bag.connections.items()}
            answers = copies[topic]._replace(ext=RELIABLE)
            verified, rejected = (writer.add_like(answers, name) for name in outputs)
            for name, time, data in tqdm(
                bag.messages(copies),
                "verifying",
                sum(map(bag.count, copies)),
                leave=False,
                unit="message",
                disable=not progress,
            ):
                writer.write(copies[name], time, data)
                if name == topic:
                    answer = node.answer(data, time / NANOSECONDS)
                    writer.write(verified, time, answer.verified)
                    writer.write(rejected, time, answer.rejected)
                    summary.add(answer)
                elif name in follower.topics:
                    follower.follow(name, data)
    return summary


def _output_topics(bag: Bag, namespace: str) -> list[str]:
    if not re.fullmatch(r"/?([A-Za-z_]\w*/)*[A-Za-z_]\w*/?", namespace, re.ASCII):
        raise InputError(f"--output-namespace needs a ROS name such as /left, not {namespace!r}")
    topics = [f"/{namespace.strip('/')}/{name}" for name in ("detections", "rejected")]
    for topic in topics:
        if topic in bag.connections:
            raise InputError(f"{bag.path}: has {topic} already; give another --output-namespace")
    return topics
