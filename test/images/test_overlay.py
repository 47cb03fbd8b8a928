import numpy as np

from ctx_verifier import Detections, Verdict
from ctx_verifier.images.overlay import (
    KEPT,
    PASSED,
    REJECTED,
    Mark,
    draw_marks,
    marks_of,
)
from support.needs import need
from support.verdicts import draw_verdict

need("cv2")


def verdict_on(boxes, classes):
    detections = Detections(boxes, [0.5, 0.5, 0.5], classes)
    rejected, judged = np.array([True, False, False]), np.array([True, True, False])
    scores = np.array([0.1, 0.9, 0.5])
    return Verdict(
        detections, scores, scores, judged, rejected, ~rejected, (), lambda: ["duplicate"]
    )


def test_each_kind_of_box_has_its_colour_and_a_rejected_one_its_reason():
    verdict = verdict_on([[10, 50, 90, 90], [110, 50, 190, 90], [210, 50, 290, 90]], ["car"] * 3)
    image = np.zeros((120, 300, 3), np.uint8)
    drawn = draw_verdict(image, verdict)
    assert [tuple(drawn[70, x]) for x in (10, 110, 210)] == [REJECTED, KEPT, PASSED]
    assert [m.caption for m in marks_of(verdict)] == ["car 0.90", "car 0.50", "car: duplicate"]
    assert not image.any()


def test_wild_boxes_and_names_are_survived():
    boxes = [[-1e300, 20, 1e300, 40], [np.nan] * 4, [np.inf, 0, -np.inf, 9]]
    drawn = draw_verdict(np.zeros((60, 80, 3), np.uint8), verdict_on(boxes, ["\0é" * 999] * 3))
    assert tuple(drawn[20, 40]) == REJECTED
    assert not drawn[:15].any()


def test_reasons_do_not_cover_each_other():
    image = np.zeros((200, 300, 3), np.uint8)

    def letters(count):
        drawn = draw_marks(image + 255, [Mark([10, 20, 60, 50], REJECTED, "duplicate")] * count)
        return np.count_nonzero(drawn[..., 2] < 128)

    assert letters(3) == 3 * letters(1) > 0
