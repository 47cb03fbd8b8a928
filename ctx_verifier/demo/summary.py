"""What a demo showed, in words and figures."""

from __future__ import annotations

from ctx_verifier.demo.session import FrameCounts
from ctx_verifier.demo.tally import Tally
from ctx_verifier.evaluation.evaluate import Comparison, evaluate
from ctx_verifier.evaluation.tables import Table, caveats, table_text, tables
from ctx_verifier.verifier import Verifier


def counts(source: str, model: str, frames: FrameCounts, tally: Tally) -> str:
    """What was played, and what became of its boxes."""
    return (
        # A free first line could have a KITTI label's 17 words, and never be overwritten.
        "What the demo played through the node\n"
        f"Source: {source}\n"
        f"Model:  {model}\n"
        f"Frames: {frames.sent:,} sent, {frames.answered:,} answered, "
        f"{frames.drawn:,} in the video\n"
        f"Boxes:  {tally.boxes:,} sent, {tally.boxes - tally.rejected:,} kept "
        f"({tally.raised:,} raised, {tally.lowered:,} lowered), {tally.rejected:,} rejected"
    )


def at_threshold(tally: Tally) -> str:
    """The video's last running counts."""
    threshold, sides = f"{tally.threshold:g}", {"raw": tally.raw, "verified": tally.verified}
    if not tally.labelled:
        shown = f"{tally.raw.boxes:,} raw boxes, and {tally.verified.boxes:,} verified ones"
        return f"A score threshold of {threshold} passes {shown}."
    rows = [[name, threshold, f"{each.found:,}", f"{each.false:,}"] for name, each in sides.items()]
    if equal := tally.equal_recall():
        rows.append(
            ["raw, to find as many", f"{equal.threshold:.2f}", rows[1][2], f"{equal.false:,}"]
        )
    title = "What passes a score threshold (an object counts once in each frame)"
    return table_text(Table(title, ["boxes", "threshold", "objects found", "false boxes"], rows))


def against_labels(tally: Tally, verifier: Verifier) -> tuple[list[str], list[str]]:
    """Paragraphs on the node's answers: the gist, and the tables that `evaluate` prints."""
    if tally.labelled is None:
        return [], []
    recordings, verdicts = [tally.labelled], [tally.verdicts()]
    evaluation = evaluate(recordings, verdicts)
    comparison = Comparison(recordings, evaluation, verifier, verdicts)
    pruning = evaluation.pruning.values()
    gist = (
        f"At any score, pruning removed {sum(row.false_boxes_removed for row in pruning):,} of "
        f"{sum(row.false_boxes for row in pruning):,} false boxes, and lost "
        f"{sum(row.objects_lost for row in pruning):,} of "
        f"{sum(row.objects_covered for row in pruning):,} objects."
    )
    changes = ", ".join(
        f"{evaluation.names[name]} {raw['ap']:.1f} to {evaluation.pruned[name]['ap']:.1f}"
        for name, raw in evaluation.raw.items()
    )
    gist += f"\nAP, raw to published: {changes}." if changes else ""
    return [gist, *caveats(comparison)], [*map(table_text, tables(comparison))]
