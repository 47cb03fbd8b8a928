"""Whether the recall budget holds after training on few drives."""

import numpy as np
from accuracy_data import DATA, read_source
from accuracy_rig import MAIN, pooled, print_table, trained

from ctx_verifier.evaluation.evaluate import evaluate

SPLITS = 20
CLASSES = ("car", "pedestrian")


def one_split(source, number):
    """The pruning figures on all other drives, after training on 3 to 7 random ones."""
    drives, rng = read_source(DATA, source), np.random.default_rng([MAIN.index(source), number])
    picked = rng.choice(len(drives), rng.integers(3, 8), replace=False)
    training = [drives[index] for index in sorted(picked)]
    test = [drive for drive in drives if drive not in training]
    return evaluate(test, pooled(test, [trained(training, test)])).pruning


def main(workers):
    rows = []
    for source in MAIN:
        results = workers.map("splitting", one_split, [(source, n) for n in range(SPLITS)])
        lost, removed = (
            np.array([[getattr(each[name], key) for name in CLASSES] for each in results])
            for key in ("objects_lost_percent", "false_boxes_removed_percent")
        )
        summaries = (lost.max(axis=0).round(2), (removed > 0).sum(axis=0), removed.mean(0).round(1))
        held = f"{(lost <= 1).all(axis=1).sum()} of {SPLITS}"
        rows.append([source, held, *(" / ".join(map(str, values)) for values in summaries)])
    header = ["Detector", "Budget held", "Largest loss, %", "Splits that prune", "False removed, %"]
    print_table("Training on 3 to 7 random drives (car / pedestrian)", header, rows)
