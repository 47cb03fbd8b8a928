from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier.evidence import looks
from ctx_verifier.evidence.appearance import Appearance
from ctx_verifier.evidence.calibration import Calibration
from ctx_verifier.evidence.history import History
from ctx_verifier.evidence.looks import Looker
from ctx_verifier.evidence.network import Network
from support.examples import view_of
from support.needs import need
from support.networks import BLUE, GREEN, RED, colour_network, painted

need("cv2")

APPEARANCE = Appearance.of(colour_network(), ("car", "pedestrian", "dog"))
AS_SCORED = Calibration(-9.0, 9.0, np.array([[-9.0, 9.0]] * 3))
SURE, DOUBTFUL, WALKER = [100, 100, 200, 180], [400, 100, 460, 160], [700, 100, 740, 200]


class Camera:
    """Gives each box's likeness, or NaN where it has no look that counts."""

    def __init__(self, calibration=AS_SCORED):
        self.history, self.looker, self.stamp = History(), Looker(APPEARANCE, calibration), 0.0

    def sees(self, colours, boxes=(SURE, DOUBTFUL), scores=(3, 0), classes=0, step=0.1):
        self.stamp += step
        view = replace(view_of(boxes, classes, scores), stamp=self.stamp)
        view.past = self.history.update(view)
        seen = self.looker.update(view, colours and painted(boxes, colours))
        if seen is None:
            return np.full(len(boxes), np.nan)
        return np.where(seen.looked, APPEARANCE.likeness(seen.embeddings, view.classes), np.nan)


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that the network is given."""
    sizes, embed = [], Network.embed
    monkeypatch.setattr(Network, "embed", lambda s, c: sizes.append(len(c)) or embed(s, c))
    return sizes


def test_the_first_frame_is_judged_once_a_sure_box_is_recognised():
    sure, doubtful = Camera().sees([RED, GREEN])
    assert sure > 2 > -2 > doubtful


def test_without_a_sure_box_nothing_is_believed_or_even_cropped(batches):
    camera = Camera()
    assert all(np.isnan(camera.sees([RED, GREEN], scores=(1, 0))).all() for _ in range(5))
    assert batches == []


def test_a_look_bridges_missing_images_for_a_while():
    camera = Camera()
    first = camera.sees([RED, GREEN])
    later = [camera.sees(None)[1] for _ in range(8)]
    np.testing.assert_array_equal(later, [first[1]] * 6 + [np.nan] * 2)


@pytest.mark.parametrize("step", [5, -5, 0])
def test_a_look_does_not_cross_a_jump_or_a_repeat_in_time(step):
    camera = Camera()
    camera.sees([RED, GREEN])
    assert np.isnan(camera.sees(None, step=step)).all()


def test_a_look_goes_to_no_other_box_or_class():
    camera = Camera()
    camera.sees([RED, GREEN])
    seen = camera.sees(None, [WALKER, DOUBTFUL, SURE], (0, 0, 3), (0, 1, 0))
    assert np.isnan(seen).tolist() == [True, True, False]


def test_an_object_that_takes_a_phantoms_place_is_recognised_within_two_frames():
    camera = Camera()
    for _ in range(10):
        camera.sees([RED, GREEN])
    assert [camera.sees([RED, RED])[1] > 0 for _ in range(3)] == [False, True, True]


def test_a_crowd_is_looked_at_over_several_frames_the_most_doubtful_first(batches):
    crowd = [[x, y, x + 30, y + 30] for x in range(300, 1200, 60) for y in range(10, 300, 60)]
    scores, camera = [3, *np.linspace(-0.4, 1.2, len(crowd))], Camera()
    camera.sees([RED], [SURE], [3])
    counts = []
    for _ in range(3):
        seen = ~np.isnan(camera.sees([RED] * len(scores), [SURE, *crowd], scores))
        counts.append(seen.sum() - 1)
        assert seen[: seen.sum()].all()
    assert counts == [looks.MAX_NEW, 2 * looks.MAX_NEW, 3 * looks.MAX_NEW]
    assert max(batches) == looks.MAX_NEW


def test_known_tracks_cost_no_crop_before_the_answer(batches):
    camera = Camera()
    camera.sees([RED, GREEN])
    camera.looker.catch_up()
    batches.clear()
    camera.sees([RED, GREEN])
    assert batches == []
    camera.looker.catch_up()
    assert batches == [2]


@pytest.mark.parametrize(
    ("box", "label"),
    [([400, 100, 460, 115], 0), ([1230, 100, 1290, 160], 0), (DOUBTFUL, 2)],
    ids=["too small", "mostly outside", "an unknown class"],
)
def test_no_look_at(box, label):
    seen = Camera().sees([RED, GREEN], [SURE, box], classes=(0, label))
    assert np.isnan(seen).tolist() == [False, True]


def test_a_flat_crop_is_no_look():
    image, view = painted([SURE], [RED]), view_of([SURE, DOUBTFUL], scores=(3, 0))
    image[:, 300:] = 0
    assert Looker(APPEARANCE, AS_SCORED).update(view, image).looked.tolist() == [True, False]


def test_it_loses_its_say_within_three_frames_and_can_win_it_back():
    camera = Camera()
    for _ in range(20):
        camera.sees([RED, GREEN])
    blind = [np.isnan(camera.sees([GREEN, GREEN])).all() for _ in range(20)]
    assert all(blind[2:])
    assert camera.looker.check.failed.all()
    blind = [np.isnan(camera.sees([RED, GREEN])).all() for _ in range(20)]
    assert all(blind[:5])
    assert not any(blind[10:])


def test_it_can_be_blind_to_one_class_alone():
    camera, boxes = Camera(), [SURE, DOUBTFUL, WALKER]
    for colour, lost in [(BLUE, False), (GREEN, True)]:
        for frame in range(60):
            sure_walker = 3 if frame % 10 == 0 else 0
            seen = camera.sees([RED, GREEN, colour], boxes, (3, 0, sure_walker), (0, 0, 1))
        assert np.isnan(seen).tolist() == [False, False, lost]
