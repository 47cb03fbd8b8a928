"""One evaluation with what it was made from: the input of the tables and the report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ctx_verifier.evaluation.evaluate import Evaluation
from ctx_verifier.recordings import Recording
from ctx_verifier.verdict import Verdict
from ctx_verifier.verifier import Verifier


@dataclass(frozen=True, eq=False)
class Study:
    """Labelled recordings and their figures, with the verifier and its verdicts if one was run."""

    recordings: Sequence[Recording]
    evaluation: Evaluation
    verifier: Verifier | None = None
    verdicts: Sequence[Sequence[Verdict]] | None = None

    @property
    def frames(self) -> int:
        """The number of frames with a box or a label."""
        return sum(len(recording.frames) for recording in self.recordings)

    @property
    def labelled_frames(self) -> int:
        """The number of those that were labelled, and so are scored."""
        return sum(len(recording.labelled) for recording in self.recordings)

    @cached_property
    def trained_on(self) -> list[str]:
        """The recordings that were in the model's training data."""
        model = self.verifier.model if self.verifier else None
        return [run.name for run in self.recordings if model and model.trained_on(run)]

    def to_json(self) -> dict[str, Any]:
        """The figures as plain values."""
        about: dict[str, Any] = {
            "sequences": [recording.name for recording in self.recordings],
            "frames": self.frames,
            "labelled_frames": self.labelled_frames,
        }
        if self.verifier:
            about["model"] = {
                "method": self.verifier.model.info["method"],
                "max_recall_loss": self.verifier.max_recall_loss,
                "trained_on": self.trained_on,
            }
        return about | self.evaluation.to_json()
