"""What a verifier did to each class. It needs no labels."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ctx_verifier.evaluation.tables import Table
from ctx_verifier.frames import Verdict, canonical_class

# A frame's reasons cost as much as verifying it, so a long run's come from about this many frames.
_EXPLAINED_FRAMES = 300
_SHOWN_REASONS = 2


class _Outcome(NamedTuple):
    name: str
    judged: bool
    rejected: bool
    looked: bool
    raised: bool
    lowered: bool


@dataclass
class Summary:
    """Counts verdicts as they come. Raised and lowered boxes are those that are not rejected."""

    outcomes: Counter[tuple[str, bool, bool, bool, bool, bool]] = field(default_factory=Counter)
    reasons: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    @classmethod
    def of(cls, verdicts: Sequence[Sequence[Verdict]]) -> Summary:
        """Of whole recordings, with the reasons of evenly spaced frames."""
        summary, answers = cls(), [verdict for run in verdicts for verdict in run]
        for verdict in answers:
            summary.count(verdict)
        pruned = [verdict for verdict in answers if verdict.rejected.any()]
        for index, verdict in enumerate(pruned):
            names = map(canonical_class, verdict.input.select(verdict.rejected).classes)
            due = index % (1 + len(pruned) // _EXPLAINED_FRAMES) == 0
            if due or not summary.reasons.keys() >= set(names):  # A rare class gets a reason too.
                summary.explain(verdict)
        return summary

    def count(self, verdict: Verdict) -> None:
        """Count one more frame's boxes."""
        raw = verdict.input.scores
        flags = (verdict.judged, verdict.rejected, verdict.looked)
        columns = (each.tolist() for each in (*flags, verdict.scores > raw, verdict.scores < raw))
        self.outcomes.update(zip(verdict.input.classes, *columns, strict=True))

    def explain(self, verdict: Verdict) -> None:
        """Count one more frame's reasons."""
        for row, reason in verdict.reasons.items():
            self.reasons[canonical_class(verdict.input.classes[row])][reason] += 1

    def table(self, *, pruning: bool = True) -> Table:
        """A row for each class, the commonest first. pruning: whether rejected boxes went."""
        spelled: dict[str, str] = {}
        counts: dict[str, list[int]] = defaultdict(lambda: [0] * 6)
        for key, count in self.outcomes.items():
            box = _Outcome(*key)
            name, kept = canonical_class(box.name), not box.rejected
            spelled.setdefault(name, box.name)
            moved = (kept and box.raised, kept and box.lowered)
            for column, applies in enumerate((1, box.rejected, *moved, not box.judged, box.looked)):
                counts[name][column] += count * applies
        rows = [
            [_printable(spelled[name]), *(f"{n:,}" for n in counts[name]), self._commonest(name)]
            for name in sorted(counts, key=lambda name: -counts[name][0])
        ]
        pruned = "pruned" if pruning else "would prune"
        header = ["class", "boxes", pruned, "raised", "lowered", "not judged", "with pixels"]
        return Table("Boxes by class", [*header, "commonest reasons"], rows, ends_in_text=True)

    def _commonest(self, name: str) -> str:
        reasons = self.reasons.get(name, Counter())
        return ", ".join(
            f"{_printable(reason)} ({count / reasons.total():.0%})"
            for reason, count in reasons.most_common(_SHOWN_REASONS)
        )


def _printable(text: str) -> str:
    """A class id may be empty, or hold characters that a terminal would act on."""
    return text if text and text.isprintable() else ascii(text)
