import pytest

from ctx_verifier.images.overlay import IMAGE_WAIT_SECONDS, Drawing, DrawingQueue
from ctx_verifier.images.source import RecentImages

LATER = 2 * IMAGE_WAIT_SECONDS


class Overlay:
    def __init__(self):
        self.images = RecentImages(decode=str)
        self.drawings = DrawingQueue(self.images)

    def add_image(self, stamp, size=1):
        self.images.add(stamp, f"image {stamp}", size)
        self.drawings.image_arrived(stamp)


@pytest.fixture
def overlay():
    overlay = Overlay()
    for stamp in (1, 2):
        overlay.add_image(stamp)
    return overlay


def image_for(overlay, stamp=None, now=0):
    if stamp is not None:
        overlay.drawings.add(Drawing(stamp, [], None), now)
    ready = overlay.drawings.next_ready(now)
    return ready and overlay.images.image_at(ready[0])


def test_a_slow_detector_is_drawn_on_its_own_image(overlay):
    assert image_for(overlay, 1) == "image 1"


def test_a_late_image_is_waited_for(overlay):
    assert image_for(overlay, 3) is None
    overlay.add_image(3)
    assert image_for(overlay) == "image 3"


def test_a_lost_image_is_skipped_without_holding_up_the_next(overlay):
    assert image_for(overlay, 1) == "image 1"
    assert image_for(overlay, 3) is None
    overlay.add_image(4)
    assert image_for(overlay, 4) == "image 4"
    assert image_for(overlay, 5) is None
    assert image_for(overlay, now=LATER) is None


def test_other_stamps_get_the_latest_image_and_wait_only_once(overlay):
    assert image_for(overlay, 70) is None
    assert image_for(overlay, now=LATER) == "image 2"
    assert image_for(overlay, 71, now=LATER) == "image 2"
    overlay.add_image(71)
    assert image_for(overlay, 72, now=LATER) is None


def test_few_big_images_are_kept(overlay):
    for stamp in range(10, 20):
        overlay.add_image(stamp, size=1 << 30)
    assert image_for(overlay, 18) == "image 18"
    assert image_for(overlay, 17) is None
