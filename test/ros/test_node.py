"""The node's answers, over real DDS."""

import os
from dataclasses import replace

import numpy as np
import pytest

from support.needs import need_ros

need_ros()

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo
from vision_msgs.msg import Detection2DArray, LabelInfo, VisionClass

from ctx_verifier import Detections
from ctx_verifier.frames import KITTI_CAMERA
from ctx_verifier.messages import cdr
from support.dds import BEST_EFFORT, RELIABLE, parse, running_node
from support.streams import BUDGET, assert_answers, drive, verdicts, wire

SETTINGS = {"max_recall_loss": BUDGET, "max_delay": 3600}
HOURS = iter(range(3600, 10**6, 3600))


@pytest.fixture(scope="module")
def node(dds):
    with running_node(dds, **SETTINGS) as running:
        yield running


def fresh(frames=None):
    """The drive an hour later than last time, so that no history is left."""
    start = next(HOURS)
    return [replace(frame, stamp=start + frame.stamp) for frame in frames or drive()]


def stamps(stream):
    return [cdr.decode(data).stamp_ns for data in stream]


def test_a_drive_from_stamp_zero_gives_the_verdicts_of_the_python_api(node):
    node.ask(wire(fresh()[0]))
    verified, rejected = node.ask(*map(wire, drive()))
    assert_answers(verified, verdicts(drive()), rejected)


def test_all_but_scores_and_pruned_boxes_comes_out_as_it_went_in(dds):
    frames = fresh()
    arrays = [parse(wire(frame)) for frame in frames]
    for array in arrays:
        array.header.frame_id = ""
        for row, detection in enumerate(array.detections):
            detection.id, detection.header.frame_id = "é" * row, "f" * row
            detection.results[0].pose.covariance[row] = 1.5
    with running_node(dds, **SETTINGS, one_camera=True) as node:
        verified, rejected = node.ask(*arrays)
    for array, verdict, *outputs in zip(arrays, verdicts(frames), verified, rejected, strict=True):
        for data, rows in zip(outputs, (verdict.keep, verdict.rejected), strict=True):
            found = parse(data)
            if rows is verdict.rejected:
                notes = [each.results.pop().hypothesis.class_id for each in found.detections]
                assert notes == [f"rejected: {reason}" for reason in verdict.reasons.values()]
            expected = [array.detections[row] for row in np.flatnonzero(rows)]
            for detection in expected + found.detections:
                detection.results[0].hypothesis.score = 0.0
            assert (found.header, found.detections) == (array.header, expected)


def test_a_fault_in_the_reasons_costs_only_the_reasons(dds, tmp_path):
    fault = "from ctx_verifier.frames import Verdict\nVerdict.reasons = property(lambda _: 1 / 0)"
    (tmp_path / "sitecustomize.py").write_text(fault)
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with running_node(dds, env={"PYTHONPATH": paths}, **SETTINGS) as node:
        verified, rejected = node.ask(*map(wire, drive()))
        assert_answers(verified, verdicts(drive()), rejected)
        node.peer.until(lambda: "lack their reasons" in node.log())


def test_a_burst_is_answered_in_order(node):
    stream = [wire(drive()[i % 40], stamp=i / 10) for i in range(900)]
    verified, rejected = node.ask(*stream)
    assert stamps(verified) == stamps(rejected) == stamps(stream)


def test_a_looping_bag_gives_the_same_answers_each_time(node):
    frames = fresh()
    verified, _ = node.ask(*[wire(frame) for frame in frames] * 2)
    assert_answers(verified, verdicts(frames) * 2)


def test_a_sure_pedestrian_is_published_at_first_sight_wherever_it_is(node):
    *before, last = fresh()
    boxes = [*last.detections.boxes, [600, 5, 612, 35]]
    scores, classes = [*last.detections.scores, 0.999], [*last.detections.classes, "person"]
    verified, _ = node.ask(
        *map(wire, before), wire(last, boxes=boxes, scores=scores, classes=classes, poses=None)
    )
    assert cdr.decode(verified[-1]).class_ids[-1] == b"person"


def test_zero_repeated_and_reordered_stamps_are_judged(node):
    times = [0, 0, 0, 50, 50, 50.2, 50.1, 50.3, 3, -7]
    stream = [wire(frame, stamp=time) for frame, time in zip(drive(), times, strict=False)]
    verified, _ = node.ask(*stream)
    assert stamps(verified) == stamps(stream)
    assert all(answer != data for answer, data in zip(verified, stream, strict=True))


def test_empty_and_undecodable_messages_are_answered_too(node):
    stream = [cdr.encode(Detections([], [], []), 5), wire(drive()[0])[:200]]
    verified, rejected = node.ask(*stream)
    assert [answer[: len(data)] for answer, data in zip(verified, stream, strict=True)] == stream
    assert [parse(data).detections for data in rejected] == [[], []]
    assert node.says("Foxy").level == DiagnosticStatus.ERROR


