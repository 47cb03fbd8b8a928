"""An evaluation's figures as tables, for the terminal and the report alike."""

from __future__ import annotations

from typing import NamedTuple

from ctx_verifier.evaluation.downstream import MIN_OBJECTS_PERCENT
from ctx_verifier.evaluation.evaluate import Comparison, Evaluation
from ctx_verifier.evaluation.metrics import Figures
from ctx_verifier.evaluation.protocols import DIFFICULTIES

# Each figure's heading and format.
_COLUMNS = {
    "ap": ("AP", ".2f"),
    "ap50": ("AP50", ".2f"),
    "ap75": ("AP75", ".2f"),
    **{f"ap{n}_{level}": (f"{level} R{n}", ".2f") for n in (11, 40) for level in DIFFICULTIES},
    "ceiling": ("ceiling", ".2f"),
    "false_at_equal_recall": ("false at equal recall", ".1f"),
    "true_boxes": ("true", "d"),
    "false_boxes": ("false", "d"),
    "objects": ("objects", "d"),
}


class Table(NamedTuple):
    """A title, and rows of text under a header. The first `labels` columns hold no figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1


def tables(comparison: Comparison) -> list[Table]:
    """The ranking's figures, and with a verifier those of pruning, tracks and thresholds."""
    found = [_ranking(comparison.evaluation)]
    if comparison.verifier:
        found += [_pruning(comparison.evaluation, comparison.verifier.max_recall_loss)]
        found += [_tracks(comparison.evaluation), _downstream(comparison.evaluation)]
    return [table for table in found if table.rows]


def scope(comparison: Comparison) -> str:
    """What was scored, in one line."""
    frames, labelled = comparison.frames, comparison.labelled_frames
    scored = f", of which the {labelled} with labels are scored" if labelled < frames else ""
    return (
        f"Protocol: {comparison.evaluation.protocol}. Sequences: {len(comparison.recordings)}. "
        f"Frames: {frames}{scored}."
    )


def caveats(comparison: Comparison) -> list[str]:
    """What a reader must know before trusting the figures."""
    found = []
    if seen := comparison.trained_on:
        found.append(
            f"The model was trained on {len(seen)} of these sequences, so its figures are "
            f"optimistic: {', '.join(seen)}"
        )
    if over := [
        comparison.evaluation.names[name]
        for name, of in comparison.evaluation.pruning.items()
        if comparison.verifier
        and of.objects_lost > comparison.verifier.max_recall_loss * of.objects_covered
    ]:
        found.append(f"Pruning lost more objects than its budget allows: {', '.join(over)}")
    if short := [
        f"{comparison.evaluation.names[name]} (at {', '.join(thresholds)})"
        for name, rows in comparison.evaluation.downstream.items()
        if (thresholds := [f"{row.threshold:g}" for row in rows if row.falls_short])
    ]:
        found.append(
            f"A threshold keeps under {MIN_OBJECTS_PERCENT}% of the raw boxes' objects: "
            + ", ".join(short)
        )
    return found


def as_text(comparison: Comparison) -> str:
    """Everything, for a terminal."""
    return "\n\n".join(
        [scope(comparison), *map(table_text, tables(comparison)), *caveats(comparison)]
    )


def table_text(table: Table) -> str:
    """One table with its columns lined up."""
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            cell.ljust(widths[column]) if column < table.labels else cell.rjust(widths[column])
            for column, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )
    return "\n".join([table.title, *lines])


def _ranking(evaluation: Evaluation) -> Table:
    stages = evaluation.stages
    keys = list(next(iter(evaluation.raw.values()), ()))

    def cells(stage: str, figures: Figures) -> list[str]:
        # Cuts at a share of fewer true boxes are no longer at the same recall.
        hidden = ("false_at_equal_recall",) if stage == "pruned" else ()
        shown = {
            key: format(figures[key], _COLUMNS[key][1]) for key in figures if key not in hidden
        }
        return [stage, *(shown.get(key, "") for key in keys)]

    rows = [
        [evaluation.names[name], *cells(stage, figures[name])]
        for name in evaluation.raw
        for stage, figures in stages.items()
    ]
    if len(evaluation.raw) > 1:
        rows += [["mean", *cells(stage, evaluation.mean(stage))] for stage in stages]
    title = "Ranking" + (" (verified: rescored; pruned: as published)" if len(stages) > 1 else "")
    return Table(title, ["class", "boxes", *(_COLUMNS[key][0] for key in keys)], rows, labels=2)


def _pruning(evaluation: Evaluation, budget: float) -> Table:
    rows = [
        [
            evaluation.names[name],
            f"{of.false_boxes_removed_percent:.1f}% ({of.false_boxes_removed} of {of.false_boxes})",
            f"{of.objects_lost_percent:.2f}% ({of.objects_lost} of {of.objects_covered})",
            f"{of.worst_drive_lost_percent:.2f}% ({of.worst_drive})" if of.worst_drive else "none",
        ]
        for name, of in evaluation.pruning.items()
    ]
    header = ["class", "false boxes removed", "objects lost", "worst drive"]
    return Table(f"Pruning (recall budget {100 * budget:g}%)", header, rows)


def _tracks(evaluation: Evaluation) -> Table:
    rows = [
        [
            evaluation.names[name],
            f"{of.tracks_never_published} of {of.tracks}",
            _cell(of.longest_dropout, "{}"),
            _cell(of.published_within_one_frame_percent, "{:.1f}%"),
            _cell(of.longest_delay, "{}"),
        ]
        for name, of in evaluation.pruning.items()
        if of.tracks
    ]
    header = ["class", "never published", "longest dropout", "delay of 0 or 1", "longest delay"]
    return Table("Objects over time (dropouts and delays in frames)", header, rows)


def _downstream(evaluation: Evaluation) -> Table:
    rows = [
        [
            evaluation.names[name],
            f"{of.threshold:g}",
            f"{of.raw_objects} -> {of.objects}",
            _cell(of.objects_percent, "{:.1f}%"),
            str(of.objects_lost),
            f"{of.raw_boxes_on_nothing} -> {of.boxes_on_nothing}",
            _cell(of.tracks_on_time_percent, f"{{:.1f}}% ({of.tracks_on_time} of {of.tracks})"),
        ]
        for name, figures in evaluation.downstream.items()
        for of in figures
    ]
    header = ["class", "threshold", "objects", "of raw", "lost", "boxes on nothing", "on time"]
    return Table("Downstream of a threshold (raw -> published)", header, rows, labels=2)


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else form.format(value)
