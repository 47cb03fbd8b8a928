"""The command line on files: `--help`, `verify` in every format, and `evaluate`.

Each runs as a whole process, so start-up, reading and writing count. The baseline is a process
that only imports NumPy. Real time is the length of the drives, up to their last box.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from bag import COMMAND, HERE, measure


def seconds_of_drives(folder, fps):
    frames = (
        max((int(row.split()[0]) + 1 for row in file.read_text().splitlines()), default=0)
        for file in folder.glob("*.txt")
    )
    return sum(frames) / fps


def cases(data, out):
    """Each case's name, its words, and the seconds of recording in it."""
    kitti, mot, voc = data / "kitti-tracking", data / "mot17", data / "voc2007"
    yolox, lidar = kitti / "detections/yolox", kitti / "detections/pointrcnn"
    crowds, camera = mot / "detections/yolox", ["--image-size", "1920x1080", "--fps", "30"]
    coco = [voc / "detections/mobilenet-yolov3_b.json", "--image-info", voc / "instances_b.json"]
    yield "--help", ["--help"], None
    for name, words, length in [
        ("yolox", [yolox], seconds_of_drives(yolox, 10)),
        ("pointrcnn", [lidar, "--score-scale", "logit"], seconds_of_drives(lidar, 10)),
        ("mot17", [crowds, *camera], seconds_of_drives(crowds, 30)),
        ("kitti-object", [data / "kitti-object/detections/frustum"], None),
        ("voc2007", coco, None),
    ]:
        yield f"verify {name}", ["verify", *words, "-o", out / name], length
    yield "evaluate yolox", ["evaluate", yolox, kitti / "label_02", "--model", "bundled"], None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("CTX_DATA", HERE.parent.parent / "shared/data")
    parser.add_argument("--data", type=Path, default=data, help="default: $CTX_DATA")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    def median(*command):
        runs = [measure(*command) for _ in range(args.rounds)]
        return [statistics.median(column) for column in zip(*runs, strict=True)]

    baseline, _ = median(sys.executable, "-c", "import numpy")
    print(
        "| Command | Seconds | Times the baseline | MB | Times real time |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as out:
        for name, words, length in cases(args.data, Path(out)):
            seconds, megabytes = median(*COMMAND, *words)
            speed = f"{length / seconds:.0f}" if length else ""
            print(
                f"| {name} | {seconds:.2f} | {seconds / baseline:.1f} | {megabytes:.0f} | {speed} |"
            )


if __name__ == "__main__":
    main()
