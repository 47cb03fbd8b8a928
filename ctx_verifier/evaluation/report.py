"""The report of `evaluate --report`: one HTML page that needs no other file."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats, Pixels
from ctx_verifier.evaluation.charts import Html, heat_map, line_chart, tag
from ctx_verifier.evaluation.evaluate import Comparison, images_by_stage
from ctx_verifier.evaluation.matching import BOX_RULES, TRUE, match
from ctx_verifier.evaluation.metrics import LabelledFrame, Ranking, precision_envelope, rank
from ctx_verifier.evaluation.tables import Table, caveats, scope, tables
from ctx_verifier.frames import Verdict
from ctx_verifier.model import Model
from ctx_verifier.recordings import Recording

_STYLE = Html("""
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 1080px; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
.caveat { background: #fff4d6; border-left: 4px solid #c98a00; padding: .5rem .8rem }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .8rem; text-align: right; border-bottom: 1px solid #dde2e8 }
th { background: #f2f4f7 } .label { text-align: left }
.charts, .cards { display: grid; gap: 1rem }
.charts { align-items: end; grid-template-columns: repeat(auto-fill, minmax(300px, 1fr)) }
.cards { grid-template-columns: repeat(auto-fill, minmax(160px, 1fr)) }
figure { margin: 0; min-width: 0 } figcaption { font-weight: 600 } img { width: 100% }
small { display: block; font-weight: 400; color: #4a5565 }
text { font-size: 11px; text-anchor: middle; fill: #4a5565 } .end { text-anchor: end }
.grid { stroke: #e3e7ec } circle { fill: currentColor }
polyline { fill: none; stroke: currentColor; stroke-width: 1.8 }
.raw { color: #c25400; stroke-dasharray: 5 3 } .verified { color: #1f63b5 }
.ideal { color: #9aa3af; stroke-width: 1 }
""")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"  # The page loads nothing.

_BOX_COUNTS = {"1": (1, 1), "2-3": (2, 3), "4-7": (4, 7), "8+": (8, math.inf)}  # Groups of images.
_MAX_POINTS = 400  # On one precision-recall curve; more make a larger page.
_CALIBRATION_BINS = 10  # More show finer detail, each from fewer boxes.
_MAX_CARDS = 120  # The pruned true boxes that are shown.
_CROP_SIDE = 200  # In pixels.
_CROP_CONTEXT = 1.6  # A crop's side as a multiple of its box's longer side.

Rankings = dict[str, dict[str, Ranking]]  # By class, then by stage.


class Reliability(NamedTuple):
    """The mean score and the share of true boxes in each bin, and a box's mean gap between them."""

    mean_score: Floats
    share_true: Floats
    error: float


class _PrunedBox(NamedTuple):
    """Row `row` of the verdict on one frame."""

    recording: Recording
    frame: int
    verdict: Verdict
    row: int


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
    title = f"Evaluation of {source}"
    body = [
        tag("h1", title),
        tag("p", scope(comparison)),
        *(tag("p", caveat, class_="caveat") for caveat in caveats(comparison)),
        *map(_table, tables(comparison)),
        _precision_recall_section(by_class, list(stages), rules),
        _table(by_boxes_per_image(stages, names, rules)),
        _calibration_section(comparison, ranked["raw"], rules),
    ]
    if comparison.verifier:
        body += [_relations_section(comparison.verifier.model), _pruned_section(comparison)]
    else:
        body += [tag("p", "Add --model for verified curves, learned relations and pruned boxes.")]
    head = (
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", title),
        tag("style", _STYLE),
    )
    return "<!DOCTYPE html>" + tag("html", tag("head", *head), tag("body", *body), lang="en")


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


def _table(table: Table) -> Html:
    def row(kind: str, cells: list[str]) -> Html:
        labels = (tag(kind, cell, class_="label") for cell in cells[: table.text_columns])
        return tag("tr", *labels, *(tag(kind, cell) for cell in cells[table.text_columns :]))

    grid = tag("table", row("th", table.header), *(row("td", cells) for cells in table.rows))
    return tag("section", tag("h2", table.title), tag("div", grid, class_="table"))


def _section(title: str, text: list[str], figures: list[Html], layout: str = "charts") -> Html:
    return tag("section", tag("h2", title), tag("p", *text), tag("div", *figures, class_=layout))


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
    return _section("Precision and recall", [text, *legend], charts)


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
    return _section("Calibration", [text], charts)


def _relations_section(model: Model) -> Html:
    maps = [heat_map(relation) for relation in model.method.relation_maps(model.classes)]
    text = (
        "What the densities of true and false pairs say of a box, by its place beside another: "
        "from red (0, false) through white to blue (1, true)."
    )
    return _section("Learned relation densities", [text if maps else "The model has none."], maps)


def _pruned_section(comparison: Comparison) -> Html:
    pruned = sorted(
        _pruned_true_boxes(comparison), key=lambda box: -box.verdict.input.scores[box.row]
    )
    text = [f"{len(pruned)} in all."]
    if len(pruned) > _MAX_CARDS:
        text += [f" These are the {_MAX_CARDS} that the detector was surest of."]
    if pruned and not any(recording.images for recording in comparison.recordings):
        text += [" Add --images for crops."]
    cards = [_card(box) for box in pruned[:_MAX_CARDS]]
    return _section("True boxes that were pruned", text, cards, "cards")


def _card(pruned: _PrunedBox) -> Html:
    """What the box was, where, and why it went."""
    recording, index, verdict, row = pruned
    frame = recording.frame_names[index] if recording.frame_names else index
    box, name = verdict.input.boxes[row], verdict.input.classes[row]
    lines = (
        f"{recording.name}, frame {frame}",
        "box " + " ".join(f"{corner:.0f}" for corner in box),
        f"score {verdict.input.scores[row]:.2f}, rescored {verdict.scores[row]:.2f}",
        verdict.reasons.get(row, ""),
    )
    caption = tag("figcaption", name, *(tag("small", line) for line in lines))
    if recording.images and (image := recording.images(index)) is not None:
        crop = _crop(image, box)
        return tag("figure", tag("img", src=crop, alt=f"{name} in {lines[0]}"), caption)
    return tag("figure", caption)


def _pruned_true_boxes(comparison: Comparison) -> Iterator[_PrunedBox]:
    rules = BOX_RULES[comparison.evaluation.protocol]
    for recording, verdicts in zip(comparison.recordings, comparison.verdicts or (), strict=True):
        for index, labels in recording.labelled.items():
            verdict = verdicts[index]
            if not verdict.keep.all():
                outcomes = match(verdict.input.with_scores(verdict.scores), labels, rules).outcomes
                for row in np.flatnonzero((outcomes == TRUE) & ~verdict.keep).tolist():
                    yield _PrunedBox(recording, index, verdict, row)


def _crop(image: Pixels, box: Floats) -> str:
    """A square around the box, with the box drawn, as a data URL."""
    import cv2

    scale = _CROP_SIDE / (_CROP_CONTEXT * max(box[2] - box[0], box[3] - box[1]))
    shift = _CROP_SIDE / 2 - scale * (box[:2] + box[2:]) / 2
    placing = np.column_stack([scale * np.eye(2), shift])
    crop = cv2.warpAffine(image, placing, (_CROP_SIDE, _CROP_SIDE))
    corners = np.rint(scale * box.reshape(2, 2) + shift).astype(int).tolist()
    cv2.rectangle(crop, tuple(corners[0]), tuple(corners[1]), (40, 40, 255), 2)
    jpeg = cv2.imencode(".jpg", crop, (cv2.IMWRITE_JPEG_QUALITY, 80))[1].tobytes()
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
