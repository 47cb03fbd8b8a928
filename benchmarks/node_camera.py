"""Publishes drives' pictures without end, as cameras with default DDS settings would.

Frame numbers follow the machine's steady clock, so the benchmark knows when each image leaves.
"""

import argparse
import array
import itertools
import time
from pathlib import Path

import cv2
import rclpy
from node_rig import FPS, PICTURES, stamp_ns, to_and_fro
from node_types import stamped
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from ctx_verifier.ros.image_messages import image_message

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("kind", choices=["reliable", "best-effort", "JPEG"])
parser.add_argument("size", type=int, nargs=2)
parser.add_argument("folders", type=Path, nargs="+", help="one for each camera")
parser.add_argument("--fps", type=int, default=FPS)
parser.add_argument("--pictures", type=int, default=PICTURES)
parser.add_argument("--in-turn", action="store_true", help="spread the cameras over the period")
args, _ = parser.parse_known_args()
jpeg = args.kind == "JPEG"


def serialised(path, header):
    pixels = cv2.resize(cv2.imread(str(path)), args.size)
    if not jpeg:
        return serialize_message(image_message(pixels, header))
    data = array.array("B", cv2.imencode(".jpg", pixels)[1].tobytes())
    return serialize_message(CompressedImage(header=header, format="jpeg", data=data))


def camera(index, folder):
    """Its publisher, its images, and its share of a period's delay."""
    paths, header = sorted(folder.iterdir())[: args.pictures], Header(frame_id=f"camera{index}")
    images = [serialised(path, header) for path in paths]
    topic = f"{header.frame_id}/" * (len(args.folders) > 1) + "image" + "/compressed" * jpeg
    publisher = node.create_publisher(CompressedImage if jpeg else Image, topic, qos)
    return publisher, images, args.in_turn * index / len(args.folders)


rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
node = rclpy.create_node("camera")
qos = QoSProfile(depth=5)
if args.kind == "best-effort":
    qos.reliability = ReliabilityPolicy.BEST_EFFORT
cameras = [camera(index, folder) for index, folder in enumerate(args.folders)]
try:
    for number in itertools.count(int(time.monotonic() * args.fps) + 1):
        for publisher, images, delay in cameras:
            data = stamped(images[to_and_fro(number, args.pictures)], stamp_ns(number, args.fps))
            time.sleep(max((number + delay) / args.fps - time.monotonic(), 0))
            publisher.publish(data)
except KeyboardInterrupt:
    rclpy.shutdown()
