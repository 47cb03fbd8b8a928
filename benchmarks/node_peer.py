"""The plain alternative: a typed rclpy node around ByteTrack, publishing the boxes it tracks."""

import contextlib

import numpy as np
import rclpy
import supervision
from rclpy.executors import ExternalShutdownException
from trackers import ByteTrackTracker
from vision_msgs.msg import Detection2DArray

rclpy.init()
node = rclpy.create_node("bytetrack")
tracker = ByteTrackTracker(frame_rate=30)
publisher = node.create_publisher(Detection2DArray, "ctx_verifier/detections", 10)


def track(message):
    boxes = [detection.bbox for detection in message.detections]
    centres = np.array([(b.center.position.x, b.center.position.y) for b in boxes]).reshape(-1, 2)
    halves = np.array([(b.size_x, b.size_y) for b in boxes]).reshape(-1, 2) / 2
    tracked = tracker.update(
        supervision.Detections(
            xyxy=np.hstack([centres - halves, centres + halves]),
            confidence=np.array([d.results[0].hypothesis.score for d in message.detections]),
            data={"row": np.arange(len(boxes))},
        )
    )
    rows = zip(tracked.data.get("row", []), tracked.tracker_id, strict=True)
    message.detections = [message.detections[row] for row, track_id in rows if track_id >= 0]
    publisher.publish(message)


node.create_subscription(Detection2DArray, "detections", track, 10)
with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
