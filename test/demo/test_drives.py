"""The order in which a drive's messages are played."""

import numpy as np

from support.needs import need_ros

need_ros()

from rclpy.serialization import serialize_message

from ctx_verifier import Detections
from ctx_verifier.demo.bag_drive import images_first
from ctx_verifier.demo.drives import (
    DETECTIONS,
    IMAGE,
    Event,
    camera_messages,
    open_drive,
)
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.messages import cdr
from ctx_verifier.messages.codec import stamp_of


def test_detections_wait_a_moment_for_an_image_that_was_logged_after_them():
    def image(seconds, stamp):
        message = camera_messages(np.zeros((2, 2, 3), np.uint8), stamp)[IMAGE]
        return Event(seconds, IMAGE, serialize_message(message))

    def boxes(seconds, stamp):
        return Event(seconds, DETECTIONS, cdr.encode(Detections([], [], []), stamp))

    logged = [image(0, 1), boxes(0.1, 1), boxes(0.2, 2), image(0.3, 2), boxes(0.4, 3)]
    logged += [image(2, 3), boxes(2.1, 4), Event(2.2, DETECTIONS, b"damaged")]
    played = [event.message for event in images_first(logged)]
    assert played == [logged[place].message for place in (0, 1, 3, 2, 4, 5, 6, 7)]


def test_the_first_frame_has_a_stamp_by_which_the_node_finds_its_image():
    events = open_drive(None, None, None, ReadOptions()).events()
    _, image, boxes = (next(events).message for _ in range(3))
    assert stamp_of(image) == cdr.decode(boxes).stamp_ns > 0
