"""From a serialised message to its serialised answers. The node and bags share it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats, Pixels
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Detections, Verdict
from ctx_verifier.messages import cdr
from ctx_verifier.messages.cameras import Cameras
from ctx_verifier.messages.codec import Codec, Message
from ctx_verifier.messages.dialect import NetworkInput
from ctx_verifier.messages.stream import DetectionStream, ImageAt, Reading, SceneOf
from ctx_verifier.notices import Notice, NotVerified
from ctx_verifier.verifier import Verifier

REASON_PREFIX = "rejected: "  # Sets a reason apart from any class name.


class BoxCounts(NamedTuple):
    """What became of a message's boxes. A rejected box is pruned unless pruning is off."""

    total: int
    passed: int
    rejected: int = 0
    pruned: int = 0


@dataclass(eq=False)
class Answer:
    """What becomes of one message.

    verified: the bytes to publish.
    message: None when the bytes could not be decoded.
    verdict: on all its boxes; None when it never reached the verifier, and `notices` says why.
    frames: each camera's part of it, and the verdict on that.
    fault: True when it passed due to an error, rather than to input that does not fit.
    """

    codec: Codec
    verified: bytes
    notices: tuple[Notice, ...]
    message: Message | None = None
    verdict: Verdict | None = None
    frames: Sequence[tuple[Reading, Verdict]] = ()
    fault: bool = False

    @property
    def rejected(self) -> bytes:
        """The message of the rejected boxes, with their reasons if its type has room for them."""
        if not (self.codec.annotate and self.verdict and self.verdict.reasons):
            return self.rejected_without_reasons
        notes = [REASON_PREFIX + reason for reason in self.verdict.reasons.values()]
        return self.codec.annotate(self.rejected_without_reasons, notes)

    @property
    def rejected_without_reasons(self) -> bytes:
        """The same without the reasons, whose working out takes time and may fail."""
        if self.message is None:
            return self.codec.empty
        if self.verdict is None:
            scores = self.message.scores
            return self.message.rewrite(scores, np.zeros(len(scores), bool))
        return self.message.rewrite(self.verdict.scores, self.verdict.rejected)

    def count_boxes(self) -> BoxCounts:
        """How many boxes there were, and what became of them."""
        total = 0 if self.message is None else len(self.message.scores)
        if self.verdict is None:
            return BoxCounts(total, passed=total)
        return BoxCounts(
            total,
            passed=total - int(np.count_nonzero(self.verdict.judged)),
            rejected=int(np.count_nonzero(self.verdict.rejected)),
            pruned=total - int(np.count_nonzero(self.verdict.keep)),
        )


class MessageVerifier:
    """Answers each serialised message of one `stream`, whatever it holds.

    codec: may be changed.
    classify: gives the scene probabilities of a message's own image, for a model with a scene term.
    """

    def __init__(
        self,
        verifier: Verifier,
        class_names: Mapping[int, str] | None = None,
        network: NetworkInput | None = None,
        cameras: Cameras | None = None,
        codec: Codec = cdr.CODEC,
        classify: Callable[[Pixels], Floats] | None = None,
    ) -> None:
        self.verifier, self.codec = verifier, codec
        self._classify = classify
        self.stream = DetectionStream(class_names, network, cameras, verifier.model.classes)

    def answer(
        self,
        data: bytes,
        arrival: float | None = None,
        scene_of: SceneOf | None = None,
        image_at: ImageAt | None = None,
    ) -> Answer:
        """Verify one message. Never raises: what cannot be judged passes unchanged.

        `image_at` is asked only if the image can be evidence, as decoding it takes time.
        """
        message = None
        try:
            message = self.codec.decode(data)
            looks = self.verifier.uses_appearance or self._classify
            readings = self.stream.read(message, arrival, scene_of, image_at if looks else None)
            frames = [(reading, self._verify(reading)) for reading in readings]
            verdict = _whole_verdict(message, frames)
            verified = message.rewrite(verdict.scores, verdict.keep)
            return Answer(self.codec, verified, verdict.notices, message, verdict, frames)
        except InputError as error:
            reason = f"a message passed unchanged: {error}"
        except Exception as error:  # a planner needs its boxes more than it needs our verdict
            self.verifier.reset()
            reason = f"a message passed unchanged after a fault: {error!r}"
        return Answer(self.codec, data, (NotVerified(reason),), message, fault=True)

    def pass_on(self, data: bytes, reason: str) -> Answer:
        """Answer a message without judging it."""
        try:
            return Answer(self.codec, data, (NotVerified(reason),), self.codec.decode(data))
        except InputError:
            return self.answer(data)

    def _verify(self, reading: Reading) -> Verdict:
        frame = reading.frame
        if not reading.usable:
            return Verdict.unchanged(frame.detections, reading.problems)
        if self._classify and frame.image is not None:
            frame = replace(frame, scene=self._classify(frame.image))
        verdict = self.verifier.verify(frame)
        verdict.notices = reading.problems + verdict.notices
        return verdict


def _whole_verdict(message: Message, frames: list[tuple[Reading, Verdict]]) -> Verdict:
    reading, verdict = frames[0]
    if reading.part.rows is None:
        return verdict
    parts = [(reading.part.rows or [], verdict) for reading, verdict in frames]
    names = {
        row: name
        for rows, each in parts
        for row, name in zip(rows, each.input.classes, strict=True)
    }
    classes = [names[row] for row in range(len(names))]
    return Verdict.joined(Detections(message.boxes, message.scores, classes), parts)
