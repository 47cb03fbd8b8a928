import numpy as np
import pytest

from ctx_verifier import Camera, Detections, Frame, Recording
from ctx_verifier.evaluation.cards import choose_cards
from ctx_verifier.evaluation.review import render
from ctx_verifier.evaluation.tracks import BoxTable
from support.needs import need
from support.pages import Page
from support.verdicts import verdict_on


def markup(frames, images=None, names=None):
    recordings = [Recording("drive", frames, frame_names=names, images=images)]
    verdicts = [[verdict_on(frame.detections) for frame in frames]]
    table = BoxTable.of(recordings, verdicts)
    return render(recordings, verdicts, table, choose_cards(table), "drive")


def one_box(box=(20, 20, 60, 60)):
    return Detections([box], [0.5], ["car"])


@pytest.mark.parametrize(("start", "first"), [(1.7e9, 0), (0, 7)])
def test_a_card_gives_its_time_from_the_start_of_the_recording(start, first):
    """A bag is stamped with the date, and a KITTI file need not list its first frames."""
    frames = [Frame(Detections([], [], []), stamp=start + first / 10)]
    frames += [Frame(one_box(), stamp=start + number / 10) for number in (625, 630)]
    text = Page(markup(frames, names=[str(first), "625", "630"])).text
    assert "drive: 1:02.5 to 1:03.0, frames 625 to 630" in text


def test_noise_cannot_make_the_page_large():
    need("cv2")
    noise = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    text = markup([Frame(one_box((100, 100, 194, 194)))] * 320, lambda _: noise)
    assert len(text) < 17e6
    assert "the cards are a sample of the boxes: 0 of 0 removed" in text
    assert "300 of 320 kept" in text


@pytest.mark.parametrize(
    "box", [(-50, -50, -10, -10), (500, 10, 900, 20), (-1e300, 0, 1e300, 9), (5, 5, 5.001, 5.001)]
)
@pytest.mark.parametrize("shape", [(100, 300, 3), (300, 100), (1, 1, 1), (2, 4000, 3)])
@pytest.mark.filterwarnings("error")
def test_any_box_on_any_image_gets_its_pictures(box, shape):
    need("cv2")
    page = Page(markup([Frame(one_box(box))], lambda _: np.zeros(shape, np.uint8)))
    assert (page.count("crop"), page.count("frame"), page.count("blank")) == (3, 1, 0)


def test_an_image_of_another_size_than_the_cameras_is_not_shown():
    frames = [Frame(one_box(), Camera(640, 480))]
    page = Page(markup(frames, lambda _: np.zeros((240, 320, 3), np.uint8)))
    assert (page.count("crop"), page.count("blank")) == (0, 1)


def test_a_recording_without_boxes_gives_a_page_that_says_so():
    assert "There are no boxes." in markup([Frame(Detections([], [], []))])
