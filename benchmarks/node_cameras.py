"""One node behind eight cameras at 10 Hz, each with a real drive's pictures and boxes.

The cameras and this client run on the same machine. Latency runs from publishing a camera's boxes
to holding their answer. "Together", all cameras expose at once, and their boxes come in one burst;
"in turn", they are spread over the period, as cameras that follow a spinning lidar are.
"""

import os
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from node_images import FULL_HD, boxes_of, frames_with_image, megabytes_together
from node_rig import PATIENCE, Client, parser_for, private_node, stamp_ns, started, to_and_fro
from node_types import encoded, stamped

from ctx_verifier.frames import KITTI_CAMERA

FPS, PICTURES = 10, 37  # the shortest drive's
SEQUENCES = ["0000", "0001", "0004", "0005", "0009", "0011", "0015", "0020"]
DETECTOR_SECONDS = 0.05
CASES = [
    (KITTI_CAMERA, "reliable", "in turn"),
    (KITTI_CAMERA, "reliable", "together"),
    (KITTI_CAMERA, "best-effort", "together"),
    (KITTI_CAMERA, "JPEG", "together"),
    (FULL_HD, "reliable", "in turn"),
    (KITTI_CAMERA, "no images", "together"),
]


def play(client, cameras, count, in_turn):
    """The milliseconds to each answer."""
    first, times = int(time.monotonic() * FPS) + 1, []
    groups = [[camera] for camera in cameras] if in_turn else [cameras]
    for number in range(first, first + count):
        for turn, group in enumerate(groups):
            picture, stamp = to_and_fro(number, PICTURES), stamp_ns(number, FPS)
            burst = [stamped(camera[picture], stamp) for camera in group]
            due = (number + turn / len(groups)) / FPS + DETECTOR_SECONDS
            time.sleep(max(due - time.monotonic(), 0))
            start = time.perf_counter()
            for data in burst:
                client.publisher.publish(data)
            for _ in burst:
                if client.receive() is None:
                    raise TimeoutError("a message was not answered")
                times.append(1e3 * (time.perf_counter() - start))
    return times


def measure(node, clips, case, count, namespace):
    size, kind, timing = case
    drives = [boxes_of(clips, "yolox-nano", size, each)[:PICTURES] for each in SEQUENCES]
    cameras = [
        [encoded("vision_msgs", f, f"camera{n}") for f in run] for n, run in enumerate(drives)
    ]
    with_boxes = np.mean([len(frame) > 0 for run in drives for frame in run]) * count * len(drives)
    topics = ",".join(f"camera{number}/image" for number in range(len(drives)))
    verifier = ["-m", "ctx_verifier.ros", "--ros-args", "-p", f"image_topics:={topics}"]
    in_turn = timing == "in turn"
    with ExitStack() as stack:
        if kind != "no images":
            source = [str(Path(__file__).with_name("node_camera.py")), kind, str(size.width)]
            source += [str(size.height), *(str(clips / "image_02" / each) for each in SEQUENCES)]
            source += [f"--fps={FPS}", f"--pictures={PICTURES}", *["--in-turn"] * in_turn]
            stack.enter_context(started([*source, "--ros-args"], namespace, signal.SIGINT))
        remapped = [*verifier, "-r", "/diagnostics:=diagnostics"]
        process = stack.enter_context(started(remapped, namespace))
        client = Client(node, namespace)
        reports = node.create_subscription(DiagnosticArray, f"{namespace}/diagnostics", print, 99)
        client.connect()
        deadline = time.monotonic() + PATIENCE
        while kind != "no images" and not frames_with_image(reports):
            if time.monotonic() > deadline:
                raise TimeoutError("no frame has had its image")
            play(client, cameras, FPS, in_turn)
        play(client, cameras, 2 * FPS, in_turn)
        both, before = [process, *process.children()], frames_with_image(reports)

        def cpu():
            return sum(sum(each.cpu_times()[:2]) for each in both)

        spent, start = cpu(), time.monotonic()
        times = play(client, cameras, count, in_turn)
        seconds = time.monotonic() - start
        cores = (cpu() - spent) / seconds
        memory = megabytes_together(*both)
        share = min((frames_with_image(reports) - before) / with_boxes, 1)
    boxes = np.mean([len(frame) for run in drives for frame in run])
    print(
        f"| {size.width}x{size.height}, {kind}, {timing} | {boxes:.0f} "
        f"| {len(times) / seconds / len(drives):.1f} | {np.median(times):.1f} "
        f"| {np.percentile(times, 99):.1f} | {share:.0%} | {cores:.2f} | {memory:.0f} |",
        flush=True,
    )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--frames", type=int, default=216, help="of each camera")
    parser.add_argument("--images", type=Path, default=os.environ.get("CTX_IMAGES"))
    rows = range(len(CASES))
    parser.add_argument("--rows", type=int, nargs="+", choices=rows, default=rows)
    args = parser.parse_args()
    if not args.images:
        parser.error("give --images or CTX_IMAGES, the folder of kitti-clips")
    print(
        "| Eight cameras | Boxes | Answers a second, each | Median, ms | p99, ms "
        "| Frames with their image | Cores | MB |"
    )
    print("|---" * 8 + "|")
    with private_node() as node:
        for row in args.rows:
            measure(node, args.images / "kitti-clips", CASES[row], args.frames, f"/cameras_{row}")


if __name__ == "__main__":
    main()
