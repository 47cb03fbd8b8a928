"""The running counts, and the picture that shows them."""

from dataclasses import replace

import numpy as np
import pytest

from support.needs import need

need("cv2")

from ctx_verifier import Detections, Frame
from ctx_verifier.demo.panels import GAINED, WIDTH, WRONG, draw_comparison
from ctx_verifier.demo.tally import Counts, Tally
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera, Verdict
from ctx_verifier.images.overlay import KEPT, REJECTED
from ctx_verifier.recordings import Labels, Recording

BOXES = [[100 * place + 20, 100, 100 * place + 80, 160] for place in range(6)]
# Two cars, three phantoms, and a box of a class that has no labels.
FOUND = Detections(BOXES, [0.9, 0.3, 0.6, 0.4, 0.55, 0.7], ["Car"] * 5 + ["kite"])
NOTHING = Detections([], [], [])
DRIVE = Recording("a", [Frame(NOTHING), Frame(FOUND)], [Labels(BOXES[:2], ["Car"] * 2)] * 2)
KEEP = np.array([True, True, False, True, True, True])
VERDICT = replace(
    Verdict.unchanged(FOUND, ()),
    scores=np.array([0.9, 0.5, 0.6, 0.2, 0.55, 0.7]),
    keep=KEEP,
    rejected=~KEEP,
)


def test_both_sides_are_counted_at_the_threshold():
    tally = Tally(0.5, "probability", DRIVE)
    assert tally.equal_recall() is None
    for verdict in [Verdict.unchanged(NOTHING, ())] * 3 + [VERDICT]:
        tally.add(verdict)
    assert tally.raw == Counts(boxes=4, found=1, false=2)
    assert tally.verified == Counts(boxes=4, found=2, false=1)
    assert (tally.boxes, tally.raised, tally.lowered, tally.rejected) == (6, 1, 1, 1)
    assert tally.equal_recall() == (0.3, 3)
    assert [len(verdict.detections) for verdict in tally.verdicts()] == [0, 5]


def test_the_threshold_is_a_probability_on_any_scale():
    tally = Tally(0.5, "logit", None)
    tally.add(Verdict.unchanged(FOUND.with_scores([-2, -0.1, 0.1, 0.3, 4, -1]), ()))
    assert tally.raw == tally.verified == Counts(boxes=3)


def test_frames_that_are_not_the_recordings_are_refused():
    with pytest.raises(InputError, match="not those that the labels count"):
        Tally(0.5, "probability", DRIVE).verdicts()
    with pytest.raises(InputError, match="not those that the labels count"):
        Tally(0.5, "probability", DRIVE).add(Verdict.unchanged(FOUND.select(KEEP), ()))


def picture_of(camera, image=None):
    tally = Tally(0.5, "probability", DRIVE)
    return draw_comparison(image, camera, VERDICT, tally.add(VERDICT), tally, "Straße" * 50)


def test_each_box_has_the_colour_of_its_fate_in_each_panel():
    picture = picture_of(Camera(WIDTH // 2, 400))
    left_edges = picture[52 + 130, 20::100].tolist(), picture[52 + 130, 580::100].tolist()
    raw, verified = ([tuple(colour) for colour in edges[:5]] for edges in left_edges)
    faint = raw[1]
    assert raw == [KEPT, faint, WRONG, faint, WRONG]
    assert verified == [KEPT, GAINED, REJECTED, faint, WRONG]


@pytest.mark.parametrize("size", [(1, 1), (1242, 375), (3840, 2160), (480, 2000), (5000, 2)])
def test_any_camera_fits_the_picture(size):
    picture = picture_of(Camera(*size), np.full((30, 40, 3), 200, np.uint8))
    assert picture.shape[1] == WIDTH
    assert len(picture) <= 1250
    assert (picture == 200).all(axis=2).any()
