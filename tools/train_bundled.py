"""Train the bundled model: `python tools/train_bundled.py DATA -o ctx_verifier/bundled.npz`.

DATA holds kitti-tracking, kitti-object and mot17, laid out as docs/results.md describes.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ctx_verifier import Camera, Model, Recording, Settings, train
from ctx_verifier.arrays import sigmoid
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings

TRACKING_DETECTORS = ("yolox", "yolov3", "rrc", "pointrcnn")
DEMO_SEQUENCE = "0000"
# Drives that are in both KITTI sets get one name, so that they are held out of both or neither.
SHARED_DRIVES = {
    "2011_09_26_drive_0009_sync": "0001",
    "2011_09_26_drive_0014_sync": "0004",
    "2011_09_28_drive_0002_sync": "0015",
    "2011_09_29_drive_0071_sync": "0019",
    "2011_10_03_drive_0047_sync": "0020",
}
MOT17_FPS = {"0002": 30, "0004": 30, "0013": 25}


def read_source(data: Path, source: str) -> list[Recording]:
    """The labelled drives of one detector: a KITTI tracking one, `frustum` or `mot17`."""
    if source == "frustum":
        root = data / "kitti-object"
        drives = read_recordings(root / "detections/frustum", root / "label_2")
        drives = [replace(each, name=SHARED_DRIVES.get(each.name, each.name)) for each in drives]
    elif source == "mot17":
        root, drives = data / "mot17", []
        for name, fps in MOT17_FPS.items():
            options = ReadOptions((name,), Camera(1920, 1080), fps)
            [drive] = read_recordings(root / "detections/yolox", root / "label_02", options)
            drives.append(replace(drive, name=f"mot17-{name}"))
    else:
        root = data / "kitti-tracking"
        drives = read_recordings(root / "detections" / source, root / "label_02")
    return [replace(drive, source=source) for drive in drives]


def as_probabilities(drive: Recording) -> Recording:
    """A drive of logits or margins, as `score_scale` shows it to a model for probabilities."""
    frames = [
        replace(frame, detections=frame.detections.with_scores(sigmoid(frame.detections.scores)))
        for frame in drive.frames
    ]
    return replace(drive, frames=frames)


def thinned(drive: Recording) -> Recording:
    """A 10 Hz drive at 5 Hz."""
    kept = [i for i, frame in enumerate(drive.frames) if round((frame.stamp or 0) * 10) % 2 == 0]
    labels = drive.labels and [drive.labels[i] for i in kept]
    return replace(drive, frames=[drive.frames[i] for i in kept], labels=labels, frame_names=None)


def training_drives(data: Path) -> list[Recording]:
    """Six sources. Each tracking detector has a different half of its drives at 5 Hz."""
    drives = read_source(data, "frustum") + read_source(data, "mot17")
    for turn, detector in enumerate(TRACKING_DETECTORS):
        for place, drive in enumerate(read_source(data, detector)):
            scaled = as_probabilities(drive) if detector == "pointrcnn" else drive
            drives.append(thinned(scaled) if (place + turn) % 2 else scaled)
    return [drive for drive in drives if drive.name != DEMO_SEQUENCE]


def train_bundled(drives: Sequence[Recording], *, jobs: int = -1, progress: bool = False) -> Model:
    """The recipe, which the accuracy benchmark repeats with sources and drives left out."""
    model = train(drives, Settings(jobs=jobs), progress=progress)
    licence = "CC BY-NC-SA 3.0 (non-commercial), as it is trained on KITTI and MOT17"
    return replace(model, info=model.info | {"licence": licence})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    train_bundled(training_drives(args.data), progress=True).save(args.output)


if __name__ == "__main__":
    main()
