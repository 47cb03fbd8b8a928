"""The demo's video, in a real browser."""

import shutil

import numpy as np
import pytest

from support.needs import lacking, need

need("cv2", "playwright.sync_api")
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
if not CHROMIUM:
    lacking("chromium or google-chrome on the PATH")

from playwright.sync_api import sync_playwright

from ctx_verifier.demo.video import Video

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--allow-file-access-from-files"]
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
WATCH = """async times => {
    const video = document.querySelector("video");
    const after = (event, act) => new Promise((done, fail) => {
        video.addEventListener(event, done, {once: true});
        video.onerror = () => fail(video.error.message);
        setTimeout(() => fail(`no ${event}`), 60000);
        act();
    });
    await after("loadeddata", () => video.src = "demo.webm");
    const canvas = new OffscreenCanvas(1, 1).getContext("2d"), colours = [];
    for (const time of times) {
        await after("seeked", () => video.currentTime = time);
        canvas.drawImage(video, 0, 0, 1, 1);
        colours.push([...canvas.getImageData(0, 0, 1, 1).data].slice(0, 3).reverse());
    }
    await after("ended", () => video.play());
    return {size: [video.videoWidth, video.videoHeight], duration: video.duration, colours};
}"""


def colour_of(index):
    return (8 * index, 240 - 8 * index, 200 * (index % 2))


def test_chromium_seeks_to_each_frame_and_plays_to_the_end(tmp_path):
    video = Video(tmp_path / "demo.webm")
    for index in range(30):
        video.add(np.full((806, 1120, 3), colour_of(index), np.uint8), 100 + index / 20)
    video.close()
    (tmp_path / "page.html").write_text("<video muted></video>")
    visits = [21, 2, 29, 0, 26]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS + OFFLINE)
        page = browser.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        seen = page.evaluate(WATCH, [(index + 0.5) / 20 for index in visits])
    assert seen["size"] == [1120, 806]
    assert seen["duration"] == pytest.approx(1.5)
    np.testing.assert_allclose(seen["colours"], [colour_of(index) for index in visits], atol=4)
