"""The cross-validated figures that a model records, and the warnings that follow from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.decision.budget import KEEP_ALL, Budget
from ctx_verifier.decision.rescoring import Rescoring
from ctx_verifier.evaluation.metrics import LabelledFrame, rank
from ctx_verifier.evidence.examples import Example
from ctx_verifier.frames import Detections
from ctx_verifier.recordings import Recording
from ctx_verifier.training.data import TrainingSet
from ctx_verifier.training.folds import FOLDS, GAP_SECONDS

_NOTABLE_AP_LOSS = 0.05  # AP points. A class that loses more is named in a warning.


def validation_figures(data: TrainingSet, scores: Floats, pruned: Bools) -> list[dict[str, Any]]:
    """A row for each source and class, from the out-of-fold scores and pruning of all the boxes."""
    recordings, examples = data.recordings, data.examples
    classes, coverage = data.classes, data.coverage
    sizes = [len(example.view) for example in examples]
    sources = np.array([recordings[example.drive].source for example in examples])
    labels, false = data.boxes.classes, data.boxes.known & ~data.boxes.true
    verified, lost, rows = np.split(scores, np.cumsum(sizes)[:-1]), coverage.lost(pruned), []
    for source in np.unique(sources).tolist():
        own = [each for each in recordings if each.source == source]
        frames = np.flatnonzero(sources == source)
        before, after = (
            rank(
                _images(own, [(examples[i], given[i]) for i in frames], classes),
                classes,
                data.rules,
            )
            for given in ([example.view.scores for example in examples], verified)
        )
        for name, ranking in before.items():
            raw, new, label = ranking.figures(), after[name].figures(), classes.index(name)
            targets = (coverage.classes == label) & (sources[coverage.frames] == source)
            false_boxes = false & (labels == label) & np.repeat(sources == source, sizes)
            if len(ranking.true):
                rows.append(
                    {
                        "source": source,
                        "class": name,
                        "raw_ap": raw["ap"],
                        "ap": new["ap"],
                        "raw_false_at_equal_recall": raw["false_at_equal_recall"],
                        "false_at_equal_recall": new["false_at_equal_recall"],
                        "false_boxes_removed_percent": _percent(pruned[false_boxes]),
                        "objects_lost_percent": _percent(lost[targets]),
                    }
                )
    return rows


def training_warnings(
    data: TrainingSet,
    rows: Sequence[dict[str, Any]],
    method: str,
    budget: Budget,
    rescoring: Rescoring,
) -> list[str]:
    """What the model's owner should know, a sentence each. `rows` are the validation figures."""
    warnings, classes = [], data.classes
    if worse := [
        f"{row['source']} {row['class']} (AP {row['raw_ap']:.2f} to {row['ap']:.2f})".strip()
        for row in rows
        if row["ap"] < row["raw_ap"] - _NOTABLE_AP_LOSS
    ]:
        warnings.append(
            f"on its validation data the {method} method ranks worse than the raw score for "
            + ", ".join(worse)
        )
    unpruned = budget.cuts(budget.default)[0] == KEEP_ALL
    if budget.default and unpruned.any():
        warnings.append(
            f"{', '.join(compress(classes, unpruned))} will not be pruned: the data cannot show "
            f"that under {100 * budget.default:g}% of the objects would be lost on other drives; "
            "add drives that have this class, or raise max_recall_loss"
        )
    if rescoring.unchanged.any():
        warnings.append(
            f"{', '.join(compress(classes, rescoring.unchanged))} will keep the detector's scores: "
            "no rescoring ranked better on the validation data and also kept its objects"
        )
    if data.folds.by_time and any(example.view.stamp is not None for example in data.examples):
        warnings.append(
            f"with fewer than {FOLDS} sequences, validation used blocks of time with gaps of up to "
            f"{GAP_SECONDS:g} s: on other drives, gains may be smaller and losses larger"
        )
    return warnings


def _images(
    recordings: Sequence[Recording],
    scored: Sequence[tuple[Example, Floats]],
    classes: Sequence[str],
) -> list[LabelledFrame]:
    """Frames with nothing to judge are listed too: their objects are misses."""
    images = [
        (Detections(each.view.boxes, scores, [classes[i] for i in each.view.classes]), each.labels)
        for each, scores in scored
    ]
    # Counted, as the frames of a still scene may share one Labels.
    others = Counter(labels for recording in recordings for labels in recording.labelled.values())
    others.subtract(labels for _, labels in images)
    nothing = Detections([], [], [])
    return images + [(nothing, labels) for labels in others.elements()]


def _percent(flags: Bools) -> float:
    return 100 * np.count_nonzero(flags) / max(len(flags), 1)
