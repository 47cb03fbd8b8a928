"""The node beside a plain rclpy node around ByteTrack: latency, start-up, memory and CPU.

Both run at once and get the frames of MOT17-02 in turn, so they share the machine's noise: at a
camera's rate, and then back to back, which keeps the caches warm. Then they get the boxes of a
KITTI drive, while a camera sends the node its pictures. Latency runs from publishing a message to
holding its answer. Needs `trackers` and `psutil`.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from node_images import CASES, compare_with_images
from node_rig import FPS, VERIFIER, Client, crowd, megabytes, parser_for, private_node, started
from node_types import TYPES, encoded, stamped

HERE = Path(__file__).resolve().parent
TARGETS = {10: 1.0, 30: 0.5, None: 0.5}  # boxes kept (None: all), and the share of the peer's time
WARM_UP = 30


def stream(kind, frames, boxes, count):
    """`count` messages with each frame's best boxes, played to and fro so that time runs on."""
    best = [frame.select(np.argsort(-frame.scores, kind="stable")[:boxes]) for frame in frames]
    best = ((best + best[::-1]) * (1 + count // len(best)))[:count]
    messages = [stamped(encoded(kind, d), round((1 + i / FPS) * 1e9)) for i, d in enumerate(best)]
    return messages, np.mean([len(detections) for detections in best])


def latencies(clients, messages, rate=FPS):
    """(clients, frames) milliseconds."""
    times, due = [], time.monotonic()
    for data in messages:
        for client in clients:
            due = max(due + 1 / rate / len(clients), time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))
            times.append(client.time_answer(data))
    return 1e3 * np.reshape(times, (-1, len(clients))).T[:, WARM_UP:]


def compare(clients, frames, count, rate):
    print(f"\n| Boxes, {rate} Hz at most | Node, ms | Peer, ms | Ratio | Target | p99 / median |")
    print("|---|---|---|---|---|---|")
    for boxes, target in TARGETS.items():
        messages, mean = stream(clients[0].kind, frames, boxes, count)
        times = latencies(clients, messages, rate)
        ours, peer = np.median(times, axis=1)
        tail = np.percentile(times[0], 99) / ours
        print(
            f"| {mean:.0f} | {ours:.2f} | {peer:.2f} | {ours / peer:.2f} | {target} | {tail:.1f} |"
        )


def cores_used(process, client, messages):
    """CPU seconds for each second, with messages sent as fast as they are answered."""
    cpu, start = sum(process.cpu_times()[:2]), time.monotonic()
    for data in messages:
        client.time_answer(data)
    return (sum(process.cpu_times()[:2]) - cpu) / (time.monotonic() - start)


def start_up():
    """Seconds until the node logs that it is verifying.

    Not until a peer sees it: on localhost, Fast DDS often takes up to 3 s to discover any node.
    """
    start = time.monotonic()
    with subprocess.Popen(
        [sys.executable, *VERIFIER], stderr=subprocess.PIPE, text=True
    ) as process:
        if not any("verifying" in line for line in process.stderr):
            raise RuntimeError("the node did not start")
        seconds = time.monotonic() - start
        process.terminate()
    return seconds


def without_images(node, peer, frames, count):
    seconds, ours = np.median([start_up() for _ in range(5)]), Client(node, "/ours", peer.kind)
    with started(VERIFIER, "/ours") as process:
        ours.connect()
        time.sleep(0.5)
        for rate in (FPS, 1000):
            compare([ours, peer], frames, count, rate)
        cores = cores_used(process, ours, stream(peer.kind, frames, None, 1000)[0])
        print(
            f"\nUp in {seconds:.2f} s; {cores:.2f} cores at full load; {megabytes(process):.0f} MB"
        )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--frames", type=int, default=600, help="frames timed at each size")
    parser.add_argument("--sequence", default="0002", help="the MOT17 sequence")
    parser.add_argument("--images", type=Path, default=os.environ.get("CTX_IMAGES"))
    parser.add_argument("--type", choices=TYPES, default="vision_msgs", help="must be installed")
    parser.add_argument("--only", choices=["boxes", "images"], help="one of the two parts")
    rows = range(len(CASES))
    parser.add_argument("--rows", type=int, nargs="+", choices=rows, default=rows, help="of images")
    args = parser.parse_args()
    if args.only != "boxes" and not args.images:
        parser.error("give --images or CTX_IMAGES, the folder of kitti-clips; or --only boxes")
    with private_node() as node:
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        # Killed, as rclpy's own handler of SIGTERM sometimes hangs or raises.
        with started(
            [str(HERE / "node_peer.py"), args.type, "--ros-args"], "/peer", signal.SIGKILL
        ):
            for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # the node must limit these
                del os.environ[pool]
            peer = Client(node, "/peer", args.type)
            peer.connect()
            if args.only != "images":
                without_images(node, peer, crowd(args.data, args.sequence), args.frames + WARM_UP)
            if args.only != "boxes":
                compare_with_images(node, peer, args.images, args.frames, args.rows)


if __name__ == "__main__":
    main()
