import numpy as np
import pytest

from support.needs import need

need("cv2")
import cv2

from ctx_verifier import InputError
from ctx_verifier.images.decode import MessageDecoder, read_image
from ctx_verifier.images.source import FrameKey, RecentImages
from ctx_verifier.messages.codec import stamp_of
from support.kitti_files import write


@pytest.mark.parametrize("text", ["", "not a picture"])
def test_a_broken_image_is_named(tmp_path, text):
    with pytest.raises(InputError, match=r"a\.png: not an image"):
        read_image(write(tmp_path / "a.png", text))


def test_a_bags_raw_and_compressed_images_are_found_by_stamp():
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
