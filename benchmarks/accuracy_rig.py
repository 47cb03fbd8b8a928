"""What the accuracy benchmarks share: the folds, pooled verdicts and Markdown tables."""

import numpy as np

from ctx_verifier import Settings, Verifier, train
from ctx_verifier.evaluation.runs import verify_recordings

MAIN = ("yolox", "pointrcnn")
FOLDS = range(3)
SCALES = {"pointrcnn": "logit", "dpm": "margin"}


def split(drives, fold):
    """The drives to train on and to test: a drive's fold is its sorted position, modulo 3."""
    held_out = sorted(drive.name for drive in drives)[fold::3]
    return (
        [drive for drive in drives if drive.name not in held_out],
        [drive for drive in drives if drive.name in held_out],
    )


def run(model, drives, **options):
    """Each drive's verdicts, by its name."""
    verdicts = verify_recordings(Verifier(model, **options), drives, jobs=1)
    return {drive.name: own for drive, own in zip(drives, verdicts, strict=True)}


def trained(training, test, **settings):
    """Verdicts on the test drives, from a model that saw only the training drives."""
    return run(train(training, Settings(jobs=1, **settings)), test) if test else {}


def pooled(drives, folds):
    """The verdicts of several folds, in the order of the drives."""
    by_name = {name: verdicts for fold in folds for name, verdicts in fold.items()}
    return [by_name[drive.name] for drive in drives]


def fewer(before, after):
    """How many times fewer false boxes there are at equal recall."""
    return before["false_at_equal_recall"] / max(after["false_at_equal_recall"], 0.25)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
