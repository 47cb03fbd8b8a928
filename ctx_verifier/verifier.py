"""The pipeline: one frame in, one verdict out."""

from __future__ import annotations

from functools import partial
from itertools import compress

import numpy as np

from ctx_verifier.decision.budget import check_budget
from ctx_verifier.decision.pruning import prune
from ctx_verifier.errors import InputError
from ctx_verifier.evidence.history import History
from ctx_verifier.evidence.looks import Looker
from ctx_verifier.evidence.view import CannotJudgeError, View
from ctx_verifier.frames import Frame, Verdict
from ctx_verifier.model import Model
from ctx_verifier.notices import Blind, Notice
from ctx_verifier.screening import Screen, StreamScreen, from_log_odds, image_fault


class Verifier:
    """Verifies the frames of one camera, in time order.

    model: the bundled one when None.
    prune, rescore: whether rejected boxes are dropped, and scores replaced. Both may be changed.
    history: whether earlier frames count as evidence.
    appearance: whether a frame's image does. `uses_appearance` says if the model then reads it.
    max_recall_loss, score_scale: the model's own when None.
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        prune: bool = True,
        rescore: bool = True,
        history: bool = True,
        appearance: bool = True,
        max_recall_loss: float | None = None,
        score_scale: str | None = None,
    ) -> None:
        if not isinstance(model, Model | None):
            raise InputError(f"a model is given as Model.load(path), not {model!r}")
        self.model = model = model or Model.bundled()
        self.prune = prune
        self.rescore = rescore
        self.max_recall_loss = model.budget.default if max_recall_loss is None else max_recall_loss
        self._history = History() if history and model.method.uses_history else None
        self.uses_appearance = appearance and model.uses_appearance
        looks = model.appearance if appearance else None
        self._looker = Looker(looks, model.method.calibration) if looks else None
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
        if self._looker:
            self._looker.reset()

    def catch_up(self) -> None:
        """Do now what the next `verify` would begin with. It saves latency, and no more."""
        if self._looker:
            self._looker.catch_up()

    def verify(self, frame: Frame) -> Verdict:
        """Rescore and prune one frame's boxes. Those that cannot be judged pass unchanged."""
        try:
            return self._judge(frame)
        except CannotJudgeError as error:
            return Verdict.unchanged(frame.detections, [error.notice])

    def _judge(self, frame: Frame) -> Verdict:
        view, judged, notices, held = self._screen(frame)
        if view is not None and self._history:
            view.past = self._history.update(view)
        if view is not None and self._looker:
            notices += self._look(self._looker, frame, view)
        verdict = Verdict.unchanged(frame.detections, notices)
        if view is None or held:
            return verdict

        model = self.model
        assessment = model.method.assess(view, spared=model.budget.spared(view))
        cuts = self._cuts[assessment.mode][view.classes]
        rejected = prune(assessment.problem, cuts)

        verdict.judged = judged
        verdict.probabilities[judged] = assessment.belief.probabilities
        if view.tracks is not None:
            verdict.tracks[judged] = view.tracks
        if view.looks:
            verdict.looked[judged] = view.looks.looked
        if self.rescore:
            log_odds = model.rescoring.publish(view, assessment.mode, assessment.belief.support)
            # A score that is not moved keeps its very bits, which converting back would not give.
            rescored = from_log_odds(log_odds, self._scale)
            verdict.scores[judged] = np.where(
                log_odds == view.scores, verdict.scores[judged], rescored
            )
        if np.count_nonzero(rejected):
            verdict.rejected[judged] = rejected
            if self.prune:
                verdict.keep[judged] = ~rejected
            verdict.explain = partial(model.method.explain, assessment, cuts, rejected)
        return verdict

    def _look(self, looker: Looker, frame: Frame, view: View) -> list[Notice]:
        """Give the view its looks. Returns why the frame's image is of no use, if it is not."""
        fault = image_fault(frame)
        view.looks = looker.update(view, None if fault else frame.image)
        if fault or frame.image is None:
            return [fault] if fault else []
        failed = list(compress(self.model.classes, looker.check.failed))
        if not failed:
            return []
        return [Blind(tuple(failed) if len(failed) < len(self.model.classes) else ())]
