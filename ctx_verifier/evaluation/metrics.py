"""Each class's boxes ranked by score, and the figures of such a ranking."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ctx_verifier.arrays import Bools, Floats
from ctx_verifier.evaluation.matching import IGNORED, TRUE, counted, match
from ctx_verifier.frames import Detections, canonical_class
from ctx_verifier.recordings import Labels

LabelledFrame = tuple[Detections, Labels]
Figures = dict[str, float]  # One class's figures by name, such as "ap".

RECALL_CUTS = (80, 85, 90, 95)  # False boxes are counted where these percentages of true ones stay.


@dataclass(frozen=True, eq=False)
class Ranking:
    """The boxes of one class that are true or false, in file order, and the objects to find."""

    scores: Floats
    true: Bools
    objects: int

    def figures(self) -> Figures:
        """AP and the ceiling in percent, and counts of boxes."""
        found = int(np.count_nonzero(self.true))
        return {
            "ap": average_precision(self.scores, self.true, self.objects),
            "ceiling": 100 * found / self.objects,
            "false_at_equal_recall": false_boxes_at_equal_recall(self.scores, self.true),
            "true_boxes": found,
            "false_boxes": len(self.true) - found,
            "objects": self.objects,
        }


def rank(
    images: Iterable[LabelledFrame], classes: Sequence[str], rules: str, *, every: bool = False
) -> dict[str, Ranking]:
    """Match every image, and pool the boxes of each given class that has an object to find.

    With `every`, also those that have none.
    """
    scores, truths = defaultdict(list), defaultdict(list)
    objects: Counter[str] = Counter()
    for detections, labels in images:
        for name, counts in zip(labels.classes, counted(labels, rules).tolist(), strict=True):
            objects[canonical_class(name)] += counts
        outcomes = match(detections, labels, rules).outcomes.tolist()
        for name, score, outcome in zip(
            detections.classes, detections.scores.tolist(), outcomes, strict=True
        ):
            if outcome != IGNORED:
                scores[canonical_class(name)].append(score)
                truths[canonical_class(name)].append(outcome == TRUE)
    return {
        name: Ranking(np.array(scores[name]), np.array(truths[name], dtype=bool), objects[name])
        for name in classes
        if every or objects[name]
    }


def of_class(names: Sequence[str], name: str) -> Bools:
    """(n,) which names are the canonical `name`."""
    return np.array([canonical_class(other) == name for other in names], dtype=bool)


def precision_envelope(scores: Floats, true: Bools) -> Floats:
    """For each true box in order of score, the best precision at its recall or a higher one."""
    hits = _ranked(scores, true)
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return np.maximum.accumulate(precision[::-1])[::-1][hits]


def average_precision(scores: Floats, true: Bools, objects: int) -> float:
    """The all-point area under the precision envelope, in percent."""
    return 100 * float(precision_envelope(scores, true).sum()) / max(objects, 1)


def false_boxes_at_equal_recall(scores: Floats, true: Bools) -> float:
    """The mean count of false boxes at the cuts that keep 80, 85, 90 and 95% of the true ones."""
    ranks = np.flatnonzero(_ranked(scores, true))
    if not len(ranks):
        return 0.0
    true_kept = np.ceil(np.array(RECALL_CUTS) * len(ranks) / 100).astype(int)
    boxes_kept = ranks[true_kept - 1] + 1
    return float(np.mean(boxes_kept - true_kept))


def calibration_error(probabilities: Floats, true: Bools) -> float:
    """The mean gap, over ten bands, between a probability and the share of boxes that are true."""
    gaps = np.bincount((probabilities * 9.999).astype(np.intp), true - probabilities)
    return float(np.abs(gaps).sum()) / len(true) if len(true) else 1.0


def _ranked(scores: Floats, true: Bools) -> Bools:
    """`true` from the highest score down, with ties in file order."""
    return true[np.argsort(-scores, kind="stable")]
