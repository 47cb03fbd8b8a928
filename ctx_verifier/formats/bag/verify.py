"""Copying a bag, with the node's answers to its detections added."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from tqdm import tqdm

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag import BagOptions
from ctx_verifier.formats.bag.files import QOS, Record
from ctx_verifier.formats.bag.message_types import RELIABLE
from ctx_verifier.formats.bag.read import Bag, open_bag
from ctx_verifier.formats.bag.write import create_bag
from ctx_verifier.messages.codec import NANOSECONDS
from ctx_verifier.messages.stream import Answer, MessageVerifier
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
        counts = answer.count_boxes()
        self.frames += 1
        self.boxes += counts.total
        self.kept += counts.total - counts.pruned
        self.passed += counts.passed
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
        verified, rejected = _output_topics(bag, options.output_namespace)
        messages = MessageVerifier(
            verifier, options.class_names, options.network, options.camera, bag.codec(topic)
        )
        info_topics = bag.describe(messages.stream, topic, options)
        summary = BagSummary(topic)
        with create_bag(target, bag.layout) as writer:
            answers = replace(
                bag.topics[topic], metadata=bag.topics[topic].metadata | {QOS: RELIABLE}
            )
            for name, described in (bag.topics | {verified: answers, rejected: answers}).items():
                writer.add_topic(name, described)
            for extra in bag.extras():
                writer.add_extra(extra)
            for record in tqdm(
                bag.records(bag.topics),
                "verifying",
                sum(map(bag.count, bag.topics)),
                leave=False,
                unit="message",
                disable=not progress,
            ):
                writer.write(record)
                if record.topic == topic:
                    answer = messages.answer(record.data, record.time / NANOSECONDS)
                    writer.write(Record(verified, record.time, answer.verified))
                    writer.write(Record(rejected, record.time, answer.rejected))
                    summary.add(answer)
                elif record.topic in info_topics:
                    bag.take_info(messages.stream, record)
    return summary


def _output_topics(bag: Bag, namespace: str) -> list[str]:
    if not re.fullmatch(r"/?([A-Za-z_]\w*/)*[A-Za-z_]\w*/?", namespace, re.ASCII):
        raise InputError(f"--output-namespace needs a ROS name such as /left, not {namespace!r}")
    topics = [f"/{namespace.strip('/')}/{name}" for name in ("detections", "rejected")]
    for topic in topics:
        if topic in bag.topics:
            raise InputError(f"{bag.path}: has {topic} already; give another --output-namespace")
    return topics
