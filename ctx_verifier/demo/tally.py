"""Running counts of what a stack that thresholds the score gets, from raw and verified boxes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Ints
from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.downstream import as_probabilities
from ctx_verifier.evaluation.matching import FALSE, IGNORED, TRUE, counted, match
from ctx_verifier.frames import Detections, Verdict, canonical_class
from ctx_verifier.recordings import Labels, Recording

_RULES = "driving"
_OUT_OF_STEP = "the frames that were played are not those that the labels count"


class Side(NamedTuple):
    """A frame's n input boxes, raw or verified: (n,) which pass the threshold, and are false."""

    passes: Bools
    false: Bools


@dataclass
class Counts:
    """Of the boxes that pass the threshold. An object counts once for each frame."""

    boxes: int = 0
    found: int = 0
    false: int = 0

    def add(self, passes: Bools, outcomes: Ints) -> Side:
        """Count one more frame."""
        side = Side(passes, passes & (outcomes == FALSE))
        self.boxes += int(passes.sum())
        self.found += int((passes & (outcomes == TRUE)).sum())
        self.false += int(side.false.sum())
        return side


class EqualRecall(NamedTuple):
    """The threshold at which raw boxes find as many objects as verified ones, and its price."""

    threshold: float
    false: int


class Tally:
    """Counts the node's verdicts as they come.

    threshold: as a probability, whatever the `score_scale`.
    labelled: the recording that is being played, if it has labels. As in `evaluate`, only the
        classes of which it has an object to find are scored.
    raised, lowered: count the kept boxes.
    """

    def __init__(self, threshold: float, score_scale: str, labelled: Recording | None) -> None:
        self.threshold, self.labelled, self._scale = threshold, labelled, score_scale
        self.raw, self.verified = Counts(), Counts()
        self.boxes = self.raised = self.lowered = self.rejected = 0
        frames, labels = (labelled.frames, labelled.labelled) if labelled else ((), {})
        self._classes = {
            canonical_class(each.classes[row])
            for each in labels.values()
            for row in np.flatnonzero(counted(each, _RULES))
        }
        # A frame without a box is played, but need not be in the recording.
        self._to_come = ((i, f.detections) for i, f in enumerate(frames) if len(f.detections))
        self._labels = labels
        self._verdicts = [Verdict.unchanged(frame.detections, ()) for frame in frames]
        self._true_scores: list[float] = []  # of the raw boxes
        self._false_scores: list[float] = []

    def add(self, verdict: Verdict) -> tuple[Side, Side]:
        """Count a frame, and give its raw and its verified side."""
        verdict, labels = self._with_labels(verdict)
        before, after, keep = verdict.input.scores, verdict.scores, verdict.keep
        self.boxes += len(keep)
        self.rejected += int((~keep).sum())
        self.raised += int((keep & (after > before)).sum())
        self.lowered += int((keep & (after < before)).sum())

        # Boxes are matched in order of score, so those under the threshold take no label away.
        raw_outcomes, outcomes = np.full((2, len(keep)), IGNORED)
        if labels is not None:
            raw_outcomes = self._outcomes(verdict.input, labels)
            outcomes[keep] = self._outcomes(verdict.detections, labels)
        before, after = (as_probabilities(scores, self._scale) for scores in (before, after))
        self._true_scores += before[raw_outcomes == TRUE].tolist()
        self._false_scores += before[raw_outcomes == FALSE].tolist()
        return (
            self.raw.add(before >= self.threshold, raw_outcomes),
            self.verified.add(keep & (after >= self.threshold), outcomes),
        )

    def equal_recall(self) -> EqualRecall | None:
        """What moving the threshold would do instead; None if no threshold finds as many."""
        if not 0 < self.verified.found <= len(self._true_scores):
            return None
        self._true_scores.sort()
        threshold = self._true_scores[-self.verified.found]
        # A false box that ties with the last true one is let off.
        return EqualRecall(threshold, int(np.greater(self._false_scores, threshold).sum()))

    def verdicts(self) -> list[Verdict]:
        """The node's verdict on each frame of the labelled recording, once all were played."""
        if next(self._to_come, None):
            raise InputError(_OUT_OF_STEP)
        return self._verdicts

    def _with_labels(self, verdict: Verdict) -> tuple[Verdict, Labels | None]:
        if self.labelled is None or not len(verdict.input):
            return verdict, None
        index, found = next(self._to_come, (0, None))
        if found is None or len(found) != len(verdict.input):
            raise InputError(_OUT_OF_STEP)
        self._verdicts[index] = replace(verdict, input=found)
        return self._verdicts[index], self._labels.get(index)

    def _outcomes(self, found: Detections, labels: Labels) -> Ints:
        scored = [canonical_class(name) in self._classes for name in found.classes]
        return np.where(scored, match(found, labels, _RULES).outcomes, IGNORED)
