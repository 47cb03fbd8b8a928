"""The pipeline: one frame in, one verdict out."""

from __future__ import annotations

import numpy as np

from ctx_verifier.context.history import History
from ctx_verifier.context.view import CannotJudgeError
from ctx_verifier.decision.budget import MAX_RECALL_LOSS, check_budget
from ctx_verifier.decision.pruning import pose_problem, prune
from ctx_verifier.frames import Frame
from ctx_verifier.model import Model
from ctx_verifier.screening import MAX_BOXES, Screen, WrongScaleError
from ctx_verifier.verdict import Verdict

__all__ = ["MAX_BOXES", "MAX_RECALL_LOSS", "Verifier"]


class Verifier:
    """Verifies the frames of one camera, in time order."""

    def __init__(
        self,
        model: Model | None = None,
        *,
        prune: bool = True,
        rescore: bool = True,
        history: bool = True,
        max_recall_loss: float | None = None,
        score_scale: str | None = None,
    ) -> None:
        self.model = model or Model.bundled()
        self.prune = prune
        self.rescore = rescore
        default_loss = self.model.budget.default
        self.max_recall_loss = default_loss if max_recall_loss is None else max_recall_loss
        self._screen = Screen(self.model.classes, score_scale or self.model.score_scale)
        self._history = History() if history else None

    @property
    def max_recall_loss(self) -> float:
        """The share of covered objects that pruning may leave without a box, for each class."""
        return self._max_recall_loss

    @max_recall_loss.setter
    def max_recall_loss(self, loss: float) -> None:
        self._cuts = self.model.budget.cuts(check_budget(loss))
        self._max_recall_loss = loss

    def reset(self) -> None:
        """Forget all earlier frames."""
        if self._history:
            self._history = History()

    def verify(self, frame: Frame) -> Verdict:
        """Rescore and prune one frame's boxes."""
        count = len(frame.detections)
        scores, rejected = frame.detections.scores.copy(), np.zeros(count, bool)
        try:
            view, judged, notices = self._screen(frame)
            if view is not None:
                method = self.model.method
                local = method.local(view)
                belief = method.combiner.combine(view, local, method.measure(view, local))
                problem = pose_problem(view, local, belief.worth, method.coupling)
                rejected[judged] = prune(problem, self._cuts[0][view.classes])
                if self.rescore:
                    scores[judged] = belief.scores
        except (CannotJudgeError, WrongScaleError) as cause:
            judged, notices = np.zeros(count, bool), [str(cause) or "wrong score scale: set score_scale"]
        keep = ~rejected if self.prune else np.ones(count, bool)
        return Verdict(frame.detections, scores, judged, rejected, keep, tuple(notices),
                       lambda: dict.fromkeys(np.flatnonzero(rejected).tolist(), "low score"))
