import numpy as np
import pytest

from ctx_verifier import adapt
from support import bags  # skips this file where rosbags is missing

# isort: split
from ctx_verifier import Camera, InputError
from ctx_verifier.formats.bag import BagOptions
from ctx_verifier.formats.bag.read import read_bag
from support.streams import drive

ALL = range(12)
SOME = [2, 3, 4, 7, 8, 10]


def numbered(tmp_path, rows, **options):
    """For each frame that was read, the frame of the drive that it shows, or None if empty."""
    [recording] = read_bag(
        bags.record(tmp_path / "bag", rows), BagOptions(**options), numbered=True
    )
    assert recording.frame_names == [str(n) for n in range(len(recording.frames))]
    known = {tuple(frame.detections.scores): n for n, frame in enumerate(drive())}
    assert len(known) == 40 and () not in known
    return [known.get(tuple(frame.detections.scores)) for frame in recording.frames]


def infos(frames):
    return [bags.camera_info(frame) for frame in frames]


def images(frames):
    return [bags.image(frame, 1242, 375) for frame in frames]


def test_frames_hold_the_boxes_stamps_and_current_image_size(tmp_path):
    rows = [*bags.detected(ALL), bags.camera_info(3), bags.camera_info(6, 1280, 720)]
    [recording] = read_bag(bags.record(tmp_path / "drive", rows))
    assert recording.name == "drive"
    sizes = [Camera(1242, 375)] * 6 + [Camera(1280, 720)] * 6
    assert [frame.camera for frame in recording.frames] == sizes
    for read, made in zip(recording.frames, drive()[:12], strict=True):
        np.testing.assert_allclose(read.detections.boxes, made.detections.boxes)
        assert (read.stamp, read.detections.classes) == (made.stamp, made.detections.classes)


@pytest.mark.parametrize(
    "camera",
    [infos(ALL), images(ALL), images(ALL) + infos([0]), images(range(5)) + infos(ALL)],
    ids=["camera_info", "images", "latched camera_info", "images that stop early"],
)
def test_a_detector_that_skips_frames_is_lined_up_by_stamp(tmp_path, camera):
    expected = [n if n in SOME else None for n in ALL]
    assert numbered(tmp_path, bags.detected(SOME) + camera) == expected
    frames = read_bag(tmp_path / "bag", numbered=True)[0].frames
    assert [frame.stamp for frame in frames] == [n / 10 for n in ALL]


def test_an_answer_to_an_image_from_before_the_recording_is_left_out(tmp_path):
    assert numbered(tmp_path, bags.detected(ALL) + infos(range(1, 12))) == list(range(1, 12))


def test_lost_camera_frames_are_pointed_out(tmp_path, caplog):
    assert numbered(tmp_path, bags.detected(SOME) + infos(SOME)) == SOME
    assert "gap after frame 2" in caplog.text


@pytest.mark.parametrize("camera", [[], infos(ALL)], ids=["no camera", "camera"])
@pytest.mark.parametrize(
    "stamp", [lambda n: 0, lambda n: 500, lambda n: 500 + n / 10], ids=["empty", "frozen", "now"]
)
def test_other_stamps_go_by_order_only_if_no_message_is_missing(tmp_path, camera, stamp):
    def rows(frames):
        return [bags.detections(n, stamp=stamp(n)) for n in frames] + camera

    assert numbered(tmp_path / "all", rows(ALL)) == list(ALL)
    with pytest.raises(InputError, match=r"/found: .*--frame-per-message"):
        numbered(tmp_path / "some", rows(SOME))
    assert numbered(tmp_path / "told", rows(SOME), frame_per_message=True) == SOME
    assert len(read_bag(tmp_path / "some" / "bag")[0].frames) == len(SOME)


def test_a_box_without_a_score_is_left_out(tmp_path):
    scores = drive()[0].detections.scores.copy()
    scores[0] = np.nan
    [frame] = read_bag(bags.record(tmp_path / "bag", [bags.detections(0, scores=scores)]))[0].frames
    assert frame.detections.scores.tolist() == scores[1:].tolist()


def test_boxes_that_do_not_fit_the_image_are_never_trained_on(tmp_path):
    bag = bags.record(tmp_path / "bag", [*bags.detected(), bags.camera_info(0, 160, 120)])
    with pytest.raises(InputError, match="outside the 160x120 image"):
        adapt(read_bag(bag))
