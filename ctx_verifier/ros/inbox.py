"""Raw subscriptions that are waited for directly, as `rclpy.wait_for_message` does.

The executor would add a tenth to a message's latency, as it goes through all of a node's services
first. Humble's would also throw away the times that tell copies and late messages apart.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import SubscriptionEventCallbacks  # here on every ROS

from ctx_verifier.messages.codec import NANOSECONDS

Receive = Callable[[bytes, dict[str, Any]], None]  # takes a message and what DDS says of it


class _IdleGroup(ReentrantCallbackGroup):  # type: ignore[misc]
    """The executor spends no time on its subscriptions."""

    def can_execute(self, entity: Any) -> bool:
        return False


def subscribe_idly(node: Any, message_type: Any, topic: str, qos: Any) -> Any:
    """A raw subscription that no executor serves."""
    return node.create_subscription(
        message_type,
        topic,
        lambda _: None,
        qos,
        raw=True,
        callback_group=_IdleGroup(),
        event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
    )


class Inbox:
    """A node's subscriptions, served in the order in which they were made."""

    def __init__(self, node: Any) -> None:
        self.node = node
        self._receivers: dict[Any, Receive] = {}
        self._wait_set: Any = None

    def subscribe(self, message_type: Any, topic: str, qos: Any, receive: Receive) -> Any:
        """Returns the subscription."""
        subscription = subscribe_idly(self.node, message_type, topic, qos)
        self._receivers[subscription], self._wait_set = receive, None
        return subscription

    def unsubscribe(self, subscription: Any) -> None:
        """Not from within `serve`."""
        del self._receivers[subscription]
        self._wait_set = None
        self.node.destroy_subscription(subscription)

    def serve(self, seconds: float) -> bool:
        """Wait for messages, and hand on one of each subscription. False if there were none."""
        if self._wait_set is None:
            sizes = len(self._receivers), 0, 0, 0, 0, 0
            self._wait_set = rclpy_implementation.WaitSet(*sizes, self.node.context.handle)
        wait_set = self._wait_set
        wait_set.clear_entities()
        for subscription in self._receivers:
            wait_set.add_subscription(subscription.handle)
        wait_set.wait(int(seconds * NANOSECONDS))
        ready = wait_set.get_ready_entities("subscription")
        for subscription, receive in self._receivers.items():
            handle = subscription.handle
            if handle.pointer in ready and (
                taken := handle.take_message(subscription.msg_type, True)
            ):
                receive(*taken)
        return bool(ready)
