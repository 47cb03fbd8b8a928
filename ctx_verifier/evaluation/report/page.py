"""The report's sections, in order."""

from __future__ import annotations

import math

import numpy as np

from ctx_verifier.context.relation_maps import relation_maps
from ctx_verifier.evaluation.evaluate import images_by_stage
from ctx_verifier.evaluation.matching import BOX_RULES
from ctx_verifier.evaluation.rankings import Ranking, rank
from ctx_verifier.evaluation.report.charts import heat_map, line_chart
from ctx_verifier.evaluation.report.curves import by_boxes_per_image, precision_recall, reliability
from ctx_verifier.evaluation.report.markup import Html, tag
from ctx_verifier.evaluation.report.mistakes import MAX_SHOWN, card, pruned_true_boxes
from ctx_verifier.evaluation.study import Study
from ctx_verifier.evaluation.tables import Table, caveats, scope, tables
from ctx_verifier.formats.images import ImageFolder
from ctx_verifier.model import Model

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
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"

Rankings = dict[str, dict[str, Ranking]]


def render(study: Study, source: str, images: ImageFolder | None = None) -> str:
    """One page that needs no other file, and no script."""
    evaluation = study.evaluation
    rules = BOX_RULES[evaluation.protocol]
    names = {name: evaluation.names[name] for name in evaluation.raw}
    stages = images_by_stage(study.recordings, study.verdicts)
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
        tag("p", scope(study)),
        *(tag("p", caveat, class_="caveat") for caveat in caveats(study)),
        *map(_table, tables(study)),
        _precision_recall(by_class, list(stages), rules),
        _table(by_boxes_per_image(stages, names, rules)),
        _calibration(study, ranked["raw"], rules),
    ]
    if study.verifier:
        body += [_relations(study.verifier.model), _mistakes(study, images)]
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


def _table(table: Table) -> Html:
    def row(kind: str, cells: list[str]) -> Html:
        labels = (tag(kind, cell, class_="label") for cell in cells[: table.labels])
        return tag("tr", *labels, *(tag(kind, cell) for cell in cells[table.labels :]))

    grid = tag("table", row("th", table.header), *(row("td", cells) for cells in table.rows))
    return tag("section", tag("h2", table.title), tag("div", grid, class_="table"))


def _section(title: str, text: list[str], figures: list[Html], layout: str = "charts") -> Html:
    return tag("section", tag("h2", title), tag("p", *text), tag("div", *figures, class_=layout))


def _precision_recall(by_class: Rankings, stages: list[str], rules: str) -> Html:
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


def _calibration(study: Study, raw: dict[str, Ranking], rules: str) -> Html:
    """The detector's scores, and the verdicts' probabilities, which are not what is published."""
    stages, charts = {"raw": raw}, []
    if study.verdicts:
        images = [
            (verdict.input.with_scores(verdict.probabilities).select(verdict.judged), labels)
            for recording, verdicts in zip(study.recordings, study.verdicts, strict=True)
            for index, labels in recording.labelled.items()
            for verdict in [verdicts[index]]
        ]
        stages["verified"] = rank(images, list(raw), rules)
    for key in raw:
        name = study.evaluation.names[key]
        curves = {stage: curve for stage, of in stages.items() if (curve := reliability(of[key]))}
        if curves:
            gaps = ", ".join(f"{stage} {curve[2]:.3f}" for stage, curve in curves.items())
            lines = {stage: (curve[0], curve[1]) for stage, curve in curves.items()}
            lines["ideal"] = (np.arange(2.0), np.arange(2.0))
            axes = ("score", "share of true boxes")
            charts.append(line_chart(name, axes, lines, dots=True, note=f"error: {gaps}"))
    text = (
        "Calibrated scores lie on the diagonal; the error is a box's mean distance from it. "
        "The verified curve is of the verdict's probability, not of the published score. "
        "Scores that are not probabilities have no curve."
    )
    return _section("Calibration", [text], charts)


def _relations(model: Model) -> Html:
    maps = [heat_map(relation) for relation in relation_maps(model.method.evidence, model.classes)]
    text = (
        "What the densities of true and false pairs say of a box, by its place beside another: "
        "from red (0, false) through white to blue (1, true)."
    )
    return _section("Learned relation densities", [text if maps else "The model has none."], maps)


def _mistakes(study: Study, images: ImageFolder | None) -> Html:
    mistakes = pruned_true_boxes(study)
    text = [f"{len(mistakes)} in all."]
    if len(mistakes) > MAX_SHOWN:
        text += [f" These are the {MAX_SHOWN} that the detector was surest of."]
    if mistakes and images is None:
        text += [" Add --images for crops."]
    cards = [card(mistake, images) for mistake in mistakes[:MAX_SHOWN]]
    return _section("True boxes that were pruned", text, cards, "cards")