def test_best_effort_and_reliable_publishers_together_are_each_answered_once(node):
    node.ask(wire(drive()[0]))
    loose = node.connect(BEST_EFFORT)
    start = len(node.verified)
    for frame in drive()[:10]:
        node.ask(wire(frame), publisher=loose)
        node.ask(wire(frame))
    node.peer.spin(0.3)
    assert stamps(node.verified[start:]) == [i // 2 * 10**8 for i in range(20)]
    node.peer.node.destroy_publisher(loose)


def test_swapping_reliable_and_best_effort_publishers_loses_nothing(dds):
    with running_node(dds, **SETTINGS) as node:
        sent, topic = [], f"{node.namespace}/detections"
        publisher = node.connect()
        for qos in (BEST_EFFORT, RELIABLE) * 2:
            stream = [wire(frame) for frame in fresh(drive()[:10])]
            sent += stream
            node.status()  # the node has just looked at the graph
            node.peer.node.destroy_publisher(publisher)
            publisher = node.peer.node.create_publisher(Detection2DArray, topic, qos)
            node.peer.spin(0.2)  # for DDS to match it; like a detector, it waits for no subscriber
            node.ask(*stream, publisher=publisher)
        _, values = node.status(lambda _, values: int(values["messages"]) >= len(sent))
        assert stamps(node.verified) == stamps(sent) and values["dropped"] == "0"


def test_switches_and_the_budget_change_at_run_time(node):
    for name, value in (("rescore", False), ("max_recall_loss", 0.2), ("prune", False)):
        assert node.set(name, value).successful
        if name == "rescore":
            frames = fresh()
            assert_answers(node.ask(*map(wire, frames))[0], verdicts(frames, rescore=False))
    frames = fresh()
    verified, rejected = node.ask(*map(wire, frames))
    assert [parse(data) for data in verified] == [parse(wire(frame)) for frame in frames]
    shadow = verdicts(frames, prune=False, rescore=False, max_recall_loss=0.2)
    assert_answers(verified, shadow, rejected)
    for name, value in (("rescore", True), ("max_recall_loss", BUDGET), ("prune", True)):
        assert node.set(name, value).successful


def test_a_bad_change_is_refused_and_changes_nothing(node):
    changes = [("max_recall_loss", value) for value in (0.9, -1, float("nan"), "low")]
    for name, value in [*changes, ("prune", "no"), ("prune", None), ("model", "other.npz")]:
        result = node.set(name, value)
        assert not result.successful and name in result.reason
    frames = fresh()
    assert_answers(node.ask(*map(wire, frames))[0], verdicts(frames))


def test_a_second_camera_keeps_its_own_history_and_counts(dds, node):
    frames = fresh()
    expected = verdicts(frames)
    unknown = cdr.encode(Detections([[0, 0, 9, 9]], [0.5], ["giraffe"]), 1)
    with running_node(dds, **SETTINGS) as second:
        for frame in frames:
            second.ask(wire(frame))
            node.ask(wire(frame, stamp=frame.stamp / 2))
        assert_answers(second.verified, expected)
        second.ask(unknown)
        status, values = second.status(lambda _, values: values["messages"] == "41")
    assert int(values["kept"]) == sum(verdict.keep.sum() for verdict in expected)
    assert int(values["pruned"]) == sum(verdict.rejected.sum() for verdict in expected)
    assert (values["passed"], status.level) == ("1", DiagnosticStatus.WARN)
    assert float(values["input_rate_hz"]) == float(values["output_rate_hz"]) > 0
    assert 0 < float(values["latency_median_ms"]) <= float(values["latency_max_ms"])


def test_latched_labels_and_camera_info_explain_an_isaac_ros_detector(dds):
    with running_node(dds, network_size=[640, 640], network_fit="stretch", **SETTINGS) as node:
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        names = [
            VisionClass(class_id=0, class_name="person"),
            VisionClass(class_id=2, class_name="car"),
        ]
        labels = node.peer.node.create_publisher(LabelInfo, f"{node.namespace}/label_info", latched)
        labels.publish(LabelInfo(class_map=names))
        camera = node.peer.publisher(CameraInfo, f"{node.namespace}/camera_info", BEST_EFFORT)
        binned = CameraInfo(width=2484, height=750, binning_x=2, binning_y=2)
        node.status(lambda _, v: v["image_size"] == "1242x375", lambda: camera.publish(binned))
        node.peer.until(lambda: labels.get_subscription_count() == 2)
        node.peer.spin(0.3)
        stream = [
            wire(
                frame,
                boxes=frame.detections.boxes * ([640 / 1242, 640 / 375] * 2),
                classes=["2" if name == "Car" else "0" for name in frame.detections.classes],
            )
            for frame in drive()
        ]
        assert_answers(node.ask(*stream)[0], verdicts(drive(), KITTI_CAMERA))


def test_a_paused_simulation_stops_neither_answers_nor_diagnostics(dds):
    with running_node(dds, use_sim_time="true", silence_timeout=0.5, **SETTINGS) as node:
        assert "no publisher" in node.says("no input").message
        clock, paused = node.peer.publisher(Clock, "/clock"), Clock()
        paused.clock.sec = 42
        reports = node.peer.heard["/diagnostics"]
        node.peer.until(
            lambda: any(report.header.stamp.sec == 42 for report in reports),
            lambda: clock.publish(paused),
        )
        assert_answers(node.ask(*map(wire, drive()))[0], verdicts(drive()))
        assert node.says("publisher is silent").level == DiagnosticStatus.WARN
