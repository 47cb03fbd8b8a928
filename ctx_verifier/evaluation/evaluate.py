"""Score recordings under a protocol: raw, and with a verifier's verdicts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

from tqdm import tqdm

from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.downstream import ThresholdFigures, downstream_figures
from ctx_verifier.evaluation.label_check import check_labels
from ctx_verifier.evaluation.matching import BOX_RULES
from ctx_verifier.evaluation.metrics import Figures, LabelledFrame
from ctx_verifier.evaluation.protocols import score
from ctx_verifier.evaluation.pruning import PruningFigures, pruning_figures
from ctx_verifier.frames import Detections, Verdict, canonical_class
from ctx_verifier.recordings import DONT_CARE, Recording
from ctx_verifier.screening import score_scale_of
from ctx_verifier.verifier import Verifier


@dataclass(frozen=True)
class Evaluation:
    """Figures by canonical class name, for the classes that have an object to find.

    names: each class as the labels spell it.
    raw: the detector's ranking.
    verified: the new ranking, before pruning. Empty without verdicts, like those below.
    pruned: the boxes that are published.
    pruning: what pruning removed and lost, for each class that has boxes.
    downstream: raw beside published at each threshold, for the same classes.
    """

    protocol: str
    names: dict[str, str]
    raw: dict[str, Figures]
    verified: dict[str, Figures] = field(default_factory=dict)
    pruned: dict[str, Figures] = field(default_factory=dict)
    pruning: dict[str, PruningFigures] = field(default_factory=dict)
    downstream: dict[str, list[ThresholdFigures]] = field(default_factory=dict)

    @property
    def stages(self) -> dict[str, dict[str, Figures]]:
        """The figures of `raw`, `verified` and `pruned`, where there are any."""
        stages = {"raw": self.raw, "verified": self.verified, "pruned": self.pruned}
        return {stage: figures for stage, figures in stages.items() if figures}

    def mean(self, stage: str) -> Figures:
        """The mean over classes of each kind of AP."""
        rows = list(self.stages[stage].values())
        return {key: fmean(row[key] for row in rows) for key in rows[0] if key.startswith("ap")}

    def to_json(self) -> dict[str, Any]:
        """Plain values, class by class."""
        parts: dict[str, Any] = dict(self.stages)
        parts["pruning"] = {name: asdict(figures) for name, figures in self.pruning.items()}
        parts["downstream"] = {name: [*map(asdict, rows)] for name, rows in self.downstream.items()}
        classes = {
            shown: {part: figures[name] for part, figures in parts.items() if name in figures}
            for name, shown in self.names.items()
        }
        return {
            "protocol": self.protocol,
            "classes": {shown: figures for shown, figures in classes.items() if figures},
            "mean": {stage: self.mean(stage) for stage in self.stages},
        }


@dataclass(frozen=True, eq=False)
class Comparison:
    """An evaluation with what it was made from: the input of the tables and the report."""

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


def evaluate(
    recordings: Sequence[Recording],
    verdicts: Sequence[Sequence[Verdict]] | None = None,
    protocol: str = "driving",
    *,
    every_class: bool = False,
    score_scale: str | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score labelled recordings, and the verdicts on their frames if given.

    The classes scored are those that the detector reports, or with `every_class` all labelled ones.
    score_scale: the detector's, for the downstream thresholds; found from its scores when None.
    """
    if protocol not in BOX_RULES:
        raise InputError(f"the protocol is one of {', '.join(BOX_RULES)}, not {protocol!r}")
    stages = images_by_stage(recordings, verdicts)
    check_labels(recordings)
    detected = _spellings([name for found, _ in stages["raw"] for name in found.classes])
    labelled = _spellings([name for _, labels in stages["raw"] for name in labels.classes])
    labelled.pop(DONT_CARE, None)
    classes = sorted(detected | labelled if every_class or not detected else detected)
    scored = [name for name in classes if name in labelled]
    steps = tqdm(stages.items(), "scoring", unit="stage", leave=False, disable=not progress)
    figures = {stage: score(images, scored, protocol) for stage, images in steps}
    pruning, downstream = {}, {}
    if verdicts:
        frames = [frame for recording in recordings for frame in recording.frames]
        pruning = pruning_figures(recordings, verdicts, BOX_RULES[protocol])
        downstream = downstream_figures(
            recordings, verdicts, score_scale or score_scale_of(frames, None)
        )
    names = {name: labelled.get(name) or detected[name] for name in classes}
    return Evaluation(protocol, names, **figures, pruning=pruning, downstream=downstream)


def images_by_stage(
    recordings: Sequence[Recording], verdicts: Sequence[Sequence[Verdict]] | None
) -> dict[str, list[LabelledFrame]]:
    """Each labelled frame's boxes and labels: `raw`, and with verdicts `verified` and `pruned`."""
    for recording in recordings:
        if recording.labels is None or (recording.frames and not recording.labelled):
            raise InputError(f"{recording.name}: has no labels to be scored against")
    labels = [entry for recording in recordings for entry in recording.labels or ()]
    stages: dict[str, list[Detections]] = {
        "raw": [frame.detections for recording in recordings for frame in recording.frames]
    }
    if verdicts is not None:
        answers = [verdict for run in verdicts for verdict in run]
        stages["verified"] = [verdict.input.with_scores(verdict.scores) for verdict in answers]
        stages["pruned"] = [verdict.detections for verdict in answers]
    return {
        stage: [
            (boxes, truth) for boxes, truth in zip(found, labels, strict=True) if truth is not None
        ]
        for stage, found in stages.items()
    }


def _spellings(names: list[str]) -> dict[str, str]:
    """The first spelling of each class, by its canonical name."""
    return {canonical_class(name): name for name in reversed(dict.fromkeys(names))}
