import pytest

from ctx_verifier.ros.channel import Drawing
from ctx_verifier.ros.pairing import PATIENCE_SECONDS, Pairing

LATER = 2 * PATIENCE_SECONDS


@pytest.fixture
def pairing():
    pairing = Pairing()
    for stamp in (1, 2):
        pairing.add_image(stamp, f"image {stamp}", size=1)
    return pairing


def image_for(pairing, stamp=None, now=0):
    if stamp is not None:
        pairing.add_drawing(Drawing(stamp, [], None), now)
    pair = pairing.next_pair(now)
    return pair and pair[0]


def test_a_slow_detector_is_drawn_on_its_own_image(pairing):
    assert image_for(pairing, 1) == "image 1"


def test_a_late_image_is_waited_for(pairing):
    assert image_for(pairing, 3) is None
    pairing.add_image(3, "image 3", size=1)
    assert image_for(pairing) == "image 3"


def test_a_lost_image_is_skipped_without_holding_up_the_next(pairing):
    assert image_for(pairing, 1) == "image 1"
    assert image_for(pairing, 3) is None
    pairing.add_image(4, "image 4", size=1)
    assert image_for(pairing, 4) == "image 4"
    assert image_for(pairing, 5) is None
    assert image_for(pairing, now=LATER) is None


def test_other_stamps_get_the_latest_image_and_wait_only_once(pairing):
    assert image_for(pairing, 70) is None
    assert image_for(pairing, now=LATER) == "image 2"
    assert image_for(pairing, 71, now=LATER) == "image 2"
    pairing.add_image(71, "image 71", size=1)
    assert image_for(pairing, 72, now=LATER) is None


def test_few_big_images_are_kept(pairing):
    for stamp in range(10, 20):
        pairing.add_image(stamp, f"image {stamp}", size=1 << 30)
    assert image_for(pairing, 18) == "image 18"
    assert image_for(pairing, 17) is None
