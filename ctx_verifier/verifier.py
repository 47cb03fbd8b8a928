"""The pipeline: one frame in, one verdict out."""

from __future__ import annotations

from functools import partial

import numpy as np

from ctx_verifier.context.history import History
from ctx_verifier.context.view import CannotJudgeError
from ctx_verifier.decision.budget import MAX_RECALL_LOSS, check_budget
from ctx_verifier.decision.pruning import pose_problem, prune
from ctx_verifier.decision.reasons import explain
from ctx_verifier.frames import Frame
from ctx_verifier.model import Model
from ctx_verifier.screening import MAX_BOXES, Screen, StreamScreen, from_log_odds
from ctx_verifier.verdict import Verdict

__all__ = ["MAX_BOXES", "MAX_RECALL_LOSS", "Verifier"]


class Verifier:
    """Verifies the frames of one camera, in time order.

    model: the bundled one when None.
    prune, rescore: whether rejected boxes are dropped, and scores replaced. Both may be changed.
    history: whether earlier frames count as evidence.
    max_recall_loss, score_scale: the model's own when None.
    """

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
        self.model = model = model or Model.bundled()
        self.prune = prune
        self.rescore = rescore
        self.max_recall_loss = model.budget.default if max_recall_loss is None else max_recall_loss
        self._history = History() if history and model.method.uses_history else None
        self._scale = score_scale or model.score_scale
        self._screen = StreamScreen(
            Screen(model.classes, self._scale, model.camera),
            scale_confirmed=score_scale == model.score_scale,
            needs_stamps=self._history is not None,
        )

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
        self._screen.reset()
        if self._history:
            self._history.reset()

    def verify(self, frame: Frame) -> Verdict:
        """Rescore and prune one frame's boxes. Those that cannot be judged pass unchanged."""
        try:
            return self._judge(frame)
        except CannotJudgeError as error:
            return Verdict.unchanged(frame.detections, [error.notice])

    def _judge(self, frame: Frame) -> Verdict:
        view, judged, notices, held = self._screen(frame)
        if view is None:
            return Verdict.unchanged(frame.detections, notices)
        method = self.model.method
        if self._history:
            view.past = self._history.update(view)
        if held:
            return Verdict.unchanged(frame.detections, notices)
        local = method.local(view)
        evidence = method.measure(view, local)
        belief = method.combiner.combine(view, local, evidence)
        spared = self.model.budget.unmeasured(view)
        problem = pose_problem(view, local, belief.worth, method.coupling, spared)
        cuts = self._cuts[view.mode][view.classes]
        pruned = prune(problem, cuts)

        scores, rejected = frame.detections.scores.copy(), judged.copy()
        if self.rescore:
            published = self.model.rescoring.publish(view, belief.support)
            scores[judged] = np.where(
                published == view.scores, scores[judged], from_log_odds(published, self._scale)
            )
        probabilities = np.full(len(scores), np.nan)
        probabilities[judged] = belief.probabilities
        rejected[judged] = pruned
        keep = ~rejected if self.prune else np.ones_like(rejected)
        verdict = Verdict(
            frame.detections, scores, probabilities, judged, rejected, keep, tuple(notices)
        )
        if np.count_nonzero(pruned):
            case = (view.mode, evidence, belief, cuts, pruned, view.duplicates)
            verdict.explain = partial(explain, method.combiner, *case)
        return verdict
