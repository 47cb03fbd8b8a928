"""The footage, the detectors and the video, without ROS."""

import sys
import time

import numpy as np
import pytest

from support.needs import need

need("cv2")

import cv2

from ctx_verifier.demo.detectors import load_detector
from ctx_verifier.demo.footage import is_device, read_footage
from ctx_verifier.demo.video import Video
from ctx_verifier.errors import InputError
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.geometry import ious

needs_hog = pytest.mark.skipif(not hasattr(cv2, "HOGDescriptor"), reason="needs OpenCV 4")


def grey(level, size=(48, 64)):
    return np.full((*size, 3), level, dtype=np.uint8)


def test_a_folder_plays_in_the_order_of_its_numbers(tmp_path):
    for level, name in enumerate(["frame2.png", "frame10.PNG", "frame100.bmp"]):
        cv2.imwrite(str(tmp_path / name), grey(level))
    (tmp_path / "notes.txt").write_text("not an image")
    (tmp_path / "._frame2.png").write_text("left by macOS")
    played = [(stamp, image[0, 0, 0]) for stamp, image in read_footage(str(tmp_path), 4)]
    assert played == [(0, 0), (0.25, 1), (0.5, 2)]


@pytest.mark.parametrize("count", [2, 9])
def test_a_video_keeps_every_frame_and_the_rate_of_its_stamps(tmp_path, count):
    video = Video(tmp_path / "a b.webm")
    for index in range(count):
        video.add(grey(25 * index, (49, 65) if index < 7 else (30, 30)), 100 + index / 25)
    video.close()
    times, images = zip(*read_footage(str(tmp_path / "a b.webm"), 1), strict=True)
    assert times == pytest.approx(np.arange(count) / 25)
    assert [image.mean() for image in images] == pytest.approx(25 * np.arange(count), abs=5)
    assert {image.shape for image in images} == {(48, 64, 3)}


@pytest.mark.parametrize(
    ("name", "cause"), [("gone", "no such"), ("text.mp4", "not a video"), (".", "no images")]
)
def test_footage_that_cannot_be_read_is_named(tmp_path, name, cause):
    (tmp_path / "text.mp4").write_text("not a video")
    with pytest.raises(InputError, match=cause):
        next(read_footage(str(tmp_path / name), 10))


def test_a_device_is_timed_by_the_clock_and_its_loss_is_an_error(tmp_path, monkeypatch):
    video = Video(tmp_path / "device.webm")
    video.add(grey(100), 0)
    video.close()
    capture = cv2.VideoCapture(str(tmp_path / "device.webm"))
    monkeypatch.setattr(cv2, "VideoCapture", {2: capture}.__getitem__)
    footage, before = read_footage("2", 10), time.time()
    stamp, image = next(footage)
    assert stamp >= before
    assert image.mean() == pytest.approx(100, abs=5)
    with pytest.raises(InputError, match="camera 2 gives no image"):
        next(footage)


def test_a_kitti_sequence_folder_is_not_a_camera_number():
    assert is_device("0")
    assert not is_device("0000")


@needs_hog
@pytest.mark.parametrize("size", [(1, 1), (100, 300), (300, 50), (2000, 2), (200, 200)])
def test_hog_finds_nobody_in_a_blank_image_of_any_size(size):
    assert len(load_detector("hog", 0)(grey(90, size))) == 0


@needs_hog
@pytest.mark.parametrize("zoom", [1, 2])
def test_hog_finds_labelled_people_in_image_pixels(data, zoom):
    kitti = data / "kitti-tracking"
    [drive] = read_recordings(kitti / "detections/yolox/0000.txt", kitti / "label_02")
    detect, overlaps = load_detector("hog", 0.3), []
    for number in range(4):
        image = cv2.imread(str(kitti / f"image_02/0000/{number:06d}.jpg"))
        found = detect(cv2.resize(image, None, fx=zoom, fy=zoom))
        labels = drive.labels[number]
        people = labels.boxes[np.isin(labels.classes, ["Pedestrian", "Cyclist"])]
        assert ((found.scores >= 0.3) & (found.scores < 1)).all()
        overlaps += list(ious(found.boxes / zoom, people).ravel())
    assert max(overlaps) > 0.5


def test_an_opencv_without_hog_is_named(monkeypatch):
    monkeypatch.delattr(cv2, "HOGDescriptor", raising=False)
    with pytest.raises(InputError, match="needs OpenCV 4"):
        load_detector("hog", 0.3)


def test_a_hugging_face_detector_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"pip install '\.\[detector\]'"):
        load_detector("facebook/detr-resnet-50", 0.3)
