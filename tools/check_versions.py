"""Test on the oldest and the newest libraries, exchange models between the two, and test on Kilted.

The first two environments have no ROS, so the tests that need it skip. The models are trained on
the real data in CTX_DATA. Kilted gets the oldest Python, on which the node is otherwise not run.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("CTX_DATA") or ROOT.parent / "shared/data").resolve() / "kitti-tracking"
REQUIREMENTS = {
    "oldest": ["-r", "tools/requirements-oldest.txt"],
    "newest": ["--upgrade", "--upgrade-strategy", "eager"],  # a kept environment gets old
    "kilted": ["-r", "tools/requirements-kilted.txt"],
}
EXCHANGING = ("oldest", "newest")
NODE_TESTS = (
    "test/ros",
    "test/messages",
    "test/demo",
    "test/test_install.py",
    "test/test_launch.py",
)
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


def run(*command: str | Path, **variables: str) -> bool:
    hidden = ("CI", "PYTHONPATH", "ROS_DISTRO", "AMENT_PREFIX_PATH")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    return subprocess.run(command, cwd=ROOT, env=environment | variables).returncode == 0


def must(*command: str | Path) -> None:
    if not run(*command):
        sys.exit(f"failed: {' '.join(map(str, command))}")


def install(python: str, folder: Path, requirements: list[str]) -> None:
    must(python, "-m", "venv", folder)
    pip = [str(folder / "bin/pip"), "install", "-q", "--disable-pip-version-check"]
    must(*pip, *requirements, "-e", f"{ROOT}[images,test]")
    must(folder / "bin/python", "-c", VERSIONS)


def passes_tests(name: str, python: Path) -> bool:
    if name != "kilted":
        return run(python, "-m", "pytest", "-q")
    must(python, "tools/build_messages.py")
    # Under CI=true a ROS that cannot be imported fails the tests, and does not skip them.
    return run(python, "-m", "pytest", "-q", *NODE_TESTS, CI="true")


def exchange(work: Path, trainer: str, method: str) -> bool:
    """Whether a model that one environment trains gives the same answers in both."""
    detections, model = DATA / "detections/yolox", work / "model.npz"
    train: list[str | Path] = [work / trainer / "bin/ctx-verifier", "train", "--method", method]
    if not run(*train, detections, DATA / "label_02", "--sequences", SEQUENCES, "-o", model):
        return False
    answers = []
    for name in EXCHANGING:
        output = work / f"{name}.json"
        if not run(
            work / name / "bin/python", "-c", ANSWERS, model, detections / "0000.txt", output
        ):
            return False
        answers.append(json.loads(output.read_text()))
    change = max(abs(a - b) for a, b in zip(*answers, strict=True))
    print(f"{method}, trained on the {trainer}: answers differ by at most {change:.1e}", flush=True)
    return bool(change <= TOLERANCE)


def check(pythons: dict[str, str], work: Path) -> dict[str, bool]:
    """Whether each check passed. `pythons` has the interpreter of each environment to test."""
    results = {}
    for name, python in pythons.items():
        install(python, work / name, REQUIREMENTS[name])
        results[f"tests on {name}"] = passes_tests(name, work / name / "bin/python")
    if set(EXCHANGING) <= set(pythons):
        for trainer in EXCHANGING:
            for method in METHODS:
                results[f"{method} from {trainer}"] = exchange(work, trainer, method)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("oldest_python")
    add("newest_python")
    add("--only", nargs="+", choices=REQUIREMENTS, default=REQUIREMENTS, help="these environments")
    add("--keep", type=Path, metavar="FOLDER", help="keep the environments here, and reuse them")
    args = parser.parse_args()
    pythons = {
        name: args.newest_python if name == "newest" else args.oldest_python for name in args.only
    }
    if not DATA.is_dir():
        sys.exit(f"{DATA}: no such folder; set CTX_DATA")
    for python in dict.fromkeys(pythons.values()):
        if not (shutil.which(python) and run(python, "--version")):
            sys.exit(f"cannot run {python}: pass OLDEST_PYTHON=... and PYTHON=... to make")
    with tempfile.TemporaryDirectory() as scratch:
        results = check(pythons, (args.keep or Path(scratch)).resolve())
    for name, passed in results.items():
        print(f"{'ok' if passed else 'FAILED':6} {name}")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
