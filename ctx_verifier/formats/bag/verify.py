"""Copying a bag, with the node's answers to its detections added."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tqdm import tqdm

from ctx_verifier.arrays import Floats, Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.summary import Summary
from ctx_verifier.formats.bag import BagOptions
from ctx_verifier.formats.bag.files import QOS, Record
from ctx_verifier.formats.bag.images import record_pixels, warn_of_missing
from ctx_verifier.formats.bag.message_types import RELIABLE
from ctx_verifier.formats.bag.rig import Rig
from ctx_verifier.formats.bag.topics import Bag, open_bag
from ctx_verifier.formats.bag.write import create_bag
from ctx_verifier.messages.answers import Answer, MessageVerifier
from ctx_verifier.messages.codec import NANOSECONDS
from ctx_verifier.messages.stream import ImageAt
from ctx_verifier.notices import Notice
from ctx_verifier.verifier import Verifier


@dataclass
class BagSummary:
    """What became of a topic's boxes.

    passed: the boxes that could not be judged; they are among the kept.
    looked: the frames in which pixels were evidence.
    notices: in how many frames each notice came up.
    classes: of the messages that reached the verifier.
    """

    topic: str
    frame_ids: list[str]
    frames: int = 0
    boxes: int = 0
    kept: int = 0
    passed: int = 0
    looked: int = 0
    notices: Counter[Notice] = field(default_factory=Counter)
    classes: Summary = field(default_factory=Summary)

    def add(self, answer: Answer) -> None:
        """Count one more message. It has a frame for each of its cameras."""
        counts = answer.count_boxes()
        self.frames += len(answer.frames) or 1
        self.boxes += counts.total
        self.kept += counts.total - counts.pruned
        self.passed += counts.passed
        self.looked += sum(bool(verdict.looked.any()) for _, verdict in answer.frames)
        self.notices.update(answer.notices)
        if answer.verdict:
            self.classes.count(answer.verdict)
            self.classes.explain(answer.verdict)


def verify_bag(
    source: Path,
    target: Path,
    verifier: Verifier,
    options: BagOptions | None = None,
    progress: bool = False,
    classify: Callable[[Pixels], Floats] | None = None,
) -> BagSummary:
    """Copy a bag message by message, and follow each detection message with its answers.

    classify: gives an image's scene probabilities, for a model with a scene term.
    """
    options = options or BagOptions()
    if options.frame_id is not None:
        raise InputError("a bag is verified with all its cameras, so leave --frame-id out")
    verifier.reset()
    with open_bag(source) as bag:
        rig = Rig(bag, options)
        topic = rig.topic
        verified, rejected = _output_topics(bag, options.output_namespace)
        messages = MessageVerifier(
            verifier, options.class_names, options.network, rig.cameras, rig.codec, classify
        )
        wanted = options.use_images and (verifier.uses_appearance or classify)
        feeds = rig.image_feeds() if wanted else {}
        if classify and not feeds:
            raise InputError(f"{source}: has no images for the model's scene term")
        info_topics = rig.describe(messages.stream)
        summary = BagSummary(topic, rig.names)
        with_boxes, without_image = Counter[str](), Counter[str]()

        def answer(record: Record, images: dict[str, Record]) -> tuple[bytes, bytes]:
            """Only the bytes outlive it, and not the decoded images."""
            arrival = record.time / NANOSECONDS
            given = messages.answer(record.data, arrival, None, _decoder(bag, images))
            summary.add(given)
            for reading, verdict in given.frames:
                if len(verdict.scores) and (name := reading.part.frame_id) in feeds:
                    with_boxes[name] += 1
                    without_image[name] += name not in images
            return given.verified, given.rejected

        with create_bag(target, bag.layout) as writer:
            answers = replace(
                bag.topics[topic], metadata=bag.topics[topic].metadata | {QOS: RELIABLE}
            )
            for name, described in (bag.topics | {verified: answers, rejected: answers}).items():
                writer.add_topic(name, described)
            for extra in bag.extras():
                writer.add_extra(extra)
            for record, images in tqdm(
                rig.records(bag.topics, feeds),
                "verifying",
                sum(map(bag.count, bag.topics)),
                leave=False,
                unit="message",
                disable=not progress,
            ):
                writer.write(record)
                if record.topic == topic:
                    kept, pruned = answer(record, images)
                    writer.write(Record(verified, record.time, kept))
                    writer.write(Record(rejected, record.time, pruned))
                elif record.topic in info_topics:
                    bag.take_info(messages.stream, record)
    for name, feed in feeds.items():
        warn_of_missing(source, feed, without_image[name], with_boxes[name])
    return summary


def _decoder(bag: Bag, images: dict[str, Record]) -> ImageAt:
    """Decodes a camera's image if the verifier asks for it."""

    def image_at(frame_id: str, _: int) -> Pixels | None:
        image = images.get(frame_id)
        return record_pixels(image, bag.topics[image.topic].type) if image else None

    return image_at


def _output_topics(bag: Bag, namespace: str) -> list[str]:
    if not re.fullmatch(r"/?([A-Za-z_]\w*/)*[A-Za-z_]\w*/?", namespace, re.ASCII):
        raise InputError(f"--output-namespace needs a ROS name such as /left, not {namespace!r}")
    topics = [f"/{namespace.strip('/')}/{name}" for name in ("detections", "rejected")]
    for topic in topics:
        if topic in bag.topics:
            raise InputError(f"{bag.path}: has {topic} already; give another --output-namespace")
    return topics
