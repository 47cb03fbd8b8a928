"""Each message finds the image with its stamp, from its own camera."""

import pickle

import numpy as np
import pytest

from support import bags  # skips this file where rosbags is missing
from support.needs import need

need("cv2")
import cv2

from ctx_verifier import Camera
from ctx_verifier.formats.bag import BagOptions, images
from ctx_verifier.formats.bag.files import Record
from ctx_verifier.formats.bag.message_types import COMPRESSED_IMAGE, IMAGE
from ctx_verifier.formats.bag.read import read_bag
from ctx_verifier.images.ahead import read_ahead
from ctx_verifier.messages.codec import header_in
from support.bags import PERIOD

FRAMES = range(1, 9)


def shot(frame, topic="/camera/image", frame_id="camera", grey=None, delay=0, **layout):
    """A row with an image whose grey is its frame's number, received `delay` frames late."""
    width, encoding = layout.get("width", 4), layout.get("encoding", "mono8")
    pixels = np.full((2, width), frame if grey is None else grey, np.uint8)
    if topic.endswith("compressed"):
        kind, fields = COMPRESSED_IMAGE, ("png", cv2.imencode(".png", pixels)[1].ravel())
    else:
        kind, fields = IMAGE, (2, width, encoding, 0, width, pixels.ravel())
    data = bags.serialised(kind, bags.header(frame, frame_id), *fields)
    return topic, kind, round((frame + delay) * PERIOD), data


def shots(*arguments, **changes):
    return [shot(frame, *arguments, **changes) for frame in FRAMES]


def greys(recording, order=None):
    read = pickle.loads(pickle.dumps(recording.images))
    found = (read(index) if read else None for index in order or range(len(recording.frames)))
    return [None if image is None else image[0, 0, 0] for image in found]


def recorded(tmp_path, rows, numbered=False, **options):
    return read_bag(bags.record(tmp_path / "bag", rows), BagOptions(**options), numbered)[0]


@pytest.mark.parametrize("topic", ["/camera/image", "/camera/image/compressed"])
@pytest.mark.parametrize("delay", [-4, 0, 0.5, 3])
def test_images_are_found_before_or_after_their_detections(tmp_path, caplog, topic, delay):
    frames = range(5, 15)
    rows = [shot(frame, topic, delay=delay) for frame in frames if frame != 8]
    found = greys(recorded(tmp_path, rows + bags.detected(frames)))
    assert found == [None if frame == 8 else frame for frame in frames]
    [warning] = caplog.messages
    assert "1 of 10 messages" in warning


@pytest.mark.parametrize(
    "write",
    [
        bags.record,
        lambda path, rows: bags.record(path, rows, "sqlite3", "message"),
        lambda path, rows: bags.record(path, rows, "sqlite3", "file"),
        lambda path, rows: bags.split(path, rows, 3),
        lambda path, rows: bags.record_mcap(path.with_suffix(".mcap"), rows, chunk_size=500),
        lambda path, rows: bags.record_mcap(path.with_suffix(".mcap"), rows, use_chunking=False),
    ],
    ids=["mcap", "message", "file", "split", "chunks", "no index"],
)
def test_images_are_read_in_any_order_from_any_storage_and_thread(tmp_path, write):
    rows = sorted(shots() + bags.detected(FRAMES), key=lambda row: row[2])
    recording = read_bag(write(tmp_path / "bag", rows))[0]
    order = [3, 3, 0, 7, 6, 1, 5]
    assert greys(recording, order) == [FRAMES[index] for index in order]
    assert recording.images(2) is not None
    ahead = read_ahead(recording.frames_with_images())
    assert [frame.image[0, 0, 0] for frame in ahead] == list(FRAMES)


def test_images_stay_with_their_frames_when_the_detector_skips_some(tmp_path):
    recording = recorded(tmp_path, shots() + bags.detected([2, 3, 7]), numbered=True)
    assert greys(recording) == [None, 2, 3, None, None, None, 7, None]


