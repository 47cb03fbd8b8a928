"""The subscription to detections: raw bytes from any publisher, each message once."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import PublisherEventCallbacks, SubscriptionEventCallbacks  # here on every ROS
from rclpy.qos import QoSCompatibility, QoSProfile, ReliabilityPolicy, qos_check_compatible
from rclpy.subscription import Subscription
from vision_msgs.msg import Detection2DArray

RELIABLE, BEST_EFFORT = ReliabilityPolicy.RELIABLE, ReliabilityPolicy.BEST_EFFORT
CALLBACKS_GET_INFO = hasattr(Subscription, "CallbackType")  # since Iron
# By default rclpy watches each endpoint for incompatible peers, only to log them. The executor
# polls those events before every message, which adds about 0.1 ms to the latency.
NO_PUBLISHER_EVENTS = PublisherEventCallbacks(use_default_callbacks=False)
_NO_SUBSCRIPTION_EVENTS = SubscriptionEventCallbacks(use_default_callbacks=False)


def subscribe_raw(node: Any, *arguments: Any, **options: Any) -> Any:
    """`node.create_subscription`, for a message's bytes and without QoS events."""
    return node.create_subscription(
        *arguments, raw=True, event_callbacks=_NO_SUBSCRIPTION_EVENTS, **options
    )


class _HumbleGroup(ReentrantCallbackGroup):  # type: ignore[misc]
    """Calls `callback(data, info)` in the executor's place, as Humble's throws the info away.

    Its times drive `max_delay` and tell copies apart. `take_message` is the only way to them.
    """

    def beginning_execution(self, entity: Any) -> bool:
        if taken := entity.handle.take_message(Detection2DArray, True):
            entity.callback(*taken)
        return False


class Inlet:
    """Calls `deliver(data, received_ns)`, with the system time of receipt, or 0 if unknown.

    A reliable subscription does not hear a best-effort publisher, a best-effort one loses bursts,
    and one that is added on demand misses the first messages. So with `any_reliability` there are
    always both, and the best-effort one is ignored while all publishers are reliable.

    publishers: the endpoints seen at the last `follow_publishers`.
    dropped: how many messages were lost in transit or to a full queue, where that can be told.
    """

    def __init__(
        self,
        node: Any,
        topic: str,
        qos: Any,
        deliver: Callable[[bytes, int], None],
        *,
        any_reliability: bool,
    ) -> None:
        self.topic: str = node.resolve_topic_name(topic)
        self.publishers: list[Any] = []
        self.dropped = 0
        self._node, self._deliver, self._depth = node, deliver, qos.depth
        self._has_best_effort = False
        self._had_best_effort_ns = -1
        self._delivered: dict[tuple[int, int], bool] = {}  # whether by the spare subscription
        self._sequence: int | None = None
        self._profiles = [qos]
        self._subscribe(topic, qos, spare=False)
        if any_reliability:
            loose = QoSProfile(depth=qos.depth, reliability=BEST_EFFORT, durability=qos.durability)
            self._profiles.append(loose)
            self._subscribe(topic, loose, spare=True)

    def follow_publishers(self) -> None:
        """Look up who publishes now."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        before, now = ([p.endpoint_gid for p in group] for group in (self.publishers, publishers))
        if before and before != now:
            self._sequence = None
        if self._has_best_effort:  # it may have gone, with messages still in the queue
            self._had_best_effort_ns = time.time_ns()
        self.publishers = publishers
        self._has_best_effort = any(p.qos_profile.reliability == BEST_EFFORT for p in publishers)

    def qos_matches(self) -> bool:
        """Whether any publisher offers a QoS that can be heard."""
        return any(
            qos_check_compatible(publisher.qos_profile, qos)[0] != QoSCompatibility.ERROR
            for publisher in self.publishers
            for qos in self._profiles
        )

    def _subscribe(self, topic: str, qos: Any, *, spare: bool) -> None:
        subscribe_raw(
            self._node,
            Detection2DArray,
            topic,
            lambda data, info: self._receive(data, info, spare),
            qos,
            callback_group=None if CALLBACKS_GET_INFO else _HumbleGroup(),
        )

    def _receive(self, data: bytes, info: dict[str, Any], spare: bool) -> None:
        key = (info["source_timestamp"], len(data))
        is_copy = self._delivered.get(key, spare) != spare
        if is_copy or (spare and not self._may_be_best_effort(info["received_timestamp"])):
            return
        self._delivered[key] = spare
        if len(self._delivered) > 4 * self._depth:
            del self._delivered[next(iter(self._delivered))]
        self._deliver(data, info["received_timestamp"])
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
