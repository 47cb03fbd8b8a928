"""The report of `evaluate --report`: one HTML page that needs no other file."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.evaluation.card_markup import card_contents
from ctx_verifier.evaluation.cards import REMOVED, card_of
from ctx_verifier.evaluation.charts import Html, heat_map, line_chart, tag
from ctx_verifier.evaluation.evaluate import Comparison, images_by_stage
from ctx_verifier.evaluation.matching import BOX_RULES, FALSE, IGNORED, TRUE, match
from ctx_verifier.evaluation.metrics import LabelledFrame, Ranking, precision_envelope, rank
from ctx_verifier.evaluation.page import document, section, table_section
from ctx_verifier.evaluation.tables import Table, caveats, scope, tables
from ctx_verifier.evaluation.tracks import BoxTable
from ctx_verifier.model import Model

_BOX_COUNTS = {"1": (1, 1), "2-3": (2, 3), "4-7": (4, 7), "8+": (8, math.inf)}  # Groups of images.
_MAX_POINTS = 400  # On one precision-recall curve; more make a larger page.
_CALIBRATION_BINS = 10  # More show finer detail, each from fewer boxes.
_MAX_CARDS = 100  # Of the pruned true boxes, and again of the removed ghosts.

Rankings = dict[str, dict[str, Ranking]]  # By class, then by stage.


class Reliability(NamedTuple):
    """The mean score and the share of true boxes in each bin, and a box's mean gap between them."""

    mean_score: Floats
    share_true: Floats
    error: float


def render(comparison: Comparison, source: str) -> str:
    """One page that needs no other file, and no script."""
    evaluation = comparison.evaluation
    rules = BOX_RULES[evaluation.protocol]
    names = {name: evaluation.names[name] for name in evaluation.raw}
    stages = images_by_stage(comparison.recordings, comparison.verdicts)
    stages.pop("pruned", None)
    ranked = {stage: rank(found, list(names), rules) for stage, found in stages.items()}
    by_class = {
        shown: {stage: rankings[name] for stage, rankings in ranked.items()}
        for name, shown in names.items()
        if name in ranked["raw"]
    }
    body = [
        tag("p", scope(comparison)),
        *(tag("p", caveat, class_="caveat") for caveat in caveats(comparison)),
        *map(table_section, tables(comparison)),
        _precision_recall_section(by_class, list(stages), rules),
        table_section(by_boxes_per_image(stages, names, rules)),
        _calibration_section(comparison, ranked["raw"], rules),
    ]
    if comparison.verifier:
        body += [_relations_section(comparison.verifier.model), *_pruned_sections(comparison)]
    else:
        body += [tag("p", "Add --model for verified curves, learned relations and pruned boxes.")]
    return document(f"Evaluation of {source}", body)


def precision_recall(ranking: Ranking) -> tuple[Floats, Floats]:
    """Recall and the precision envelope, from recall 0 to the ceiling."""
    envelope = precision_envelope(ranking.scores, ranking.true)
    if not len(envelope):
        return np.zeros(1), np.zeros(1)
    # Denser towards the end, where the curve falls.
    steps = np.sqrt(np.linspace(0, 1, _MAX_POINTS))
    found = np.unique(np.rint(steps * len(envelope)).astype(int))
    return found / ranking.objects, envelope[np.maximum(found - 1, 0)]


