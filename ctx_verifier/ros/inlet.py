"""Raw subscriptions that connect to any publisher, and are read without an executor.

rclpy's executor rebuilds its wait set from all of a node's entities several times for each message,
which costs about as much as verifying it. Inlets wait as `rclpy.wait_for_message` does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

RELIABLE, BEST_EFFORT = ReliabilityPolicy.RELIABLE, ReliabilityPolicy.BEST_EFFORT
VOLATILE, LATCHED = DurabilityPolicy.VOLATILE, DurabilityPolicy.TRANSIENT_LOCAL


class _HiddenFromExecutor(ReentrantCallbackGroup):  # type: ignore[misc]
    def can_execute(self, entity: object) -> bool:
        return False


class Inlet:
    """One input topic.

    A reliable subscription does not hear a best-effort publisher, a best-effort one loses bursts,
    and a volatile one misses a latched message. So an inlet adds a subscription while a publisher
    needs one, and drops the copies that then arrive twice.

    publishers: the endpoints seen at the last `follow_publishers`.
    dropped: how many messages were lost in transit or to a full queue, where that can be told.
    """

    def __init__(
        self,
        node: Any,
        message_type: Any,
        topic: str,
        qos: Any,
        *,
        any_reliability: bool = True,
        latched: bool = False,
    ) -> None:
        self.topic: str = node.resolve_topic_name(topic)
        self.message_type = message_type
        self.publishers: list[Any] = []
        self.dropped = 0
        self._node, self._name, self._qos = node, topic, qos
        self._any_reliability, self._latched = any_reliability, latched
        self._subscriptions: dict[tuple[Any, Any], Any] = {}
        self._seen: dict[tuple[int, int], Any] = {}
        self._sequence: int | None = None
        self.handles: list[Any] = []
        self.follow_publishers()

    def follow_publishers(self) -> None:
        """Add and remove subscriptions to suit the present publishers."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        before, now = ([p.endpoint_gid for p in group] for group in (self.publishers, publishers))
        if before and before != now:
            self._sequence = None
        self.publishers = publishers
        wanted = [(self._qos.reliability, self._qos.durability)]
        for offer in (publisher.qos_profile for publisher in publishers):
            if self._latched and offer.durability == LATCHED:
                wanted.append((offer.reliability, LATCHED))
            elif self._any_reliability and offer.reliability == BEST_EFFORT:
                wanted.append((BEST_EFFORT, self._qos.durability))
        self._subscribe(wanted)

    def refresh(self) -> None:
        """`follow_publishers`, but only if their number has changed, which is cheap to ask."""
        if self._node.count_publishers(self.topic) != len(self.publishers):
            self.follow_publishers()

    def take(self) -> tuple[bytes, int] | None:
        """The next message and when it was received, in system nanoseconds (0 if unknown)."""
        for handle in self.handles:
            while taken := handle.take_message(self.message_type, True):
                data, info = taken
                if self._is_new(handle, data, info):
                    return data, info["received_timestamp"]
        return None

    def close(self) -> None:
        """Stop listening."""
        for subscription in self._subscriptions.values():
            self._node.destroy_subscription(subscription)
        self._subscriptions, self.handles = {}, []

    def _subscribe(self, wanted: Sequence[tuple[Any, Any]]) -> None:
        for kind in wanted:
            if kind not in self._subscriptions:
                qos = QoSProfile(depth=self._qos.depth, reliability=kind[0], durability=kind[1])
                self._subscriptions[kind] = self._node.create_subscription(
                    self.message_type,
                    self._name,
                    lambda _: None,
                    qos,
                    raw=True,
                    callback_group=_HiddenFromExecutor(),
                )
        # An unneeded one stays while nobody publishes, as it may still hold messages.
        for kind in set(self._subscriptions).difference(wanted) if self.publishers else ():
            self._node.destroy_subscription(self._subscriptions.pop(kind))
        self.handles = [subscription.handle for subscription in self._subscriptions.values()]

    def _is_new(self, handle: Any, data: bytes, info: dict[str, Any]) -> bool:
        key = (info["source_timestamp"], len(data))
        if self._seen.setdefault(key, handle) is not handle:
            return False
        if len(self._seen) > 4 * self._qos.depth:
            del self._seen[next(iter(self._seen))]
        sequence = info.get("publication_sequence_number")  # not on Humble
        gap = sequence - self._sequence - 1 if sequence and self._sequence else 0
        if gap > 0 and len(self.publishers) == handle.get_publisher_count() == 1:
            self.dropped += gap  # rclpy does not say whose number it is, so only for one publisher
        self._sequence = sequence
        return True


class Waiter:
    """Sleeps until an inlet has a message."""

    def __init__(self, node: Any) -> None:
        self._context = node.context.handle
        self._size = -1
        self._wait_set: Any = None

    def wait(self, inlets: Sequence[Inlet], seconds: float) -> list[Inlet]:
        """The inlets that have a message, in the order given; none after `seconds`."""
        owners = {handle.pointer: inlet for inlet in inlets for handle in inlet.handles}
        if len(owners) != self._size:
            self._size = len(owners)
            self._wait_set = rclpy_implementation.WaitSet(self._size, 0, 0, 0, 0, 0, self._context)
        wait_set = self._wait_set
        wait_set.clear_entities()
        for inlet in inlets:
            for handle in inlet.handles:
                wait_set.add_subscription(handle)
        wait_set.wait(max(int(seconds * 1e9), 0))
        return [owners[pointer] for pointer in wait_set.get_ready_entities("subscription")]
