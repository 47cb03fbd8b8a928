"""Labels of other frames or classes are refused with their cause, and right ones never are."""

from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Detections, Frame, InputError, Labels, Recording
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.evaluation.label_check import check_labels, mark_unlabelled
from ctx_verifier.formats.sources import read_recordings

NOTHING = Labels([], [])
NAMES = ["car", "car", "car", "pedestrian", "bus", "dog"]
FRAMES = 80


def scene(seed, speed=None, name="a", called=NAMES, frames=FRAMES, found=0.9):
    """Six objects that move `speed` pixels a frame or, with no speed, stills; and a detector."""
    rng, shots, labels = np.random.default_rng(seed), [], []
    start = rng.uniform(0, 1000, (6, 2))
    for number in range(frames):
        corners = rng.uniform(0, 1000, (6, 2)) if speed is None else start + speed * number
        boxes, seen = np.hstack([corners, corners + 60]), rng.random(6) < found
        detections = Detections(boxes + rng.normal(0, 2, (6, 4)), rng.random(6), called)
        shots.append(Frame(detections.select(seen), stamp=None if speed is None else number / 10))
        labels.append(Labels(boxes, NAMES, tracks=-1 if speed is None else range(6)))
    return Recording(name, shots, labels)


def shifted(recording, by):
    """Each frame gets the labels of the one `by` frames later."""
    labels = dict(enumerate(recording.labels))
    return replace(recording, labels=[labels.get(n + by, NOTHING) for n in labels])


def every(step, recording, gap=NOTHING):
    return replace(
        recording, labels=[gap if n % step else at for n, at in recording.labelled.items()]
    )


@pytest.mark.parametrize(
    ("speed", "by", "cause"),
    [
        (3, 1, "1 frame later"),
        (3, -2, "2 frames earlier"),
        (0.5, 10, "10 frames later"),
        (3, 50, "50 frames later"),
        (None, -1, "1 image earlier"),
    ],
)
def test_one_shifted_recording_among_right_ones_is_named_with_its_shift(speed, by, cause):
    recordings = [scene(0, speed), shifted(scene(1, speed, "b"), by), scene(2, speed, "c")]
    with pytest.raises(InputError, match=f"^b: the labels fit the boxes {cause}"):
        evaluate(recordings)


def test_a_shift_shows_in_sparse_labels():
    with pytest.raises(InputError, match="1 frame later"):
        check_labels([every(4, shifted(scene(0, 3), 1), gap=None)])


def test_short_recordings_are_judged_together():
    clips = [scene(seed, name=str(seed), frames=3) for seed in range(20)]
    clips = [replace(clip, labels=scene(99, frames=3).labels) for clip in clips]
    check_labels([replace(clips[0])])
    with pytest.raises(InputError, match=r"0, 1, 2 and 17 more: .* no better than chance"):
        check_labels(clips)


@pytest.mark.parametrize("speed", [None, 0, 3])
def test_labels_of_another_recording_match_by_chance(speed):
    with pytest.raises(InputError, match="no better than chance"):
        evaluate([replace(scene(0, speed), labels=scene(1, speed).labels)])


@pytest.mark.parametrize(
    ("speed", "called", "cause"),
    [
        (None, ["pedestrian"] * 3 + ["bus", "dog", "car"], "called pedestrian .* labelled car"),
        (3, ["pedestrian"] * 3 + ["bus", "dog", "car"], "called pedestrian .* labelled car"),
        (None, [*NAMES[:4], "dog", "bus"], "called (dog|bus) .* labelled (bus|dog)"),
    ],
)
def test_shifted_categories_are_named(speed, called, cause):
    with pytest.raises(InputError, match=f"{cause} .*category ids"):
        evaluate([scene(0, speed, called=called)])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("speed", "found"), [(0, 0.9), (0, 0.1), (0.1, 0.3), (None, 0.05)])
def test_a_still_scene_and_a_weak_detector_are_no_fault(seed, speed, found):
    assert evaluate([scene(seed, speed, found=found)]).raw["car"]["true_boxes"]


def test_a_detector_may_give_a_like_class_for_one_that_it_lacks():
    assert evaluate([scene(0, called=[*NAMES[:4], "car", "dog"])]).raw["car"]["true_boxes"]


@pytest.mark.parametrize("speed", [None, 3])
@pytest.mark.parametrize("step", [2, 7])
def test_empty_labels_between_key_frames_are_not_taken_for_empty_frames(speed, step):
    sparse = every(step, scene(0, speed))
    with pytest.raises(InputError, match="None in place of empty labels"):
        evaluate([sparse])
    marked = mark_unlabelled([sparse])
    assert list(marked[0].labelled) == list(range(0, FRAMES, step))
    assert evaluate(marked).raw["car"]["false_boxes"] == 0


def test_an_empty_key_frame_stays_labelled():
    sparse = every(5, scene(0, 3))
    sparse.labels[20] = NOTHING
    assert list(mark_unlabelled([sparse])[0].labelled) == list(range(0, FRAMES, 5))


def test_key_frames_of_a_video_may_be_uneven_and_one_to_a_clip():
    drive, keys = scene(0, 3), [2, 9, 11, 30, 47, 70]
    uneven = [at if n in keys else NOTHING for n, at in drive.labelled.items()]
    assert list(mark_unlabelled([replace(drive, labels=uneven)])[0].labelled) == keys
    clips = [every(10, scene(seed, 3, frames=10)) for seed in range(4)]
    assert [list(clip.labelled) for clip in mark_unlabelled(clips)] == [[0]] * 4


def test_pictures_of_nothing_between_the_others_stay_labelled():
    stills = every(2, scene(0))
    for frame in stills.frames[1::2]:
        frame.detections.scores[:] /= 2
    assert evaluate([stills]).raw["car"]["false_boxes"] > FRAMES


@pytest.mark.parametrize(
    ("folder", "detector", "labels"),
    [
        ("kitti-tracking", "dpm", "label_02"),
        ("kitti-tracking", "yolov3", "label_02"),
        ("mot17", "yolox", "label_02"),
        ("kitti-object", "frustum", "label_2"),
    ],
)
def test_real_labels_pass_whole_and_are_refused_five_frames_off(data, folder, detector, labels):
    recordings = read_recordings(data / folder / "detections" / detector, data / folder / labels)
    assert all(len(each.labelled) == len(each.frames) for each in recordings)
    with pytest.raises(InputError, match=r"5 (frame|image)s later"):
        check_labels([shifted(max(recordings, key=lambda each: len(each.frames)), 5)])