def test_a_stamp_that_is_empty_frozen_or_shared_names_no_image(tmp_path):
    rows = [shot(0), shot(1), shot(1, grey=99, delay=0.1), shot(2), shot(2, delay=0.1), shot(3)]
    rows += bags.detected(range(3)) + bags.detected(range(3, 7), stamp=0.3)
    assert greys(recorded(tmp_path, rows)) == [None, None, 2, 3, 3, None, None]


def test_a_damaged_image_costs_only_itself(tmp_path, caplog):
    rows = [shot(1), shot(2, encoding="bgr8"), shot(3, encoding="odd"), shot(4)]
    rows.append(("/camera/image", IMAGE, 5 * PERIOD, b"\0\1"))
    assert greys(recorded(tmp_path, rows + bags.detected(range(1, 5)))) == [1, None, None, 4]
    [warning] = caplog.messages
    assert "cannot be read" in warning


@pytest.mark.parametrize("topic", ["/camera/image", "/camera/image/compressed"])
def test_without_camera_info_a_frame_has_its_images_size(tmp_path, topic):
    rows = [shot(1, topic), shot(2, topic, width=6), *bags.detected([1, 2])]
    sizes = [frame.camera for frame in recorded(tmp_path, rows).frames]
    assert sizes == [Camera(4, 2), Camera(6, 2)]


def info(namespace, frame_id="camera"):
    return [bags.camera_info(1, 4, 2, f"{namespace}/camera_info", frame_id)]


def other(topic, frame_id="camera", **changes):
    return shots(topic, frame_id, grey=99, **changes)


CAMERAS = {
    "stereo": (shots("/b/image") + other("/a/image", "right"), None, True),
    "debug image": (shots() + info("/camera") + other("/annotated"), None, True),
    "depth": (shots() + other("/camera/depth", encoding="16UC1"), None, True),
    "compressed copy": (shots() + other("/camera/image/compressed"), None, True),
    "the only camera": (shots(frame_id="optical") + info("/camera", "optical"), None, True),
    "raw and rectified": (shots() + other("/camera/a_raw"), None, False),
    "chosen image": (shots() + other("/camera/a_raw"), "/camera/image", True),
    "chosen camera": (shots() + info("/camera") + other("/a/image"), "/camera/camera_info", True),
    "only another camera's": (info("/left") + other("/right/image", "right"), None, False),
    "no frame_id fits": (
        shots("/a/image", "a") + info("/a", "a") + other("/b/i", "b"),
        None,
        False,
    ),
}


@pytest.mark.parametrize(("rows", "chosen", "found"), CAMERAS.values(), ids=CAMERAS)
def test_only_the_detectors_own_camera_is_used(tmp_path, caplog, rows, chosen, found):
    recording = recorded(tmp_path, rows + bags.detected(FRAMES), camera_topic=chosen)
    assert greys(recording) == (list(FRAMES) if found else [None] * len(FRAMES))
    assert ("--camera-topic" in caplog.text) != found


@pytest.mark.parametrize("stamps", ["shared", "unrelated", "no more images"])
def test_pairing_holds_a_bounded_number_of_messages(monkeypatch, stamps):
    monkeypatch.setattr(images, "_MAX_HELD_BYTES", 20_000)
    alive = set()

    class Data(bytes):
        def __del__(self):
            alive.discard(id(self))

    def records():
        for frame in range(1, 300):
            topic = "other" if stamps == "no more images" else "image"
            later = 1000 if stamps == "unrelated" else 0
            for name, row in ((topic, shot(frame, grey=0)), ("found", shot(frame + later, grey=0))):
                alive.add(id(data := Data(row[3])))
                yield Record(name, 0, data)

    def stamps_in(record):
        return {"": header_in(record.data)[0]} if record.topic == "found" else {}

    feeds = {"": images.Feed("image", None)}
    held = [len(alive) for _ in images.with_images(records(), feeds, stamps_in)]
    assert len(held) == 598
    assert max(held) < (8 if stamps == "shared" else 45)
