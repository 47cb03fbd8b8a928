"""Publishes a drive's pictures without end, as a camera with default DDS settings would.

Frame numbers follow the machine's steady clock, so the benchmark knows when each image leaves.
"""

import argparse
import array
import itertools
import struct
import time
from pathlib import Path

import cv2
import rclpy
from node_rig import FPS, PICTURES, stamp_ns, to_and_fro
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from ctx_verifier.ros.image_messages import image_message

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("size", type=int, nargs=2)
parser.add_argument("kind", choices=["reliable", "best-effort", "JPEG"])
args, _ = parser.parse_known_args()
jpeg = args.kind == "JPEG"


def serialised(path):
    pixels = cv2.resize(cv2.imread(str(path)), args.size)
    if not jpeg:
        return serialize_message(image_message(pixels, Header()))
    data = array.array("B", cv2.imencode(".jpg", pixels)[1].tobytes())
    return serialize_message(CompressedImage(format="jpeg", data=data))


images = [serialised(path) for path in sorted(args.folder.iterdir())[:PICTURES]]
rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
node = rclpy.create_node("camera")
qos = QoSProfile(depth=5)
if args.kind == "best-effort":
    qos.reliability = ReliabilityPolicy.BEST_EFFORT
publisher = node.create_publisher(
    *((CompressedImage, "image/compressed") if jpeg else (Image, "image")), qos
)
try:
    for number in itertools.count(int(time.monotonic() * FPS) + 1):
        image = memoryview(images[to_and_fro(number)])
        stamp = struct.pack("<iI", *divmod(stamp_ns(number), 10**9))
        data = b"".join([image[:4], stamp, image[12:]])
        time.sleep(max(number / FPS - time.monotonic(), 0))
        publisher.publish(data)
except KeyboardInterrupt:
    rclpy.shutdown()
