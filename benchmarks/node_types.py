"""Each stack's message of some boxes, and the boxes in one, through its installed package."""

import struct

import numpy as np
from rclpy.serialization import serialize_message

from ctx_verifier.messages import cdr
from ctx_verifier.messages.layout import installed_class

TYPES = {
    "vision_msgs": "vision_msgs/msg/Detection2DArray",
    "yolo_msgs": "yolo_msgs/msg/DetectionArray",
    "autoware": "tier4_perception_msgs/msg/DetectedObjectsWithFeature",
}


def encoded(kind, detections, frame_id="camera"):
    """The bytes of a message without a stamp."""
    if kind == "vision_msgs":
        return cdr.encode(detections, 0, frame_id)
    message = installed_class(TYPES[kind])()
    message.header.frame_id = frame_id
    rows = zip(
        detections.boxes.tolist(), detections.scores.tolist(), detections.classes, strict=True
    )
    if kind == "yolo_msgs":
        message.detections = [_yolo(*row) for row in rows]
    else:
        message.feature_objects = [_autoware(*row) for row in rows]
    return serialize_message(message)


def stamped(data, stamp_ns):
    """Any serialised message that has a header, with another stamp."""
    stamp, view = struct.pack("<iI", *divmod(stamp_ns, 10**9)), memoryview(data)
    return b"".join([view[:4], stamp, view[12:]])


def _yolo(box, score, name):
    found = installed_class("yolo_msgs/msg/Detection")(class_name=name, score=score)
    x1, y1, x2, y2 = box
    centre, size = found.bbox.center.position, found.bbox.size
    centre.x, centre.y, size.x, size.y = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
    return found


def _autoware(box, score, name):
    found = installed_class("tier4_perception_msgs/msg/DetectedObjectWithFeature")()
    label = installed_class("autoware_perception_msgs/msg/ObjectClassification")
    found.object.existence_probability = score
    found.object.classification = [label(label=getattr(label, name.upper()), probability=1.0)]
    x1, y1, x2, y2 = (max(round(value), 0) for value in box)
    roi = found.feature.roi
    roi.x_offset, roi.y_offset, roi.width, roi.height = x1, y1, x2 - x1, y2 - y1
    return found


def boxes_in(kind, message):
    """The list of a message's detections, their (n, 4) corners and their scores."""
    if kind == "autoware":
        found = message.feature_objects
        rois = [each.feature.roi for each in found]
        boxes = [
            (r.x_offset, r.y_offset, r.x_offset + r.width, r.y_offset + r.height) for r in rois
        ]
        scores = [each.object.existence_probability for each in found]
        return found, np.array(boxes, float).reshape(-1, 4), np.array(scores)
    found = message.detections
    boxes = [each.bbox for each in found]
    centres = np.array([(b.center.position.x, b.center.position.y) for b in boxes]).reshape(-1, 2)
    if kind == "yolo_msgs":
        sizes, scores = [(b.size.x, b.size.y) for b in boxes], [each.score for each in found]
    else:
        sizes = [(b.size_x, b.size_y) for b in boxes]
        scores = [each.results[0].hypothesis.score for each in found]
    halves = np.array(sizes).reshape(-1, 2) / 2
    return found, np.hstack([centres - halves, centres + halves]), np.array(scores)
