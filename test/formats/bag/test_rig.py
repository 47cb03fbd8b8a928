"""Bags with several cameras, other stacks' types and an own bonnet, through the commands."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Detections, Model
from ctx_verifier.formats.bag import BagOptions
from ctx_verifier.formats.bag.message_types import IMAGE
from ctx_verifier.formats.bag.read import read_bag
from ctx_verifier.frames import KITTI_CAMERA
from support import bags, foreign, rigs
from support.commands import refuse, succeed
from support.streams import BONNET, BUDGET, assert_answers, drive, verdicts, wire, with_bonnet

VERIFIED, REJECTED = "/ctx_verifier/detections", "/ctx_verifier/rejected"


@pytest.fixture(scope="module")
def rig(data):
    return rigs.two_cameras(data)


def rows_of(rig, own_topics, one_array, with_info=True):
    rows = []
    for frames in zip(*rig.values(), strict=True):
        time = rigs.stamp_ns(frames[0])
        stamp = bags.make("builtin_interfaces/msg/Time", *divmod(time, 10**9))
        for number, frame in enumerate(frames):
            space = f"/camera{number * own_topics}"
            header, size = bags.make("std_msgs/msg/Header", stamp, frame.frame_id), frame.camera
            fields = (size.height, size.width, "bgr8", 0, 3 * size.width, frame.image.ravel())
            rows.append((f"{space}/image", IMAGE, time, bags.serialised(IMAGE, header, *fields)))
            if with_info:
                info = bags.camera_info(0, size.width, size.height, frame_id=frame.frame_id)
                rows.append((f"{space}/camera_info", info[1], time, info[3]))
        messages = [rigs.in_one_array(*frames)] if one_array else map(rigs.wire, frames)
        rows += [("/found", bags.DETECTIONS, time + 10**7, data) for data in messages]
    return rows


def verified(capsys, source, *options):
    target = source.with_name("out")
    printed = succeed(capsys, "verify", source, "-o", target, "--max-recall-loss", BUDGET, *options)
    return target, printed


@pytest.mark.parametrize(
    ("own_topics", "one_array", "with_info"),
    [(True, False, True), (True, True, False), (False, False, False), (False, True, True)],
)
def test_each_camera_has_its_own_size_and_images(
    tmp_path, capsys, rig, own_topics, one_array, with_info
):
    source = bags.record(tmp_path / "rig", rows_of(rig, own_topics, one_array, with_info))
    target, printed = verified(capsys, source)
    rigs.assert_as_alone(bags.payloads(target, VERIFIED), rig)
    assert printed.out.startswith(f"{2 * rigs.FRAMES} frames") and "image" not in printed.err

    recordings = read_bag(source)
    assert [each.name for each in recordings] == ["rig_front", "rig_rear_optical"]
    for recording, frames in zip(recordings, rig.values(), strict=True):
        for found, frame in zip(recording.frames_with_images(), frames, strict=True):
            assert (found.camera, found.frame_id) == (frame.camera, frame.frame_id)
            np.testing.assert_array_equal(found.image, frame.image)
            np.testing.assert_allclose(found.detections.boxes, frame.detections.boxes)


def test_a_camera_without_images_does_not_get_the_others(tmp_path, capsys, rig):
    rows = [row for row in rows_of(rig, True, False) if "camera1" not in row[0]]
    target, printed = verified(capsys, bags.record(tmp_path / "rig", rows))
    blind = [replace(frame, image=None, camera=None) for frame in rig["rear/optical"]]
    rigs.assert_as_alone(bags.payloads(target, VERIFIED), rig | {"rear/optical": blind})
    assert "'rear/optical'" in printed.err


def renamed(rig, **names):
    return {n: [replace(f, frame_id=names.get(n, n)) for f in run] for n, run in rig.items()}


def with_boxes_of(boxes, pictures):
    """Rows with one rig's detections, and another's images and camera_info."""
    rows = [row for row in rows_of(pictures, True, False) if row[0] != "/found"]
    rows += [row for row in rows_of(boxes, True, False) if row[0] == "/found"]
    return sorted(rows, key=lambda row: row[2])


def test_a_camera_that_finds_nothing_does_not_lend_its_images(tmp_path, rig):
    nothing = Detections([], [], [])
    boxes = rig | {"front": [replace(frame, detections=nothing) for frame in rig["front"]]}
    rows = with_boxes_of(boxes, {"front": rig["front"]})
    [recording] = read_bag(bags.record(tmp_path / "rig", rows))
    assert (recording.images, recording.frames[0].camera) == (None, None)
    assert len(recording.frames) == rigs.FRAMES


def test_the_one_spare_camera_goes_to_the_one_that_lacks_images(tmp_path, capsys, rig):
    rows = with_boxes_of(rig, renamed(rig, front="front_optical"))
    target, _ = verified(capsys, bags.record(tmp_path / "rig", rows))
    rigs.assert_as_alone(bags.payloads(target, VERIFIED), rig)


def test_images_of_other_frame_ids_are_used_only_for_a_chosen_camera(tmp_path, capsys, rig):
    pictures = renamed(rig, **{"front": "a", "rear/optical": "b"})
    source = bags.record(tmp_path / "rig", with_boxes_of(rig, pictures))
    assert not any(each.images or each.frames[0].camera for each in read_bag(source))
    words = ["review", source, "-o", tmp_path / "page.html", "--camera-topic", "/camera1/image"]
    assert "not known whose" in refuse(capsys, *words)
    chosen = BagOptions(camera_topic="/camera1/image", frame_id="rear/optical")
    [recording] = read_bag(source, chosen)
    for found, frame in zip(recording.frames_with_images(), rig["rear/optical"], strict=True):
        assert found.camera == frame.camera
        np.testing.assert_array_equal(found.image, frame.image)


def test_a_camera_may_start_late_on_a_shared_topic(tmp_path, rig):
    early = rows_of({"front": rig["front"][:5]}, False, False)
    rows = early + rows_of({name: run[5:] for name, run in rig.items()}, False, False)
    [recording] = read_bag(bags.record(tmp_path / "rig", rows), BagOptions(frame_id="rear/optical"))
    assert recording.frames[0].camera == rigs.SIZES["rear/optical"]


@pytest.mark.parametrize("command", ["verify", "review"])
def test_only_a_region_for_no_camera_is_reported(tmp_path, capsys, rig, command):
    source = bags.record(tmp_path / "rig", rows_of(rig, False, False))
    regions = f"rear/optical: {BONNET}; frnot: {BONNET}"
    output = tmp_path / ("out" if command == "verify" else "page.html")
    printed = succeed(capsys, command, source, "-o", output, "--ignore-region", regions)
    [warning] = [line for line in printed.err.splitlines() if "ignore region" in line]
    assert "'frnot', but the boxes have 'front', 'rear/optical'" in warning


def test_labels_are_of_one_camera(tmp_path, capsys, data, rig):
    source = bags.record(tmp_path / "rig", rows_of(rig, False, False))
    lines = (data / "kitti-tracking/label_02/0001.txt").read_text().splitlines(keepends=True)
    labels = tmp_path / "labels.txt"
    labels.write_text("".join(line for line in lines if int(line.split()[0]) < rigs.FRAMES))
    assert "'front', 'rear/optical' with --frame-id" in refuse(capsys, "evaluate", source, labels)
    assert "'back'" in refuse(capsys, "evaluate", source, labels, "--frame-id", "back")
    alone = bags.record(tmp_path / "alone", rows_of({"front": rig["front"]}, False, False))
    chosen = succeed(capsys, "evaluate", source, labels, "--frame-id", "front", "--json")
    assert chosen.out == succeed(capsys, "evaluate", alone, labels, "--json").out.replace(
        "alone", "rig"
    )


def test_frame_ids_that_count_frames_need_one_camera(tmp_path, capsys):
    frames = [replace(frame, frame_id=str(n)) for n, frame in enumerate(drive())]
    rows = [("/found", bags.DETECTIONS, n, rigs.wire(frame)) for n, frame in enumerate(frames)]
    source = bags.record(tmp_path / "in", rows)
    assert "--one-camera" in refuse(capsys, "review", source, "-o", tmp_path / "page.html")
    assert len(read_bag(source, BagOptions(one_camera=True))[0].frames) == len(frames)
    target, _ = verified(capsys, source, "--one-camera")
    assert_answers(bags.payloads(target, VERIFIED), verdicts(drive()))


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("kind", foreign.TYPES)
def test_another_stacks_type_is_answered_in_that_type(tmp_path, capsys, kind, storage):
    source, frames = foreign.record(tmp_path / "in", kind, storage), foreign.whole_pixels()
    target, _ = verified(capsys, source)
    foreign.assert_answers(kind, bags.payloads(target, VERIFIED), frames, verdicts(frames))
    foreign.assert_answers(kind, bags.payloads(target, REJECTED), frames, verdicts(frames), True)
    described = bags.descriptions(target)
    assert described[VERIFIED][:3] == described[REJECTED][:3] == described["/found"][:3]
    [recording] = read_bag(source)
    np.testing.assert_array_equal(recording.frames[5].detections.boxes, frames[5].detections.boxes)


def test_a_bag_without_definitions_names_the_package(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "tier4_perception_msgs.msg", None)
    source = bags.as_humble(foreign.record(tmp_path / "in", foreign.AUTOWARE, "sqlite3"))
    line = refuse(capsys, "verify", source, "-o", tmp_path / "out")
    assert "source the workspace that has the package tier4_perception_msgs" in line


def bonnet_bag(path):
    rows = [("/found", bags.DETECTIONS, n, wire(with_bonnet(f))) for n, f in enumerate(drive())]
    return bags.record(path, [bags.camera_info(0), *rows])


def test_an_ignore_region_removes_the_own_bonnet(tmp_path, capsys):
    target, printed = verified(capsys, bonnet_bag(tmp_path / "in"), "--ignore-region", BONNET)
    assert_answers(bags.payloads(target, VERIFIED), verdicts(drive(), KITTI_CAMERA))
    assert all(b"rejected: in an ignore region" in each for each in bags.payloads(target, REJECTED))
    assert "in an ignore region" in printed.out
    bad = refuse(
        capsys, "verify", tmp_path / "in", "-o", tmp_path / "x", "--ignore-region", "1,2,3"
    )
    assert "x,y pairs" in bad


def test_adapt_learns_nothing_from_an_ignore_region(tmp_path, capsys):
    def adapted(name, change, *options):
        frames = [replace(f, stamp=n / 10) for n, f in enumerate(drive() + drive()[::-1])]
        rows = [("/found", bags.DETECTIONS, n, wire(change(f))) for n, f in enumerate(frames)]
        source, path = bags.record(tmp_path / name, rows), tmp_path / f"{name}.npz"
        succeed(capsys, "adapt", source, "-o", path, "--jobs", 1, *options)
        return np.concatenate([each.scores for each in verdicts(drive(), model=Model.load(path))])

    clean = adapted("clean", lambda frame: frame)
    np.testing.assert_array_equal(adapted("ignored", with_bonnet, "--ignore-region", BONNET), clean)
    assert not np.array_equal(adapted("seen", with_bonnet), clean)
