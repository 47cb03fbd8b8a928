"""The review page in a real browser, at a laptop's width and at a phone's."""

import shutil

import numpy as np
import pytest
from scipy.stats import binomtest

from ctx_verifier import Detections, Frame, Recording
from ctx_verifier.evaluation.cards import choose_cards
from ctx_verifier.evaluation.review import render
from ctx_verifier.evaluation.tracks import BoxTable
from ctx_verifier.formats.marks import Mark, read_marks, write_marks
from support.needs import lacking, need
from support.pages import ODD_NAME
from support.verdicts import verdict_on

need("cv2", "playwright.sync_api")
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
if not CHROMIUM:
    lacking("chromium or google-chrome on the PATH")

from playwright.sync_api import expect, sync_playwright

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
LAPTOP = {"viewport": {"width": 1366, "height": 768}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
NAME = ODD_NAME + "W" * 60


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-first-run", *OFFLINE]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


class Review:
    """A page on `count` removed tracks and as many kept ones, each of `length` boxes."""

    def __init__(self, path, count=70, length=2):
        found = Detections([(20, 20, 60, 60), (100, 20, 140, 60)], [0.4, 0.6], [NAME] * 2)
        frames = [Frame(found, stamp=index / 10) for index in range(2 * count)]
        image = np.zeros((90, 160, 3), np.uint8)
        self.recordings = [Recording(NAME, frames, images=lambda _: image)]
        verdicts = [verdict_on(found, keep=[False, True]) for _ in frames]
        for index, verdict in enumerate(verdicts):
            verdict.tracks[:] = 2 * (index // length) + np.arange(2)
        table = BoxTable.of(self.recordings, [verdicts])
        self.cards, self.url = choose_cards(table), path.as_uri()
        path.write_text(render(self.recordings, [verdicts], table, self.cards, NAME), "utf-8")

    def mark(self, index, mark):
        card = self.cards[index]
        return Mark(card.recording, card.boxes, mark, card.sampled)


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    return Review(tmp_path_factory.mktemp("review") / "page.html")


@pytest.fixture
def visit(browser):
    """Opens a page in a fresh profile. It must raise no error, and ask for nothing but itself."""
    contexts, faults = [], []

    def note(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            faults.append(request.url)

    def open_page(url, device=LAPTOP, script=""):
        contexts.append(context := browser.new_context(**device, offline=True))
        context.add_init_script(script or ";")
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", note)
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def shown_marks(page):
    marks = page.locator(".card").evaluate_all("all => all.map(card => card.dataset.mark)")
    return {index: mark for index, mark in enumerate(marks) if mark}


def saved(page, path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return path


def test_keys_mark_and_undo_and_the_marks_outlive_a_reload(visit, review):
    page = visit(review.url)
    press(page, "g")  # The first card is out of sight, so this only goes there.
    assert shown_marks(page) == {}
    press(page, "grjukkkg")
    assert shown_marks(page) == {0: "ghost", 1: "ghost", 3: "unsure"}
    press(page, ["z", "Control+z", "Control+g", "Alt+r"])
    assert shown_marks(page) == {0: "ghost", 1: "real"}
    page.reload()
    assert shown_marks(page) == {0: "ghost", 1: "real"}
    expect(page.locator("#progress")).to_have_text("2 of 140 marked")
    expect(page.locator(".card").nth(2)).to_have_class("card current")


def test_the_saved_file_is_the_one_that_python_writes_and_reads(visit, review, tmp_path):
    page = visit(review.url)
    press(page, "jgru")
    marks = [review.mark(*each) for each in enumerate(["ghost", "real", "unsure"])]
    assert read_marks(saved(page, tmp_path / "page.json"), review.recordings) == marks
    write_marks(tmp_path / "python.json", review.recordings, marks)
    assert (tmp_path / "page.json").read_bytes() == (tmp_path / "python.json").read_bytes()


def test_the_estimate_is_wilsons_of_the_random_sample_alone(visit, review):
    page = visit(review.url)
    press(page, "j" + "rgr" + "ggr" + "gur" + "rgr")  # Every third card is not sampled.
    low, high = binomtest(2, 7).proportion_ci(method="wilson")
    expect(page.locator("#estimate")).to_have_text(
        "About 29% of the 70 removed tracks were real: 2 of 7 sampled, 1 unsure left out "
        f"(95% interval {100 * low:.0f} to {high:.0%})."
    )


def test_marks_belong_to_a_recording_and_survive_another_models_page(visit, review, tmp_path):
    page = visit(review.url)
    press(page, "jgr")
    page.goto(Review(tmp_path / "other.html", count=2).url)
    expect(page.locator("#progress")).to_have_text("0 of 4 marked")
    merged = Review(tmp_path / "merged.html", length=140)
    page.goto(merged.url)
    expect(page.locator("#progress")).to_have_text("0 of 2 marked, and 2 on another page")
    page.locator("[value=ghost]").nth(1).click()
    assert len(read_marks(saved(page, tmp_path / "both.json"), review.recordings)) == 3
    page.locator("[value=real]").first.click()  # This card has the boxes of both earlier marks.
    expected = [merged.mark(1, "ghost"), merged.mark(0, "real")]
    assert read_marks(saved(page, tmp_path / "new.json"), review.recordings) == expected
    expect(page.locator("#estimate")).to_have_text("1 of all 1 removed tracks were real.")


def test_a_browser_without_storage_says_so_and_still_saves(visit, review, tmp_path):
    page = visit(review.url, script="Storage.prototype.setItem = () => { throw new Error() }")
    press(page, "jg")
    expect(page.locator("#warning")).to_contain_text("will not keep marks")
    assert len(read_marks(saved(page, tmp_path / "marks.json"), review.recordings)) == 1


@pytest.mark.parametrize("device", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_names_stay_text_and_nothing_is_wider_than_the_screen(visit, review, device):
    page = visit(review.url, device)
    expect(page.locator("h1")).to_have_text(f"Review of {NAME}")
    expect(page.locator(".card b").first).to_have_text(NAME)
    assert (page.locator("#x").count(), page.locator("script").count()) == (0, 1)
    assert page.evaluate("document.documentElement.scrollWidth") <= device["viewport"]["width"]


def test_a_phone_marks_by_touch(visit, review):
    page = visit(review.url, PHONE)
    page.locator("nav a.kept").first.tap()
    button = page.locator(".card").nth(30).get_by_role("button", name="Ghost")
    expect(page.locator(".card").nth(30)).to_be_in_viewport()
    assert min(button.bounding_box()[side] for side in ("width", "height")) >= 44
    button.tap()
    assert shown_marks(page) == {30: "ghost"}
    page.tap("#undo")
    assert shown_marks(page) == {}
