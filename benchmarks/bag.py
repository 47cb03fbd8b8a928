"""`ctx-verifier verify` on a bag with images, beside a plain copy through rosbags.

Both run as whole processes, in turn, so start-up counts. The long drive has the detections of its
own sequence and, for their size alone, the images of 0000 over and over. The target is for
--no-appearance, as a copy does not look at pixels either. The last column does look; on the long
drive it soon finds that the images are not those of the boxes, so there it shows only the memory.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMMAND = [sys.executable, "-m", "ctx_verifier.cli"]
DRIVES = {"0000": 154, "0009": 803}
TARGET = 1.5


def measure(*command):
    """The seconds and the peak megabytes of a process."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def convert(kitti, sequence, storage, work):
    pictures, images = sorted((kitti / "image_02/0000").iterdir()), work / "images"
    images.mkdir()
    for number in range(DRIVES[sequence]):
        (images / f"{number:06d}.jpg").symlink_to(pictures[number % len(pictures)])
    found = kitti / f"detections/yolox/{sequence}.txt"
    inputs = ["--images", images, "--calib", kitti / "calib", "--storage", storage]
    measure(*COMMAND, "bag", found, "-o", work / "bag", *inputs)
    return work / "bag"


def compare(bag, storage, rounds):
    """The median seconds and megabytes of verifying, of copying, and of verifying with pixels."""
    out = bag.with_name("out")
    commands = [
        [*COMMAND, "verify", bag, "-o", out, "--no-appearance"],
        [sys.executable, HERE / "bag_copy.py", bag, out, storage],
        [*COMMAND, "verify", bag, "-o", out],
    ]
    results = []
    for _ in range(rounds):
        results.append([])
        for command in commands:
            os.sync()  # so that no run pays for writing out its predecessor's bag
            results[-1] += measure(*command)
            shutil.rmtree(out)
    return [statistics.median(column) for column in zip(*results, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = os.environ.get("CTX_DATA", HERE.parents[1] / "shared/data")
    parser.add_argument("--data", type=Path, default=default)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    print(
        "| Storage | Frames | Bag, MB | Verify, s | Copy, s | Ratio | Target | Peak MB (copy) "
        "| With pixels, s (MB) |\n|---|---|---|---|---|---|---|---|---|"
    )
    for storage in ("mcap", "sqlite3"):
        for sequence, frames in DRIVES.items():
            with tempfile.TemporaryDirectory() as work:
                bag = convert(args.data.resolve() / "kitti-tracking", sequence, storage, Path(work))
                size = sum(file.stat().st_size for file in bag.iterdir()) / 2**20
                ours, our_peak, copy, copy_peak, *pixels = compare(bag, storage, args.rounds)
            print(
                f"| {storage} | {frames} | {size:.0f} | {ours:.2f} | {copy:.2f} | "
                f"{ours / copy:.2f} | {TARGET} | {our_peak:.0f} ({copy_peak:.0f}) | "
                f"{pixels[0]:.2f} ({pixels[1]:.0f}) |",
                flush=True,
            )


if __name__ == "__main__":
    main()
