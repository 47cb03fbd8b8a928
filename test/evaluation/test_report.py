import base64

import numpy as np
import pytest

from ctx_verifier import Detections, Frame, Labels, Recording, Verifier
from ctx_verifier.evaluation.charts import heat_map
from ctx_verifier.evaluation.evaluate import Comparison, evaluate
from ctx_verifier.evaluation.metrics import Ranking
from ctx_verifier.evaluation.report import by_boxes_per_image, precision_recall, reliability, render
from ctx_verifier.evidence.view import RelationMap
from support.needs import need
from support.pages import ODD_NAME, Page
from support.verdicts import verdict_on

BOXES = [(20, 20, 60, 60), (100, 20, 140, 60), (200, 20, 240, 60)]


def page(name, images=None):
    """The second of two true boxes is pruned, and so is a false one."""
    found = Detections(BOXES, [0.9, 0.6, 0.3], [name] * 3)
    labels = [Labels(BOXES[:2], [name] * 2)]
    recordings = [Recording(name, [Frame(found)], labels, ["12"], images=images)]
    verdicts = [[verdict_on(found, keep=[True, False, False])]]
    comparison = Comparison(recordings, evaluate(recordings, verdicts), Verifier(), verdicts)
    return Page(render(comparison, name))


def test_names_stay_text():
    plain, odd = page("Zebra"), page(ODD_NAME)
    assert odd.text == plain.text.replace("Zebra", ODD_NAME)
    assert [(tag, list(keys)) for tag, keys in odd.elements] == [
        (tag, list(keys)) for tag, keys in plain.elements
    ]


def test_the_page_has_every_section_and_needs_no_other_file():
    report = page("Car")
    for title in ("Precision and recall", "boxes per image", "Calibration", "relation densities"):
        assert title in report.text
    assert "more objects than its budget allows: Car" in report.text
    true, ghosts = report.text.split("True boxes that were pruned")[1].split("Ghosts that were")
    for cards, score in ((true, "0.60"), (ghosts, "0.30")):
        assert "1 in all" in cards
        assert "Car: image 12" in cards
        assert f"{score} \N{RIGHTWARDS ARROW} pruned" in cards
    assert "script" not in [tag for tag, _ in report.elements]
    assert not any({"src", "href"} & set(keys) for _, keys in report.elements)


def test_the_crop_shows_the_pruned_true_box():
    need("cv2")
    import cv2

    image = np.zeros((100, 300, 3), np.uint8)
    image[20:60, 100:140, 1] = 255
    url = next(keys["href"] for _, keys in page("Car", lambda _: image).elements if "href" in keys)
    jpeg = base64.b64decode(url.removeprefix("data:image/jpeg;base64,"))
    green = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)[..., 1]
    assert green[40:120, 40:120].min() > 200
    assert green[:25].max() < 50


def test_a_heat_map_puts_each_value_in_its_cell():
    values = np.array([[0.5, 0.5, 1], [0, 0.5, 0.5]])
    chart = Page(heat_map(RelationMap(ODD_NAME, "x", "y", np.arange(3.0), np.arange(2.0), values)))
    cells = {keys["fill"]: keys["d"] for _, keys in chart.elements if "fill" in keys}
    assert (cells["#2166ac"], cells["#b2182b"]) == ("M2 0h1v1h-1z", "M0 1h1v1h-1z")
    assert ODD_NAME in chart.text


def test_the_curve_is_the_precision_envelope():
    ranking = Ranking(np.array([0.1, 0.9, 0.8, 0.7]), np.array([True, True, False, True]), 6)
    recall, precision = precision_recall(ranking)
    assert recall == pytest.approx([0, 1 / 6, 2 / 6, 3 / 6])
    assert precision == pytest.approx([1, 1, 0.75, 0.75])


def test_calibration_by_tenths():
    true = np.array([False, True, True, True])
    claimed, observed, error = reliability(Ranking(np.array([0.2, 0.24, 0.9, 1]), true, 3))
    assert (*claimed, *observed, error) == pytest.approx((0.22, 0.95, 0.5, 1, 0.165))
    assert reliability(Ranking(np.array([-2, 0.3, 0.9, 1]), true, 3)) is None


def test_images_are_grouped_by_their_number_of_boxes():
    def image(count):
        """Its one true box ranks last, so that its AP is 1 / count."""
        boxes = [BOXES[2]] * (count - 1) + [BOXES[0]]
        return Detections(boxes, [1] * count, ["Car"] * count), Labels(BOXES[:1], ["Car"])

    table = by_boxes_per_image({"raw": [image(3), image(4), image(8)]}, {"car": "Car"}, "voc")
    assert table.header[2:] == ["1", "2-3", "4-7", "8+"]
    assert table.rows[1] == ["Car", "raw", "-", "33.33", "25.00", "12.50"]
