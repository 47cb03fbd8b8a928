"""Test the core on the oldest and the newest libraries, and exchange models between the two.

Usage: python3 tools/check_versions.py OLDEST_PYTHON NEWEST_PYTHON

Each gets a fresh environment without ROS, so the tests that need ROS skip. The models are trained
on the real data in CTX_DATA.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("CTX_DATA") or ROOT.parent / "shared/data").resolve() / "kitti-tracking"
REQUIREMENTS = {"oldest": ["-r", str(ROOT / "tools/requirements-oldest.txt")], "newest": []}
METHODS = ("context", "cautious", "mrf")
SEQUENCES = "1,3,4,5,6,9,10,11"  # Enough for the default method to rescore and to prune.
TOLERANCE = 1e-6
VERSIONS = """
import platform, numpy, scipy, sklearn, cv2
print("Python", platform.python_version(),
      *(f"{module.__name__} {module.__version__}" for module in (numpy, scipy, sklearn, cv2)))
"""
# With the probabilities, since a model may leave every score alone.
ANSWERS = """
import json, pathlib, sys
from ctx_verifier import Model, Verifier
from ctx_verifier.formats.sources import read_recordings
model, detections, output = sys.argv[1:]
verdicts = list(map(Verifier(Model.load(model)).verify, read_recordings(detections)[0].frames))
assert all(verdict.judged.all() for verdict in verdicts)
answers = [float(x) for v in verdicts for x in (*v.probabilities, *v.scores, *v.keep)]
pathlib.Path(output).write_text(json.dumps(answers, allow_nan=False))
"""


def run(*command: str | Path) -> bool:
    hidden = ("CI", "PYTHONPATH", "ROS_DISTRO", "AMENT_PREFIX_PATH")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    return subprocess.run(command, cwd=ROOT, env=environment).returncode == 0


def must(*command: str | Path) -> None:
    if not run(*command):
        sys.exit(f"failed: {' '.join(map(str, command))}")


def install(python: str, folder: Path, requirements: list[str]) -> None:
    must(python, "-m", "venv", folder)
    pip = [str(folder / "bin/pip"), "install", "-q", "--disable-pip-version-check"]
    must(*pip, *requirements, "-e", f"{ROOT}[images,test]")
    must(folder / "bin/python", "-c", VERSIONS)


def exchange(work: Path, trainer: str, method: str) -> bool:
    """Whether a model that one environment trains gives the same answers in both."""
    detections, model = DATA / "detections/yolox", work / "model.npz"
    train: list[str | Path] = [work / trainer / "bin/ctx-verifier", "train", "--method", method]
    if not run(*train, detections, DATA / "label_02", "--sequences", SEQUENCES, "-o", model):
        return False
    answers = []
    for name in REQUIREMENTS:
        output = work / f"{name}.json"
        if not run(
            work / name / "bin/python", "-c", ANSWERS, model, detections / "0000.txt", output
        ):
            return False
        answers.append(json.loads(output.read_text()))
    change = max(abs(a - b) for a, b in zip(*answers, strict=True))
    print(f"{method}, trained on the {trainer}: answers differ by at most {change:.1e}", flush=True)
    return bool(change <= TOLERANCE)


def main(pythons: list[str]) -> None:
    if not DATA.is_dir():
        sys.exit(f"{DATA}: no such folder; set CTX_DATA")
    for python in pythons:
        if not (shutil.which(python) and run(python, "--version")):
            sys.exit(f"cannot run {python}: pass OLDEST_PYTHON=... and PYTHON=... to make")
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        for python, (name, requirements) in zip(pythons, REQUIREMENTS.items(), strict=True):
            install(python, work / name, requirements)
            results[f"tests on the {name}"] = run(work / name / "bin/python", "-m", "pytest", "-q")
        for trainer in REQUIREMENTS:
            for method in METHODS:
                results[f"{method} from the {trainer}"] = exchange(work, trainer, method)
    for check, passed in results.items():
        print(f"{'ok' if passed else 'FAILED':6} {check}")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main(sys.argv[1:])
