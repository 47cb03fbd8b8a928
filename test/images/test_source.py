import numpy as np
import pytest

from support.needs import need

need("cv2")
import cv2

from ctx_verifier import Detections, Frame, InputError, Recording
from ctx_verifier.images.decode import MessageDecoder, read_image
from ctx_verifier.images.scene import with_scenes
from ctx_verifier.images.source import FrameKey, ImageFolder, RecentImages
from ctx_verifier.messages.codec import stamp_of
from support.kitti_files import write

BOX = Detections([[0, 0, 5, 5]], [0.5], ["Car"])


def drive(name):
    frames = [Frame(BOX, stamp=0.3), Frame(Detections([], [], []), stamp=0.4)]
    return Recording(name, frames, frame_names=["3", "4"])


@pytest.mark.parametrize(
    ("file", "frame"),
    [
        ("0001/000003.png", "3"),
        ("0000000003.JPG", "3"),
        ("000000.png", "0"),
        ("a.b.jpg", "a.b.jpg"),
        ("val/cat.jpg", "val/cat.jpg"),
    ],
)
def test_finds_an_image_by_number_or_name(tmp_path, file, frame):
    path = write(tmp_path / file)
    assert ImageFolder(tmp_path).find("0001", frame) == path


def test_a_file_name_cannot_lead_out_of_the_folder(tmp_path):
    outside, inside = write(tmp_path / "private.jpg"), write(tmp_path / "images/other.jpg")
    folder = ImageFolder(inside.parent)
    assert folder.find("a", "../private.jpg") is folder.find("a", str(outside)) is None


def scenes_of_two_drives(folder, classify):
    drives = [drive("a"), drive("b")]
    return with_scenes(drives, ImageFolder(folder, drives), classify)


def test_one_sequences_images_are_not_used_for_another(tmp_path):
    write(tmp_path / "000003.png")
    with pytest.raises(InputError, match="no image for frame 3 of a"):
        scenes_of_two_drives(tmp_path, np.ravel)


def test_frames_with_boxes_get_their_own_images_scene(tmp_path):
    for name, grey in (("a", 10), ("b", 200)):
        cv2.imwrite(str(write(tmp_path / name / "000003.png")), np.full((4, 4), grey, np.uint8))
    first, second = scenes_of_two_drives(tmp_path, lambda image: image[0, 0])
    assert [run.frames[0].scene.tolist() for run in (first, second)] == [[10] * 3, [200] * 3]
    assert first.frames[1].scene is None


@pytest.mark.parametrize("text", ["", "not a picture"])
def test_a_broken_image_is_named(tmp_path, text):
    with pytest.raises(InputError, match=r"a\.png: not an image"):
        read_image(write(tmp_path / "a.png", text))


def test_a_bags_raw_and_compressed_images_are_found_by_stamp():
    need("cv_bridge")
    from support import bags

    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    png = cv2.imencode(".png", pixels[::-1])[1].ravel()
    images = RecentImages(MessageDecoder().pixels)
    for message in (
        bags.make(bags.IMAGE, bags.header(1), 2, 4, "rgb8", 0, 12, pixels.ravel()),
        bags.make("sensor_msgs/msg/CompressedImage", bags.header(2), "png", png),
    ):
        images.add(stamp_of(message), message, len(message.data))
    first, second, third = (FrameKey(stamp_ns=n * bags.PERIOD) for n in (1, 2, 3))
    np.testing.assert_array_equal(images.image_at(first), pixels[..., ::-1])
    np.testing.assert_array_equal(images.image_at(second), pixels[::-1])
    assert second in images and third not in images
