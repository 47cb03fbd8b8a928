"""The image process's subscription to one camera topic, raw or compressed, whatever its QoS."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.qos import QoSProfile
from sensor_msgs.msg import CompressedImage, Image

from ctx_verifier.errors import InputError
from ctx_verifier.ros.image_messages import PackedImage, RawImage, read_message
from ctx_verifier.ros.image_tally import advice_on_loss
from ctx_verifier.ros.subscriptions import BEST_EFFORT, RELIABLE

NO_IMAGE = "no image arrives"

DEPTH = 5  # Of the queue. A longer one would fall further behind under overload.
_DEPTH_PER_CAMERA = 2  # Cameras that share a topic often all send at once.
_SILENCE_SECONDS = 2.0  # without an image, before the node warns


class _Source(NamedTuple):
    """One way to subscribe to images."""

    topic: str
    message_type: Any
    reliability: Any
    depth: int


class ImageInput:
    """Gives each image to `take`, which returns its camera's number, and each problem to `warn`.

    cameras: the numbers that it has brought.
    """

    def __init__(
        self,
        node: Any,
        topic: str,
        take: Callable[[RawImage | PackedImage], int],
        warn: Callable[[str], None],
    ) -> None:
        self.cameras: set[int] = set()
        self._node, self._topic, self._take, self._warn = node, topic, take, warn
        self._subscriptions: dict[_Source, Any] = {}
        self._last_image = time.monotonic()

    def follow_publishers(self) -> bool:
        """Subscribe in the way that suits them. True if that has changed."""
        sources = self._sources()
        if sources != list(self._subscriptions):
            for subscription in self._subscriptions.values():
                self._node.destroy_subscription(subscription)
            self._subscriptions = {source: self._subscribe(source) for source in sources}
            self._last_image = time.monotonic()
            return True
        if time.monotonic() - self._last_image > _SILENCE_SECONDS:
            self._warn(
                f"{NO_IMAGE} on {sources[0].topic}: its publisher is silent or missing, or "
                f"its images are lost for their size; if so, {advice_on_loss()}"
            )
        return False

    def _sources(self) -> list[_Source]:
        """Raw images if there are any, else compressed ones.

        Both while neither is in sight, as a discovery server shows publishers only to subscribers.
        """
        topics, depth = transports(self._topic), max(DEPTH, _DEPTH_PER_CAMERA * len(self.cameras))
        for topic in topics:
            if publishers := self._node.get_publishers_info_by_topic(topic):
                compressed = publishers[0].topic_type.endswith("CompressedImage")
                reliable = all(p.qos_profile.reliability == RELIABLE for p in publishers)
                kind = CompressedImage if compressed else Image
                return [_Source(topic, kind, RELIABLE if reliable else BEST_EFFORT, depth)]
        return [_Source(topic, kind, BEST_EFFORT, depth) for topic, kind in topics.items()]

    def _subscribe(self, source: _Source) -> Any:
        return self._node.create_subscription(
            source.message_type,
            source.topic,
            lambda data: self._receive(source, data),
            QoSProfile(depth=source.depth, reliability=source.reliability),
            raw=True,
        )

    def _receive(self, source: _Source, data: bytes) -> None:
        self._last_image = time.monotonic()
        try:
            image = read_message(data, compressed=source.message_type is CompressedImage)
            self.cameras.add(self._take(image))
        except InputError as error:
            self._warn(str(error))
        except ValueError:
            self._warn(f"a message on {source.topic} is not an image")


def transports(topic: str) -> dict[str, Any]:
    """Where a camera's images may be, best first, and their usual type there."""
    return {topic: Image, f"{topic}/compressed": CompressedImage}
