"""Publishes KITTI-sized images and watches the overlay, as a camera and RViz would."""

import contextlib

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from ctx_verifier.ros.image_process import image_message

RATE = 29  # just off the detections' 30 Hz, so that images meet them at every phase

rclpy.init()
node = rclpy.create_node("camera")
pixels = np.random.default_rng(0).integers(0, 256, (375, 1242, 3), np.uint8)
image = serialize_message(image_message(pixels, Header()))
images = node.create_publisher(Image, "image", 5)
receipts = node.create_publisher(Header, "overlay_seen", 1000)
node.create_timer(1 / RATE, lambda: images.publish(image))
node.create_subscription(
    Image, "ctx_verifier/image", lambda _: receipts.publish(Header()), 5, raw=True
)
with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
