"""The numbers behind the report's charts and its table by boxes per image."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.evaluation.rankings import Image, Ranking, rank
from ctx_verifier.evaluation.tables import Table

GROUPS = {"1": (1, 1), "2-3": (2, 3), "4-7": (4, 7), "8+": (8, math.inf)}
_MAX_POINTS = 400
_BINS = 10


def precision_recall(ranking: Ranking) -> tuple[Floats, Floats]:
    """Recall and the precision envelope, from recall 0 to the ceiling."""
    hits = ranking.true[np.argsort(-ranking.scores, kind="stable")]
    precision = (np.cumsum(hits) / np.arange(1, len(hits) + 1))[hits]
    if not len(precision):
        return np.zeros(1), np.zeros(1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    # Denser towards the end, where the curve falls.
    steps = np.sqrt(np.linspace(0, 1, _MAX_POINTS))
    found = np.unique(np.rint(steps * len(envelope)).astype(int))
    return found / ranking.objects, envelope[np.maximum(found - 1, 0)]


def reliability(ranking: Ranking) -> tuple[Floats, Floats, float] | None:
    """The mean score and the share of true boxes in each tenth, and the mean gap between the two.

    None when the scores are not probabilities.
    """
    scores = ranking.scores
    if not len(scores) or scores.min() < 0 or scores.max() > 1:
        return None
    bins = np.minimum(scores * _BINS, _BINS - 1).astype(int)
    counts = np.bincount(bins)
    used = counts > 0
    claimed = np.bincount(bins, scores)[used] / counts[used]
    observed = np.bincount(bins, ranking.true)[used] / counts[used]
    return claimed, observed, float(np.average(abs(claimed - observed), weights=counts[used]))


def by_boxes_per_image(
    stages: Mapping[str, Sequence[Image]], names: Mapping[str, str], rules: str
) -> Table:
    """Each class's AP on the images in which the detector gave so many boxes, of any class."""
    sizes = np.array([len(detections) for detections, _ in stages["raw"]])
    groups = [np.flatnonzero((low <= sizes) & (sizes <= high)) for low, high in GROUPS.values()]
    ranked = {
        stage: [rank((images[row] for row in rows), list(names), rules) for rows in groups]
        for stage, images in stages.items()
    }
    rows = [
        [shown, stage, *(f"{of[name].figures()['ap']:.2f}" if name in of else "-" for of in parts)]
        for name, shown in names.items()
        for stage, parts in ranked.items()
    ]
    counts = ["images", "", *(str(len(group)) for group in groups)]
    return Table("AP by boxes per image", ["class", "boxes", *GROUPS], [counts, *rows], labels=2)
