"""The node's subscriptions: raw bytes from any publisher, whatever its QoS, each message once."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.qos import (
    DurabilityPolicy,
    QoSCompatibility,
    QoSProfile,
    ReliabilityPolicy,
    qos_check_compatible,
)
from rclpy.serialization import deserialize_message

from ctx_verifier.frames import MAX_CAMERAS
from ctx_verifier.messages.layout import installed_class
from ctx_verifier.messages.stream import DetectionStream
from ctx_verifier.ros.inbox import Inbox

RELIABLE, BEST_EFFORT = ReliabilityPolicy.RELIABLE, ReliabilityPolicy.BEST_EFFORT
# Delivered messages are remembered for this many queue lengths, to recognise their copies.
_REMEMBERED_QUEUES = 4

_VOLATILE, _LATCHED = DurabilityPolicy.VOLATILE, DurabilityPolicy.TRANSIENT_LOCAL


class DetectionSubscription:
    """Calls `deliver(data, received_ns)`, with the system time of receipt, or 0 if unknown.

    A reliable subscription does not hear a best-effort publisher, a best-effort one loses bursts,
    and one that is added on demand misses the first messages. So with `any_reliability` there are
    always both, and the best-effort spare is ignored while all publishers are reliable.

    publishers: the endpoints seen at the last `follow_publishers`.
    dropped: how many messages were lost in transit or to a full queue, where that can be told.
    """

    def __init__(
        self,
        inbox: Inbox,
        type_name: str,
        topic: str,
        qos: Any,
        deliver: Callable[[bytes, int], None],
        *,
        any_reliability: bool,
    ) -> None:
        self._inbox, self._node, self._type_name = inbox, inbox.node, type_name
        self.topic: str = inbox.node.resolve_topic_name(topic)
        self.publishers: list[Any] = []
        self.dropped = 0
        self._deliver, self._depth = deliver, qos.depth
        self._has_best_effort = False
        self._had_best_effort_ns = -1
        # By send time and size: whether a message came by the spare subscription.
        self._delivered: dict[tuple[int, int], bool] = {}
        self._sequence: int | None = None
        self._profiles = [qos]
        self._subscriptions = [self._subscribe(topic, qos, spare=False)]
        if any_reliability:
            loose = QoSProfile(depth=qos.depth, reliability=BEST_EFFORT, durability=qos.durability)
            self._profiles.append(loose)
            self._subscriptions.append(self._subscribe(topic, loose, spare=True))

    def close(self) -> None:
        """Unsubscribe."""
        for subscription in self._subscriptions:
            self._inbox.unsubscribe(subscription)

    def follow_publishers(self) -> None:
        """Look up who publishes now."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        before = [publisher.endpoint_gid for publisher in self.publishers]
        if before and before != [publisher.endpoint_gid for publisher in publishers]:
            self._sequence = None
        if self._has_best_effort:  # it may have gone, with messages still in the queue
            self._had_best_effort_ns = time.time_ns()
        self.publishers = publishers
        self._has_best_effort = any(p.qos_profile.reliability == BEST_EFFORT for p in publishers)

    def other_types(self) -> list[str]:
        """The types that are published now, if ours is not among them."""
        self.follow_publishers()
        types = {publisher.topic_type for publisher in self.publishers}
        return [] if self._type_name in types else sorted(types)

    def why_silent(self) -> str:
        """The likely reason that no message comes."""
        types = {publisher.topic_type for publisher in self.publishers}
        if not types:
            return "it has no publisher, so remap `detections` to the detector's topic"
        if self._type_name not in types:
            return f"it carries {', '.join(sorted(types))}, not {self._type_name}"
        if all(
            qos_check_compatible(publisher.qos_profile, qos)[0] == QoSCompatibility.ERROR
            for publisher in self.publishers
            for qos in self._profiles
        ):
            return "its publisher's QoS does not match, so check qos_overrides"
        return "its publisher is silent (some detectors skip empty frames; see silence_timeout)"

    def _subscribe(self, topic: str, qos: Any, *, spare: bool) -> Any:
        receive = partial(self._receive, spare=spare)
        return self._inbox.subscribe(installed_class(self._type_name), topic, qos, receive)

    def _receive(self, data: bytes, info: dict[str, Any], spare: bool) -> None:
        key = (info["source_timestamp"], len(data))
        is_copy = self._delivered.get(key, spare) != spare
        if is_copy or (spare and not self._may_be_best_effort(info["received_timestamp"])):
            return
        self._deliver(data, info["received_timestamp"])
        self._delivered[key] = spare
        if len(self._delivered) > _REMEMBERED_QUEUES * self._depth:
            del self._delivered[next(iter(self._delivered))]
        self._count_gap(info.get("publication_sequence_number"))  # not on Humble

    def _may_be_best_effort(self, received_ns: int) -> bool:
        """If not, the reliable subscription will bring the message, and in the right order."""
        if not self._has_best_effort:
            self.follow_publishers()
        return self._has_best_effort or received_ns <= self._had_best_effort_ns

    def _count_gap(self, sequence: int | None) -> None:
        """rclpy does not say whose number it is, so gaps count only for a lone publisher."""
        if sequence and self._sequence and sequence > self._sequence + 1:
            self.follow_publishers()  # forgets the last number if that was another publisher's
            if self._sequence and len(self.publishers) == 1:
                self.dropped += sequence - self._sequence - 1
        self._sequence = sequence


class InfoSubscription:
    """Gives a stream the messages of `camera_info` or `label_info`, however they are published."""

    def __init__(
        self,
        inbox: Inbox,
        type_name: str,
        topic: str,
        reliability: Any,
        stream: DetectionStream,
        warn: Callable[[str], None],
    ) -> None:
        self.has_publisher = False
        self._inbox, self._stream, self._warn = inbox, stream, warn
        self._type_name, self._type = type_name, installed_class(type_name)
        self._topic, self._resolved = topic, inbox.node.resolve_topic_name(topic)
        self._subscribed: set[tuple[Any, Any]] = set()
        self._subscribe(reliability, _VOLATILE)

    def follow_publishers(self) -> None:
        """Add a subscription for a latched or best-effort publisher.

        Only on demand, as every other publisher logs a warning about a latched subscription.
        """
        publishers = self._inbox.node.get_publishers_info_by_topic(self._resolved)
        self.has_publisher = bool(publishers)
        for offer in (publisher.qos_profile for publisher in publishers):
            if offer.durability == _LATCHED:
                self._subscribe(offer.reliability, _LATCHED)
            elif offer.reliability == BEST_EFFORT:
                self._subscribe(BEST_EFFORT, _VOLATILE)

    def _subscribe(self, reliability: Any, durability: Any) -> None:
        if (reliability, durability) not in self._subscribed:
            self._subscribed.add((reliability, durability))
            qos = QoSProfile(depth=MAX_CAMERAS, reliability=reliability, durability=durability)
            self._inbox.subscribe(self._type, self._topic, qos, self._receive)

    def _receive(self, data: bytes, _: object) -> None:
        parse = partial(deserialize_message, message_type=self._type)
        try:
            self._stream.take_info(self._type_name, data, parse)
        except (RuntimeError, ValueError):
            self._warn(f"a message on {self._resolved} could not be read")
