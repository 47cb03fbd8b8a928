"""Listens to what goes into the verifier and what comes out, and tells the source when to go on."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import rclpy

from ctx_verifier.demo.messages import COMPRESSED, DETECTIONS, IMAGE, RECORDED, TYPES, stamp_of
from ctx_verifier.images.overlay import Pixels
from ctx_verifier.messages.cdr import NANOSECONDS
from ctx_verifier.ros.inlet import RELIABLE
from ctx_verifier.ros.pictures import Converter

_TOPICS = (DETECTIONS, "ctx_verifier/detections", "ctx_verifier/rejected")
_OVERLAY = "ctx_verifier/image"
_DEPTH = 30
_POLL_SECONDS = 0.05
# Not every frame of a bag has an image, so an overlay is worth only a short wait, a few times.
_OVERLAY_SECONDS = 2.0
_OVERLAYS_MISSED = 3


class Recorder:
    """Hands on the bytes of each frame's input, kept and rejected boxes, and each overlay.

    image_listeners: how many processes take the images; the source starts once all are in sight.
    """

    def __init__(
        self,
        on_answer: Callable[[bytes, bytes, bytes], None],
        on_overlay: Callable[[Pixels, float], None],
        image_listeners: int,
    ) -> None:
        self.sent = self.answered = 0
        self._on_answer, self._on_overlay = on_answer, on_overlay
        self._converter = Converter()
        self._node = node = rclpy.create_node("recorder")
        self._queues: list[deque[bytes]] = [deque() for _ in _TOPICS]
        for topic, queue in zip(_TOPICS, self._queues, strict=True):
            node.create_subscription(TYPES[DETECTIONS], topic, _into(queue), _DEPTH, raw=True)
        node.create_subscription(TYPES[IMAGE], _OVERLAY, self._take_overlay, _DEPTH)
        self._image_listeners = image_listeners
        self._recorded: Any = None
        self._owed: tuple[float, bytes] | None = None
        self._drawn, self._missed = False, 0

    def listen(self) -> None:
        """Deal with one message, or wait a moment for one."""
        rclpy.spin_once(self._node, timeout_sec=_POLL_SECONDS)
        if self._recorded is None:
            if self._count_image_listeners() >= self._image_listeners:
                self._recorded = self._node.create_publisher(TYPES[DETECTIONS], RECORDED, _DEPTH)
            return
        self.sent = self.answered + len(self._queues[0])
        if all(self._queues):
            sent, kept, rejected = (queue.popleft() for queue in self._queues)
            self._on_answer(sent, kept, rejected)
            self.answered += 1
            patience = _OVERLAY_SECONDS if self._missed < _OVERLAYS_MISSED else 0
            self._owed = (time.monotonic() + patience, kept)
        heard = self._recorded.get_subscription_count()
        if self._owed and heard and (self._drawn or time.monotonic() > self._owed[0]):
            self._recorded.publish(self._owed[1])
            self._missed = 0 if self._drawn else self._missed + 1
            self._owed, self._drawn = None, False

    def close(self) -> None:
        """Stop listening."""
        self._node.destroy_node()

    def _count_image_listeners(self) -> int:
        """Only reliable ones: the verifier subscribes best-effort until it has found the camera."""
        return sum(
            listener.qos_profile.reliability == RELIABLE
            for topic in map(self._node.resolve_topic_name, (IMAGE, COMPRESSED))
            for listener in self._node.get_subscriptions_info_by_topic(topic)
        )

    def _take_overlay(self, image: Any) -> None:
        self._drawn = True
        self._on_overlay(self._converter.pixels(image), stamp_of(image) / NANOSECONDS)


def _into(queue: deque[bytes]) -> Callable[[bytes], None]:
    """rclpy inspects a callback's signature, which `queue.append` itself does not have."""
    return lambda data: queue.append(data)
