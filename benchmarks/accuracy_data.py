"""The accuracy benchmarks' data, and the bundled model's recipe with parts of it left out."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

from ctx_verifier import Camera, Model
from ctx_verifier.arrays import sigmoid
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.training.recipe import read_recipe

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.setdefault("CTX_DATA", str(ROOT.parent / "shared/data")))
TRACKING_DETECTORS = ("yolox", "yolov3", "rrc", "pointrcnn")
SMALL_DETECTORS = ("yolox-nano", "nanodet")
MOT17_FPS = {"0002": 30, "0004": 30, "0013": 25}
MOT15_FPS = {"0000": 14, "0001": 25, "0002": 25}
# The detections and labels of the sets that no model learns from.
TEST_STILLS = {
    "voc2007": ("detections/{}_b.json", "instances_b.json"),
    "exdark": ("detections/{}.json", "instances.json"),
    "wheelchairs": ("detections/{}.json", "instances.json"),
}


def images_root():
    if "CTX_IMAGES" not in os.environ:
        raise SystemExit("set CTX_IMAGES to the folder of the image sets (docs/results.md)")
    return Path(os.environ["CTX_IMAGES"])


def read_source(data, source):
    """The labelled drives of one detector: a KITTI tracking one, `frustum` or `mot17`."""
    if source == "frustum":
        root = data / "kitti-object"
        drives = read_recordings(root / "detections/frustum", root / "label_2")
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


def read_test_set(name, detector):
    """A set that no model learns from, with its images."""
    root = images_root() / name
    if name in TEST_STILLS:
        paths = (root / path.format(detector) for path in TEST_STILLS[name])
        return read_recordings(*paths, ReadOptions(images=root / "images"))
    paths = root / "detections" / detector, root / "label_02"
    return [
        read_recordings(*paths, ReadOptions((drive,), fps=fps, images=root / "image_02"))[0]
        for drive, fps in MOT15_FPS.items()
    ]


def read_clips(detector, names):
    """Some KITTI clips, with their images, by the recipe's names."""
    root, sequences = images_root() / "kitti-clips", {name.split("/")[1] for name in names}
    options = ReadOptions(images=root / "image_02")
    clips = read_recordings(root / "detections" / detector, root / "label_02", options)
    return [clip for clip in clips if clip.name in sequences]


def as_probabilities(drive):
    """A drive of logits or margins, as `score_scale` shows it to a model for probabilities."""
    frames = [
        replace(frame, detections=frame.detections.with_scores(sigmoid(frame.detections.scores)))
        for frame in drive.frames
    ]
    return replace(drive, frames=frames)


@cache
def recipe():
    images_root()
    bundled = read_recipe(ROOT / "tools/bundled.yaml")
    return replace(bundled, settings=replace(bundled.settings, jobs=1))


def detector_of(run):
    return run.source.split()[1]


def held_out(source):
    """The recipe's test sequences of a source such as `bdd100k nanodet`, with their images."""
    return [run for run in recipe().held_out if run.source == source and run.images]


def kept(name, build):
    """`build()`. If CTX_MODELS names a folder, the model is saved there for later runs."""
    if "CTX_MODELS" not in os.environ:
        return build()
    path = Path(os.environ["CTX_MODELS"], f"{name}.npz")
    if not path.exists():
        build().save(path)
    return Model.load(path)


def without_detectors(*detectors):
    """The bundled network, with a combiner and a budget that never saw these detectors."""

    def build():
        runs = [run for run in recipe().combiner if detector_of(run) not in detectors]
        return replace(recipe(), combiner=runs).fit(Model.bundled())

    return kept("without-" + "-".join(detectors), build)
