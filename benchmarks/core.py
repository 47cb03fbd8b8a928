"""The Python API's time for a frame, and the time and memory of training.

Frames are MOT17's crowds; those of 100 boxes or more are several crowds side by side.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from accuracy_data import DATA, ROOT, read_source
from accuracy_rig import print_table
from bag import COMMAND

from ctx_verifier import Detections, Frame, Settings, Verifier, train
from ctx_verifier.papers.oramas.method import CautiousSettings
from ctx_verifier.screening import Screen
from ctx_verifier.training.data import examples_of

sys.path.insert(0, str(ROOT / "test"))
SIZES = (10, 30, 100, 300, 1000)
CLASSES = ("pedestrian",)


def crowd_of(frames, size, count):
    """`count` frames of exactly `size` boxes: the best ones, of as many crowds as it takes."""
    crowds = []
    for index, frame in enumerate(frames[:count]):
        parts = [frames[(index + 7 * k) % len(frames)].detections for k in range(size // 40 + 1)]
        # Side by side, and scaled down into the image: boxes outside it would not be judged.
        shifted = [
            (part.boxes + np.array([1920 * k, 0] * 2)) / len(parts) for k, part in enumerate(parts)
        ]
        scores = np.concatenate([part.scores for part in parts])
        best = np.argsort(-scores, kind="stable")[:size]
        found = Detections(np.concatenate(shifted)[best], scores[best], CLASSES * size)
        crowds.append(Frame(found, frame.camera, frame.stamp))
    return crowds


def milliseconds(step, inputs):
    times = []
    for each in inputs:
        start = time.perf_counter()
        step(each)
        times.append(time.perf_counter() - start)
    return 1e3 * float(np.median(times))


def verifying():
    from support.literal_cautious import LiteralCautious

    unseen, *drives = read_source(DATA, "mot17")
    verifiers = {"bundled": Verifier()}
    for method in ("context", "cautious", "mrf"):
        verifiers[f"`{method}`"] = Verifier(train(drives, Settings(method=method)))
    rows, at_30 = [], {}
    for name, verifier in verifiers.items():
        times = {}
        for size in SIZES:
            verifier.reset()
            crowds = crowd_of(unseen.frames, size, 3000 // size + 8)
            times[size] = milliseconds(verifier.verify, crowds)
            assert verifier.verify(crowds[0]).judged.all()
        growth = np.log(times[1000] / times[100]) / np.log(10)
        rows.append([name, *(f"{each:.2f}" for each in times.values()), f"{growth:.2f}"])
        at_30[name] = times[30]
    print_table("Verifier.verify, ms", ["Model", *SIZES, "Power of n, 100 to 1,000"], rows)

    examples = examples_of(drives[1], 0, CLASSES, "probability", "driving")
    literal = LiteralCautious(examples, examples[::20], CautiousSettings())
    views = [Screen(CLASSES, "probability")(frame).view for frame in crowd_of(unseen.frames, 30, 9)]
    exact = milliseconds(literal.scores, views)
    ratios = ", ".join(f"{name} {exact / each:.0f}" for name, each in at_30.items())
    print(f"\nThe literal exact KDE takes {exact:.0f} ms at 30 boxes. Times faster: {ratios}.")


def whole_tree(*words):
    """The seconds of a command, and the peak megabytes of all its processes together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([*COMMAND, *words], stdout=sys.stderr)
    while process.poll() is None:
        try:
            members = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in members))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"failed: {words}")
    return f"{time.perf_counter() - start:.1f}", f"{peak / 1e6:.0f}"


def training():
    found, labels = DATA / "kitti-tracking/detections/yolox", DATA / "kitti-tracking/label_02"
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        for name, folder in (("found", found), ("labels", labels)):
            (work / name).mkdir()
            for index, file in enumerate(sorted(folder.glob("*.txt")) * 10):
                (work / name / f"{index:04d}.txt").symlink_to(file.resolve())
        cases = {
            "`train`": ["train", found, labels],
            "`train`, ten copies": ["train", work / "found", work / "labels"],
            "`train --method cautious`": ["train", found, labels, "--method", "cautious"],
            "`train --method mrf`": ["train", found, labels, "--method", "mrf"],
            "`adapt`": ["adapt", found],
        }
        rows = [[name, *whole_tree(*words, "-o", work / "m.npz")] for name, words in cases.items()]
    print_table("On yolox's 15 sequences", ["Command", "Seconds", "MB"], rows)


if __name__ == "__main__":
    verifying()
    training()
