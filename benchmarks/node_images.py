"""The part of `node.py` in which a camera's images flow: real pictures, with their real boxes."""

import signal
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from node_rig import (
    FPS,
    PATIENCE,
    PICTURES,
    Client,
    megabytes,
    stamp_ns,
    started,
    to_and_fro,
    verifier_for,
)
from node_types import encoded, stamped
from sensor_msgs.msg import Image

from ctx_verifier import Camera, Detections
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.frames import KITTI_CAMERA

SEQUENCE = "0001"
FULL_HD = Camera(1920, 1080)
# The detector's time goes up and down over one frame period, so that both nodes meet the images at
# every phase: from this many seconds, and back within this many frames.
FASTEST_DETECTOR, SWEEP = 0.025, 60


class Case(NamedTuple):
    camera: Camera
    kind: str
    detector: str
    extra: str = ""


CASES = [
    Case(KITTI_CAMERA, "reliable", "yolox-nano"),
    Case(KITTI_CAMERA, "best-effort", "nanodet"),
    Case(FULL_HD, "reliable", "yolox-nano"),
    Case(FULL_HD, "best-effort", "nanodet"),
    Case(FULL_HD, "reliable", "yolox-nano", "one core"),
    Case(FULL_HD, "reliable", "yolox-nano", "200 ms detector"),
    Case(FULL_HD, "JPEG", "yolox-nano"),
    Case(KITTI_CAMERA, "reliable", "yolox-nano", "overlay"),
]


def boxes_of(clips, detector, camera, sequence=SEQUENCE):
    """The detections of each picture, scaled as the pictures are."""
    (recording,) = read_recordings(clips / "detections" / detector / f"{sequence}.txt")
    zoom = [camera.width / KITTI_CAMERA.width, camera.height / KITTI_CAMERA.height] * 2
    frames = [Detections([], [], [])] * PICTURES
    for name, frame in zip(recording.frame_names, recording.frames, strict=True):
        if int(name) < PICTURES:
            found = frame.detections
            frames[int(name)] = Detections(found.boxes * zoom, found.scores, found.classes)
    return frames


def play(clients, messages, count, fastest):
    """(clients, frames) milliseconds, for detections that follow the camera's next images."""
    first, times = int(time.monotonic() * FPS) + 1, []
    for number in range(first, first + count):
        data = stamped(messages[to_and_fro(number)], stamp_ns(number))
        phase = abs(number % SWEEP / SWEEP * 2 - 1)
        for turn, client in enumerate(clients):
            due = fastest + (number + phase + turn / len(clients)) / FPS
            time.sleep(max(due - time.monotonic(), 0))
            times.append(client.time_answer(data))
    return 1e3 * np.reshape(times, (count, -1)).T


def frames_with_image(reports):
    """The node's count, from a report that is newer than every frame sent."""
    while reports.handle.take_message(DiagnosticArray, False):
        pass
    deadline = time.monotonic() + PATIENCE
    while not (taken := reports.handle.take_message(DiagnosticArray, False)):
        if time.monotonic() > deadline:
            raise TimeoutError("the node sends no diagnostics")
        time.sleep(0.05)
    return next(int(p.value) for p in taken[0].status[0].values if p.key == "frames_with_image")


def megabytes_together(process, child=None):
    """Every page of both once: the node's, the child's own, and all the shared images."""
    if child is None:
        return megabytes(process)
    ring = next(
        link.stat().st_blocks * 512
        for link in Path(f"/proc/{process.pid}/fd").iterdir()
        if "ctx_verifier_images" in str(link.readlink())
    )
    mapped = sum(part.rss for part in process.memory_maps() if "ctx_verifier_images" in part.path)
    ours = {part.path for part in process.memory_maps()}
    theirs = sum(part.anonymous if part.path in ours else part.rss for part in child.memory_maps())
    return megabytes(process) + (ring - mapped + theirs) / 1e6


def measure(node, peer, clips, case, count, namespace):
    frames = boxes_of(clips, case.detector, case.camera)
    messages = [encoded(peer.kind, frame, "camera0") for frame in frames]
    size = [str(case.camera.width), str(case.camera.height)]
    fastest = 0.2 - 1 / FPS if case.extra == "200 ms detector" else FASTEST_DETECTOR
    script = str(Path(__file__).with_name("node_camera.py"))
    camera = [script, case.kind, *size, str(clips / "image_02" / SEQUENCE), "--ros-args"]
    with ExitStack() as stack:
        stack.enter_context(started(camera, namespace, signal.SIGINT))
        verifier = [*verifier_for(case.camera), "-r", "/diagnostics:=diagnostics"]
        process = stack.enter_context(started(verifier, namespace))
        ours = Client(node, namespace, peer.kind)
        reports = node.create_subscription(DiagnosticArray, f"{namespace}/diagnostics", print, 99)
        if case.extra == "overlay":
            overlay = node.create_subscription(Image, f"{namespace}/ctx_verifier/image", print, 1)
            stack.callback(node.destroy_subscription, overlay)
        ours.connect()
        deadline = time.monotonic() + PATIENCE
        while not (before := frames_with_image(reports)):
            if time.monotonic() > deadline:
                raise TimeoutError("no frame has had its image")
            play([ours, peer], messages, FPS, fastest)
        (child,) = process.children()
        if case.extra == "one core":
            core = process.cpu_affinity()[-1:]
            for thread in process.threads() + child.threads():
                type(child)(thread.id).cpu_affinity(core)

        def cpu():
            return sum(process.cpu_times()[:2] + child.cpu_times()[:2])

        spent, start = cpu(), time.monotonic()
        times = play([ours, peer], messages, count, fastest)
        cores = (cpu() - spent) / (time.monotonic() - start)
        share = (frames_with_image(reports) - before) / count
        memory = megabytes_together(process, child), megabytes(process) + megabytes(child)
    median, theirs = np.median(times, axis=1)
    name = ", ".join(filter(None, ["x".join(size), case.kind, case.detector, case.extra]))
    print(
        f"| {name} | {np.mean([len(frame) for frame in frames]):.0f} | {median:.2f} | {theirs:.2f} "
        f"| {median / theirs:.2f} | {np.percentile(times[0], 99) / median:.1f} | {share:.0%} "
        f"| {cores:.2f} | {memory[0]:.0f} | {memory[1]:.0f} |",
        flush=True,
    )


def compare_with_images(node, peer, images, count, cases):
    print("\nTargets: a ratio of 1, p99 under 3 medians, one core and 250 MB for both processes.")
    print(
        "\n| Images at 30 Hz | Boxes | Node, ms | Peer, ms | Ratio | p99 / median "
        "| Frames with their image | Cores | MB together | Sum of RSS |"
    )
    print("|---" * 10 + "|")
    for number in cases:
        measure(node, peer, images / "kitti-clips", CASES[number], count, f"/images_{number}")