def reliability(ranking: Ranking) -> Reliability | None:
    """A reliability diagram, or None when the scores are not probabilities."""
    scores = ranking.scores
    if not len(scores) or scores.min() < 0 or scores.max() > 1:
        return None
    bins = np.minimum(scores * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    counts = np.bincount(bins)
    used = counts > 0
    mean_score = np.bincount(bins, scores)[used] / counts[used]
    share_true = np.bincount(bins, ranking.true)[used] / counts[used]
    error = np.average(abs(mean_score - share_true), weights=counts[used])
    return Reliability(mean_score, share_true, float(error))


def by_boxes_per_image(
    stages: Mapping[str, Sequence[LabelledFrame]], names: Mapping[str, str], rules: str
) -> Table:
    """Each class's AP on the images in which the detector gave so many boxes, of any class."""
    sizes = np.array([len(detections) for detections, _ in stages["raw"]])
    groups = [
        np.flatnonzero((low <= sizes) & (sizes <= high)) for low, high in _BOX_COUNTS.values()
    ]
    ranked = {
        stage: [rank((images[row] for row in group), list(names), rules) for group in groups]
        for stage, images in stages.items()
    }
    rows = []
    for name, shown in names.items():
        for stage, by_group in ranked.items():
            aps = [
                f"{each[name].figures()['ap']:.2f}" if name in each else "-" for each in by_group
            ]
            rows.append([shown, stage, *aps])
    counts = ["images", "", *(str(len(group)) for group in groups)]
    return Table(
        "AP by boxes per image", ["class", "boxes", *_BOX_COUNTS], [counts, *rows], text_columns=2
    )


def _precision_recall_section(by_class: Rankings, stages: list[str], rules: str) -> Html:
    charts = []
    for name, rankings in by_class.items():
        lines = {stage: precision_recall(ranking) for stage, ranking in rankings.items()}
        lowest = min(float(precision.min()) for _, precision in lines.values())
        floor = min(math.floor(10 * lowest) / 10, 0.9)
        charts.append(line_chart(name, ("recall", "precision"), lines, floor=floor))
    keys = {"raw": "- - raw", "verified": "\N{EM DASH} verified, before pruning"}
    legend = [tag("b", f" {keys[stage]} ", class_=stage) for stage in stages]
    text = f"From here on, boxes are true or false by the {rules} rules."
    return section("Precision and recall", [text, *legend], charts)


def _calibration_section(comparison: Comparison, raw: dict[str, Ranking], rules: str) -> Html:
    """The detector's scores, and the verdicts' probabilities, which are not what is published."""
    stages, charts = {"raw": raw}, []
    if comparison.verdicts:
        images = []
        for recording, verdicts in zip(comparison.recordings, comparison.verdicts, strict=True):
            for index, labels in recording.labelled.items():
                verdict = verdicts[index]
                boxes = verdict.input.with_scores(verdict.probabilities).select(verdict.judged)
                images.append((boxes, labels))
        stages["verified"] = rank(images, list(raw), rules)
    for key in raw:
        name = comparison.evaluation.names[key]
        curves = {stage: curve for stage in stages if (curve := reliability(stages[stage][key]))}
        if curves:
            gaps = ", ".join(f"{stage} {curve.error:.3f}" for stage, curve in curves.items())
            lines = {stage: (curve.mean_score, curve.share_true) for stage, curve in curves.items()}
            lines["ideal"] = (np.arange(2.0), np.arange(2.0))
            axes = ("score", "share of true boxes")
            charts.append(line_chart(name, axes, lines, dots=True, note=f"error: {gaps}"))
    text = (
        "Calibrated scores lie on the diagonal; the error is a box's mean distance from it. "
        "The verified curve is of the verdict's probability, not of the published score. "
        "Scores that are not probabilities have no curve."
    )
    return section("Calibration", [text], charts)


def _relations_section(model: Model) -> Html:
    maps = [heat_map(relation) for relation in model.method.relation_maps(model.classes)]
    text = (
        "What the densities of true and false pairs say of a box, by its place beside another: "
        "from red (0, false) through white to blue (1, true)."
    )
    return section("Learned relation densities", [text if maps else "The model has none."], maps)


def _pruned_sections(comparison: Comparison) -> list[Html]:
    table = BoxTable.of(comparison.recordings, comparison.verdicts or ())
    outcomes = _outcomes_of_pruned(comparison)
    return [
        _cards_section("True boxes that were pruned", comparison, table, outcomes == TRUE),
        _cards_section("Ghosts that were removed", comparison, table, outcomes == FALSE),
    ]


def _outcomes_of_pruned(comparison: Comparison) -> Ints:
    """For every box, in a BoxTable's order. Kept and unlabelled boxes are IGNORED."""
    rules, found = BOX_RULES[comparison.evaluation.protocol], []
    for recording, verdicts in zip(comparison.recordings, comparison.verdicts or (), strict=True):
        for verdict, labels in zip(verdicts, recording.labels or (), strict=True):
            outcomes = np.full(len(verdict.keep), IGNORED)
            if labels is not None and not verdict.keep.all():
                matched = match(verdict.input.with_scores(verdict.scores), labels, rules).outcomes
                outcomes[~verdict.keep] = matched[~verdict.keep]
            found.append(outcomes)
    return np.concatenate(found)


def _cards_section(title: str, comparison: Comparison, table: BoxTable, boxes: Bools) -> Html:
    """A card for each track's share of some boxes, the highest summed raw score first."""
    tracks, members = np.unique(table.tracks[boxes], return_inverse=True)
    ranked = tracks[np.argsort(-np.bincount(members, table.raw[boxes]), kind="stable")]
    cards = [
        card_of(table, boxes & (table.tracks == each), REMOVED) for each in ranked[:_MAX_CARDS]
    ]
    text = [f"{boxes.sum():,} in all."]
    if len(tracks) < boxes.sum():
        text += [f" Those of one track share a card, which makes {len(tracks):,}."]
    if len(tracks) > _MAX_CARDS:
        text += [f" These are the {_MAX_CARDS} with the highest summed raw score."]
    if cards and not any(recording.images for recording in comparison.recordings):
        text += [" Add --images for crops."]
    contents = card_contents(cards, comparison.recordings, comparison.verdicts or ())
    return section(
        title, text, [tag("article", *each, class_="card") for each in contents], "cards"
    )
