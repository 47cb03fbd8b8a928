"""The plain alternative: a typed rclpy node around ByteTrack, publishing the boxes it tracks."""

import contextlib
import sys

import numpy as np
import rclpy
import supervision
from node_types import TYPES, boxes_in
from rclpy.executors import ExternalShutdownException
from trackers import ByteTrackTracker

from ctx_verifier.messages.layout import installed_class

kind = sys.argv[1]
message_type = installed_class(TYPES[kind])
rclpy.init()
node = rclpy.create_node("bytetrack")
tracker = ByteTrackTracker(frame_rate=30)
publisher = node.create_publisher(message_type, "ctx_verifier/detections", 10)


def track(message):
    found, boxes, scores = boxes_in(kind, message)
    tracked = tracker.update(
        supervision.Detections(xyxy=boxes, confidence=scores, data={"row": np.arange(len(boxes))})
    )
    rows = zip(tracked.data.get("row", []), tracked.tracker_id, strict=True)
    found[:] = [found[row] for row, track_id in rows if track_id >= 0]
    publisher.publish(message)


node.create_subscription(message_type, "detections", track, 10)
with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
