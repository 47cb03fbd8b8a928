"""Our vision_msgs must be upstream's, or real detectors could not talk to what the tests ran."""

import os

import pytest

from support.needs import need, need_ros

UPSTREAM = "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"
TYPE = "vision_msgs/msg/Detection2DArray"


def test_bags_are_written_with_upstreams_type_hash():
    need("rosbags")
    from ctx_verifier.formats.bag.message_types import typestore

    assert typestore().hash_rihs01(TYPE) == UPSTREAM


@pytest.mark.skipif(os.environ.get("ROS_DISTRO") == "humble", reason="Humble has no type hashes")
def test_the_installed_messages_announce_upstreams_type_hash():
    need_ros()
    from vision_msgs.msg import Detection2DArray

    from support.dds import Peer, private_dds

    with private_dds() as context:
        peer = Peer(context)
        peer.node.create_publisher(Detection2DArray, "/hashed", 1)
        [endpoint] = peer.until(lambda: peer.node.get_publishers_info_by_topic("/hashed"))
        peer.close()
    assert str(endpoint.topic_type_hash) == UPSTREAM


def test_the_short_list_of_camera_types_equals_the_standard_ones():
    need("rosbags")
    from ctx_verifier.formats.bag.message_types import camera_typestore, typestore

    assert "sensor_msgs/msg/CameraInfo" in camera_typestore().fielddefs
    assert camera_typestore().fielddefs.items() <= typestore().fielddefs.items()
