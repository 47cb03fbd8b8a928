"""Test the core on the oldest and the newest libraries, and exchange models between the two.

Usage: python3 tools/check_versions.py OLDEST_PYTHON NEWEST_PYTHON

Each gets a fresh environment without ROS, so the tests that need ROS skip. The models are trained
on the real data in CTX_DATA.
"""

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
TOLERANCE = 1e-6
VERSIONS = """
import platform, numpy, scipy, sklearn, cv2
print("Python", platform.python_version(),
      *(f"{module.__name__} {module.__version__}" for module in (numpy, scipy, sklearn, cv2)))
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


def difference(first: Path, second: Path) -> float:
    """The largest change of a score between two KITTI files; infinite if their boxes differ."""
    rows = [[row.rsplit(" ", 1) for row in p.read_text().splitlines()] for p in (first, second)]
    if [box for box, _ in rows[0]] != [box for box, _ in rows[1]]:
        return float("inf")
    return max(abs(float(a) - float(b)) for (_, a), (_, b) in zip(*rows, strict=True))


def exchange(work: Path, trainer: str, method: str) -> bool:
    """Whether a model that one environment trains gives the same answers in both."""
    detections, model = DATA / "detections/yolox", work / "model.npz"
    train: list[str | Path] = [work / trainer / "bin/ctx-verifier", "train", "--method", method]
    if not run(*train, detections, DATA / "label_02", "--sequences", "3,4,15,17", "-o", model):
        return False
    outputs = [work / f"{name}.txt" for name in REQUIREMENTS]
    for name, output in zip(REQUIREMENTS, outputs, strict=True):
        verify: list[str | Path] = [work / name / "bin/ctx-verifier", "verify", "--model", model]
        if not run(*verify, detections / "0000.txt", "-o", output):
            return False
    change = difference(*outputs)
    print(f"{method}, trained on the {trainer}: scores differ by at most {change:.1e}", flush=True)
    judged = difference(detections / "0000.txt", outputs[0]) > TOLERANCE
    return judged and change <= TOLERANCE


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
