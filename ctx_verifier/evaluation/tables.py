"""An evaluation's figures as tables, for the terminal and the report alike."""

from __future__ import annotations

from typing import NamedTuple

from ctx_verifier.evaluation.downstream import MIN_OBJECTS_PERCENT
from ctx_verifier.evaluation.evaluate import Comparison, Evaluation
from ctx_verifier.evaluation.metrics import Figures
from ctx_verifier.evaluation.protocols import DIFFICULTIES


class _Column(NamedTuple):
    heading: str
    format: str = ".2f"


_COLUMNS = {
    "ap": _Column("AP"),
    "ap50": _Column("AP50"),
    "ap75": _Column("AP75"),
    **{f"ap{n}_{level}": _Column(f"{level} R{n}") for n in (11, 40) for level in DIFFICULTIES},
    "ceiling": _Column("ceiling"),
    "false_at_equal_recall": _Column("false at equal recall", ".1f"),
    "true_boxes": _Column("true", "d"),
    "false_boxes": _Column("false", "d"),
    "objects": _Column("objects", "d"),
}


class Table(NamedTuple):
    """A title, and rows of text under a header. The first `text_columns` are set left."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    ends_in_text: bool = False

    def is_text(self, column: int) -> bool:
        """Whether a column is set left."""
        return column < self.text_columns or (self.ends_in_text and column == len(self.header) - 1)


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
    evaluation, verifier, found = comparison.evaluation, comparison.verifier, []
    if seen := comparison.trained_on:
        found.append(
            f"The model was trained on {len(seen)} of these sequences, so its figures are "
            f"optimistic: {', '.join(seen)}"
        )
    over_budget = ", ".join(
        evaluation.names[name]
        for name, row in evaluation.pruning.items()
        if verifier and row.objects_lost > verifier.max_recall_loss * row.objects_covered
    )
    if over_budget:
        found.append(f"Pruning lost more objects than its budget allows: {over_budget}")
    short = ", ".join(
        f"{evaluation.names[name]} (at {thresholds})"
        for name, rows in evaluation.downstream.items()
        if (thresholds := ", ".join(f"{row.threshold:g}" for row in rows if row.falls_short))
    )
    if short:
        found.append(
            f"A threshold keeps under {MIN_OBJECTS_PERCENT}% of the raw boxes' objects: {short}"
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
            cell.ljust(widths[column]) if table.is_text(column) else cell.rjust(widths[column])
            for column, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )
    return "\n".join([table.title, *lines])


def _ranking(evaluation: Evaluation) -> Table:
    stages = evaluation.stages
    keys = list(next(iter(evaluation.raw.values()), ()))

    def cells(stage: str, figures: Figures) -> list[str]:
        shown = {key: format(value, _COLUMNS[key].format) for key, value in figures.items()}
        if stage == "pruned":
            # With fewer true boxes left, the same shares of them are a lower recall.
            shown.pop("false_at_equal_recall", None)
        return [stage, *(shown.get(key, "") for key in keys)]

    rows = [
        [evaluation.names[name], *cells(stage, figures[name])]
        for name in evaluation.raw
        for stage, figures in stages.items()
    ]
    if len(evaluation.raw) > 1:
        rows += [["mean", *cells(stage, evaluation.mean(stage))] for stage in stages]
    title = "Ranking" + (" (verified: rescored; pruned: as published)" if len(stages) > 1 else "")
    return Table(
        title, ["class", "boxes", *(_COLUMNS[key].heading for key in keys)], rows, text_columns=2
    )


def _pruning(evaluation: Evaluation, budget: float) -> Table:
    rows = [
        [
            evaluation.names[name],
            f"{row.false_boxes_removed_percent:.1f}% "
            f"({row.false_boxes_removed} of {row.false_boxes})",
            f"{row.objects_lost_percent:.2f}% ({row.objects_lost} of {row.objects_covered})",
            f"{row.worst_drive_lost_percent:.2f}% ({row.worst_drive})"
            if row.worst_drive
            else "none",
        ]
        for name, row in evaluation.pruning.items()
    ]
    header = ["class", "false boxes removed", "objects lost", "worst drive"]
    return Table(f"Pruning (recall budget {100 * budget:g}%)", header, rows)


def _tracks(evaluation: Evaluation) -> Table:
    rows = [
        [
            evaluation.names[name],
            f"{row.tracks_never_published} of {row.tracks}",
            _cell(row.longest_dropout, "{}"),
            _cell(row.published_within_one_frame_percent, "{:.1f}%"),
            _cell(row.longest_delay, "{}"),
        ]
        for name, row in evaluation.pruning.items()
        if row.tracks
    ]
    header = ["class", "never published", "longest dropout", "delay of 0 or 1", "longest delay"]
    return Table("Objects over time (dropouts and delays in frames)", header, rows)


def _downstream(evaluation: Evaluation) -> Table:
    rows = [
        [
            evaluation.names[name],
            f"{row.threshold:g}",
            f"{row.raw_objects} -> {row.objects}",
            _cell(row.objects_percent, "{:.1f}%"),
            str(row.objects_lost),
            f"{row.raw_boxes_on_nothing} -> {row.boxes_on_nothing}",
            _cell(row.tracks_on_time_percent, f"{{:.1f}}% ({row.tracks_on_time} of {row.tracks})"),
        ]
        for name, figures in evaluation.downstream.items()
        for row in figures
    ]
    header = ["class", "threshold", "objects", "of raw", "lost", "boxes on nothing", "on time"]
    return Table("Downstream of a threshold (raw -> published)", header, rows, text_columns=2)


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else form.format(value)
