"""The command line on files: `--help`, `verify` in every format, and `evaluate`.

Each runs as a whole process, so start-up, reading and writing count. The baseline is a process
that only imports NumPy. Real time is the length of the drives, up to their last box.

MOT and YOLO files are written from the same boxes as the KITTI rows above them.

With $CTX_IMAGES, it also times `verify --images` beside a process that only decodes those images.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from bag import COMMAND, HERE, measure

TARGET = 2  # for verifying with images, as a multiple of decoding them
DECODE = """
import pathlib, sys, cv2
for path in pathlib.Path(sys.argv[1]).rglob("*.jpg"):
    cv2.imread(str(path))
"""


def seconds_of_drives(folder, fps):
    frames = (
        max((int(row.split()[0]) + 1 for row in file.read_text().splitlines()), default=0)
        for file in folder.glob("*.txt")
    )
    return sum(frames) / fps


def kitti_boxes(file):
    """Each tracking row's frame, class, left, top, width, height and score."""
    for fields in map(str.split, file.read_text().splitlines()):
        x1, y1, x2, y2 = map(float, fields[6:10])
        yield int(fields[0]), fields[2], x1, y1, x2 - x1, y2 - y1, fields[-1]


def as_mot(source, folder):
    folder.mkdir()
    for file in source.glob("*.txt"):
        rows = (
            f"{frame + 1},-1,{x + 1:g},{y + 1:g},{width:g},{height:g},{score},-1,-1,-1\n"
            for frame, _, x, y, width, height, score in kitti_boxes(file)
        )
        (folder / file.name).write_text("".join(rows))
    return folder


def as_yolo(source, folder, size, names):
    folder.mkdir()
    texts = defaultdict(str)
    for file in source.glob("*.txt"):
        for frame, name, x, y, width, height, score in kitti_boxes(file):
            box = (x + width / 2, y + height / 2, width, height)
            shape = " ".join(f"{value / side:g}" for value, side in zip(box, size * 2, strict=True))
            texts[f"{file.stem}_{frame + 1}.txt"] += f"{names.index(name)} {shape} {score}\n"
    for name, text in texts.items():
        (folder / name).write_text(text)
    return folder


def cases(data, out):
    """Each case's name, its words, and the seconds of recording in it."""
    kitti, mot, voc = data / "kitti-tracking", data / "mot17", data / "voc2007"
    yolox, lidar = kitti / "detections/yolox", kitti / "detections/pointrcnn"
    crowds, camera = mot / "detections/yolox", ["--image-size", "1920x1080", "--fps", "30"]
    coco = [voc / "detections/mobilenet-yolov3_b.json", "--image-info", voc / "instances_b.json"]
    names = ["Pedestrian", "Car"]
    yolo = [as_yolo(yolox, out / "yolo", (1242, 375), names), "--class-names", ",".join(names)]
    yolo += ["--image-size", "1242x375", "--fps", "10"]
    yield "--help", ["--help"], None
    for name, words, length in [
        ("yolox", [yolox], seconds_of_drives(yolox, 10)),
        ("yolox as YOLO", yolo, seconds_of_drives(yolox, 10)),
        ("pointrcnn", [lidar, "--score-scale", "logit"], seconds_of_drives(lidar, 10)),
        ("mot17", [crowds, *camera], seconds_of_drives(crowds, 30)),
        ("mot17 as MOT", [as_mot(crowds, out / "mot"), *camera], seconds_of_drives(crowds, 30)),
        ("kitti-object", [data / "kitti-object/detections/frustum"], None),
        ("voc2007", coco, None),
    ]:
        yield f"verify {name}", ["verify", *words, "-o", out / name], length
    yield "evaluate yolox", ["evaluate", yolox, kitti / "label_02", "--model", "bundled"], None


def image_cases(root):
    """Each case's name, its detections with their options, and its folder of images."""
    bdd, kitti, clips = root / "bdd100k", root / "kitti-object", root / "kitti-clips"
    for detector in ("yolox-nano", "nanodet"):
        coco = [bdd / f"detections/{detector}.json", "--image-info", bdd / "instances.json"]
        yield f"bdd100k, {detector}", coco, bdd / "images"
        yield f"kitti-object, {detector}", [kitti / "detections" / detector], kitti / "image_2"
        yield f"kitti-clips, {detector}", [clips / "detections" / detector], clips / "image_02"


def time_images(root, rounds):
    """The two take turns, so that a busy machine slows both."""
    print("| Images | Verify, s | Decode, s | Ratio | Target | MB |\n|---|---|---|---|---|---|")
    for name, words, images in image_cases(root):
        runs = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as out:
                decode, _ = measure(sys.executable, "-c", DECODE, images)
                ours, megabytes = measure(*COMMAND, "verify", *words, "--images", images, "-o", out)
            runs.append((ours, decode, ours / decode, megabytes))
        ours, decode, ratio, megabytes = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {ours:.1f} | {decode:.1f} | {ratio:.2f} | {TARGET} | {megabytes:.0f} |")


def time_boxes(data, rounds):
    def median(*command):
        runs = [measure(*command) for _ in range(rounds)]
        return [statistics.median(column) for column in zip(*runs, strict=True)]

    baseline, _ = median(sys.executable, "-c", "import numpy")
    print(
        "| Command | Seconds | Times the baseline | MB | Times real time |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as out:
        for name, words, length in cases(data, Path(out)):
            seconds, megabytes = median(*COMMAND, *words)
            speed = f"{length / seconds:.0f}" if length else ""
            print(
                f"| {name} | {seconds:.2f} | {seconds / baseline:.1f} | {megabytes:.0f} | {speed} |"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("CTX_DATA", HERE.parent.parent / "shared/data")
    parser.add_argument("--data", type=Path, default=data, help="default: $CTX_DATA")
    images = os.environ.get("CTX_IMAGES")
    parser.add_argument("--images", type=Path, default=images, help="default: $CTX_IMAGES")
    parser.add_argument("--only-images", action="store_true", help="skip the first table")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if not args.only_images:
        time_boxes(args.data, args.rounds)
    if args.images:
        print()
        time_images(args.images, args.rounds)


if __name__ == "__main__":
    main()
