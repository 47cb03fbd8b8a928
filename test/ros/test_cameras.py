"""Several cameras and ignore regions in the node, over real DDS."""

from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pytest

from support.needs import need, need_ros

need_ros()
need("cv2")

from sensor_msgs.msg import CameraInfo, Image

from ctx_verifier.frames import KITTI_CAMERA
from ctx_verifier.ros.image_messages import header_at, image_message
from support import rigs
from support.dds import failed_start, running_node
from support.streams import BONNET, BUDGET, assert_answers, drive, verdicts, wire, with_bonnet

SETTINGS = {"max_recall_loss": BUDGET, "max_delay": 3600}


@pytest.fixture(scope="module")
def rig(data):
    return rigs.two_cameras(data)


def image_of(frame):
    return image_message(frame.image, header_at(rigs.stamp_ns(frame), frame.frame_id))


def show(node, rig, topics):
    """Give the node every image of the rig, once it takes those of each camera."""
    publishers = {t: node.peer.publisher(Image, f"{node.namespace}/{t}") for t in set(topics)}
    stamps, tiny = count(1), np.zeros((4, 4, 3), np.uint8)
    for name, topic in zip(rig, topics, strict=True):
        before = int(node.status()[1]["images"])
        node.status(
            lambda _, values, before=before: int(values["images"]) > before,
            lambda t=topic, n=name: publishers[t].publish(
                image_message(tiny, header_at(next(stamps), n))
            ),
        )
        node.status()
    before = int(node.status()[1]["images"])
    for frames in zip(*rig.values(), strict=True):
        for frame, topic in zip(frames, topics, strict=True):
            publishers[topic].publish(image_of(frame))
            node.peer.spin(0.05)
    node.status(lambda _, values: int(values["images"]) >= before + 2 * rigs.FRAMES)


@pytest.mark.parametrize("own_topics", [False, True], ids=["all on one topic", "one array"])
def test_each_camera_is_judged_with_its_own_images_and_drawn_on_them(dds, rig, own_topics):
    topics = ["front/raw", "rear/raw"] if own_topics else ["image"] * 2
    settings = SETTINGS | ({"image_topics": ",".join(topics)} if own_topics else {})
    pairs = list(zip(*rig.values(), strict=True))
    with running_node(dds, **settings) as node:
        topic = f"{node.name}/image"
        node.peer.listen(Image, topic)
        show(node, rig, topics)
        if own_topics:
            messages = [rigs.in_one_array(*pair) for pair in pairs]
        else:
            messages = [rigs.wire(frame) for pair in pairs for frame in pair]
        rigs.assert_as_alone(node.ask(*messages)[0], rig)
        _, values = node.status(lambda _, values: values["frames_with_image"] == "16")
        assert values["cameras"] == "2"
        assert values["image_size"] == "front: 1242x375, rear/optical: 994x300"
        overlays = node.peer.heard[topic]
        node.peer.until(lambda: len({each.header.frame_id for each in overlays}) == 2)
        assert all(each.width == rigs.SIZES[each.header.frame_id].width for each in overlays)

        assert node.set("overlay_frame_id", "front").successful
        node.status()
        overlays.clear()
        node.ask(*map(rigs.wire, reversed(pairs[-1])))
        node.peer.until(lambda: overlays)
        node.status()
        assert [each.header.frame_id for each in overlays] == ["front"]


def test_each_camera_has_the_size_of_the_camera_info_beside_its_images(dds, rig):
    settings = SETTINGS | {"image_topics": "[a/raw, b/raw/compressed]", "appearance": False}
    with running_node(dds, **settings) as node:
        node.ask(*(rigs.wire(frames[0]) for frames in rig.values()))
        for space, (name, size) in zip("ab", rigs.SIZES.items(), strict=True):
            info = CameraInfo(header=header_at(1, name), width=size.width, height=size.height)
            node.peer.publisher(CameraInfo, f"{node.namespace}/{space}/camera_info").publish(info)
        node.status(lambda _, v: v["image_size"] == "front: 1242x375, rear/optical: 994x300")


def test_images_that_fit_no_camera_are_reported_and_not_used(dds, rig):
    with running_node(dds, **SETTINGS) as node:
        show(node, rig, ["image"] * 2)
        frames = [replace(f, frame_id="side", image=None, camera=None) for f in rig["front"]]
        rigs.assert_as_alone(node.ask(*map(rigs.wire, frames))[0], {"side": frames})
        node.says("no image has the frame_id 'side'")


def test_images_that_take_over_under_another_frame_id_are_used(dds, rig):
    with running_node(dds, **SETTINGS) as node:
        camera, stamps = node.peer.publisher(Image, f"{node.namespace}/image"), count(100)

        def one_frame(source):
            frame = replace(rig["front"][0], stamp=next(stamps) / 10, frame_id="")
            camera.publish(image_of(replace(frame, frame_id=source)))
            node.peer.spin(0.1)
            node.ask(rigs.wire(frame))

        for source in ("before", "after"):
            node.status()
            used = int(node.status()[1]["frames_with_image"])
            node.status(
                lambda _, values, used=used: int(values["frames_with_image"]) > used + 10,
                partial(one_frame, source),
            )


def test_a_name_that_is_no_cameras_is_reported(dds):
    names = {"ignore_regions": "front:0,0 9,9", "overlay_frame_id": "front"}
    with running_node(dds, **SETTINGS, **names, one_camera=True) as node:
        node.ask(*map(wire, drive()))
        node.says("an ignore region is for the frame_id 'front', but the one camera has no name")
        node.says("overlay_frame_id is 'front'")


def test_an_ignore_region_is_applied_and_drawn_and_can_be_changed(dds):
    with running_node(
        dds, **SETTINGS, image_size=[1242, 375], ignore_regions=f"'{BONNET}'"
    ) as node:
        verified, rejected = node.ask(*(wire(with_bonnet(frame)) for frame in drive()))
        assert_answers(verified, verdicts(drive(), KITTI_CAMERA))
        assert all(b"rejected: in an ignore region" in data for data in rejected)

        refusal = node.set("ignore_regions", "0,0 9,9 9,0 0,9")
        assert not refusal.successful and "edges cross" in refusal.reason
        assert node.set(
            "ignore_regions", ["camera: 0,0 200,100", "other: 400,0 600,100"]
        ).successful
        topic, stamps = f"{node.name}/image", count(100)
        node.peer.listen(Image, topic)
        camera = node.peer.publisher(Image, f"{node.namespace}/image")

        def one_frame():
            frame = replace(drive()[0], stamp=next(stamps), frame_id="camera")
            camera.publish(image_of(replace(frame, image=np.zeros((375, 1242, 3), np.uint8))))
            node.ask(wire(frame))

        overlay = node.peer.until(lambda: node.peer.heard[topic], one_frame)[0]
        pixels = np.reshape(overlay.data, (375, 1242, 3))
        assert pixels[5:95, 5:195, 2].all() and not pixels[5:20, 410:590].any()


@pytest.mark.parametrize(
    ("setting", "words"),
    [({"ignore_regions": "1,2,3"}, "x,y pairs"), ({"image_topics": "a//b"}, "topic names")],
)
def test_a_bad_setting_stops_the_start(dds, setting, words):
    assert words in failed_start(**setting)
