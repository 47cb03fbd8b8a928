"""The pipeline: one frame in, one verdict out."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ctx_verifier import notices
from ctx_verifier.decision.budget import check_budget
from ctx_verifier.decision.pruning import prune
from ctx_verifier.errors import InputError
from ctx_verifier.evidence.history import History, TrackNumbers
from ctx_verifier.evidence.looks import Looker
from ctx_verifier.evidence.view import CannotJudgeError, View
from ctx_verifier.frames import MAX_CAMERAS, Frame, Verdict
from ctx_verifier.model import Model
from ctx_verifier.reasons import IGNORED
from ctx_verifier.regions import Region, RegionsLike, ignored_rows, regions_of
from ctx_verifier.screening import (
    MAX_BOXES,
    Screen,
    StreamScreen,
    from_log_odds,
    image_fault,
)


class _Memory(NamedTuple):
    """What is kept of one camera's earlier frames."""

    screen: StreamScreen
    history: History | None
    looker: Looker | None


class Verifier:
    """Verifies frames in time order. Each camera, by its `frame_id`, is judged as if alone.

    model: the bundled one when None.
    prune, rescore: whether rejected boxes are dropped, and scores replaced. Both may be changed.
    history: whether earlier frames count as evidence.
    appearance: whether a frame's image does. `uses_appearance` says if the model then reads it.
    max_recall_loss, score_scale: the model's own when None.
    ignore_regions: polygons in which every box is rejected.

    Set `holds_images` to save latency, if each image stays as it is until `release_images`.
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
        ignore_regions: RegionsLike = (),
    ) -> None:
        if not isinstance(model, Model | None):
            raise InputError(f"a model is given as Model.load(path), not {model!r}")
        self.model = model = model or Model.bundled()
        self.prune = prune
        self.rescore = rescore
        self.max_recall_loss = model.budget.default if max_recall_loss is None else max_recall_loss
        self.ignore_regions = ignore_regions
        self.holds_images = False
        self._uses_history = history and model.method.uses_history
        self.uses_appearance = appearance and model.uses_appearance
        self._appearance = model.appearance if appearance else None
        self._screen = Screen(model.classes, score_scale or model.score_scale, model.camera)
        self._scale_confirmed = score_scale == model.score_scale
        self._cameras: dict[str, _Memory] = {}
        self._track_numbers = TrackNumbers()

    @property
    def max_recall_loss(self) -> float:
        """The share of covered objects that pruning may leave without a box, for each class."""
        return self._max_recall_loss

    @max_recall_loss.setter
    def max_recall_loss(self, loss: float) -> None:
        self._cuts = self.model.budget.cuts(check_budget(loss))
        self._max_recall_loss = loss

    @property
    def ignore_regions(self) -> tuple[Region, ...]:
        """Where in the image no box is an object. May be assigned in any form of `RegionsLike`."""
        return self._regions

    @ignore_regions.setter
    def ignore_regions(self, regions: RegionsLike) -> None:
        self._regions = regions_of(regions)

    def reset(self) -> None:
        """Forget all earlier frames, of every camera."""
        self._cameras.clear()

    def release_images(self) -> None:
        """Have done with the images of the frames so far."""
        for camera in self._cameras.values():
            if camera.looker:
                camera.looker.release()

    def catch_up(self, frame_id: str | None = None) -> None:
        """Do now what the next `verify` of a camera, or of each, would begin with.

        It saves latency, and no more.
        """
        for name, camera in self._cameras.items():
            if camera.looker and frame_id in (None, name):
                camera.looker.catch_up()

    def verify(self, frame: Frame) -> Verdict:
        """Rescore and prune one frame's boxes. Those that cannot be judged pass unchanged."""
        if not len(frame.detections):
            return Verdict.unchanged(frame.detections, [])
        camera = self._cameras.get(frame.frame_id)
        if camera is None:
            if len(self._cameras) == MAX_CAMERAS:
                return Verdict.unchanged(frame.detections, [notices.TooManyCameras(MAX_CAMERAS)])
            camera = self._cameras[frame.frame_id] = self._new_memory()
        if not self._regions or len(frame.detections) > MAX_BOXES:
            return self._judge(frame, camera)
        if notice := camera.screen.misplaced(frame):  # They are not in the regions' pixels.
            return Verdict.unchanged(frame.detections, [notice])
        return self._judge_outside_regions(frame, camera)

    def _new_memory(self) -> _Memory:
        return _Memory(
            StreamScreen(
                self._screen, scale_confirmed=self._scale_confirmed, needs_stamps=self._uses_history
            ),
            History(self._track_numbers) if self._uses_history else None,
            Looker(self._appearance, self.model.method.calibration) if self._appearance else None,
        )

    def _judge_outside_regions(self, frame: Frame, camera: _Memory) -> Verdict:
        """An ignored box is no evidence either: the own bonnet would pass for a sure car."""
        found, inside = frame.detections, ignored_rows(self._regions, frame)
        if not inside:
            return self._judge(frame, camera)
        outside = sorted(set(range(len(found))).difference(inside))
        others = replace(frame, detections=found.select(np.array(outside, np.intp)))
        judged = self._judge(others, camera)
        ignored = Verdict.unchanged(found.select(np.array(inside)), [])
        ignored.judged[:] = ignored.rejected[:] = True
        ignored.probabilities[:], ignored.keep[:] = 0, not self.prune
        ignored.explain = partial(list, [IGNORED] * len(inside))
        return Verdict.joined(found, [(outside, judged), (inside, ignored)])

    def _judge(self, frame: Frame, camera: _Memory) -> Verdict:
        try:
            return self._rescore_and_prune(frame, camera)
        except CannotJudgeError as error:
            return Verdict.unchanged(frame.detections, [error.notice])

    def _rescore_and_prune(self, frame: Frame, camera: _Memory) -> Verdict:
        view, judged, found, held = camera.screen(frame)
        if view is not None and camera.history:
            view.past = camera.history.update(view)
        if view is not None and camera.looker:
            found += self._look(camera.looker, frame, view)
        verdict = Verdict.unchanged(frame.detections, found)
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
            rescored = from_log_odds(log_odds, self._screen.score_scale)
            verdict.scores[judged] = np.where(
                log_odds == view.scores, verdict.scores[judged], rescored
            )
        if np.count_nonzero(rejected):
            verdict.rejected[judged] = rejected
            if self.prune:
                verdict.keep[judged] = ~rejected
            verdict.explain = partial(model.method.explain, assessment, cuts, rejected)
        return verdict

    def _look(self, looker: Looker, frame: Frame, view: View) -> list[notices.Notice]:
        """Give the view its looks. Returns why the frame's image is of no use, if it is not."""
        fault = image_fault(frame)
        view.looks = looker.update(view, None if fault else frame.image, hold=self.holds_images)
        if fault or frame.image is None:
            return [fault] if fault else []
        failed = list(compress(self.model.classes, looker.check.failed))
        if not failed:
            return []
        return [notices.Blind(tuple(failed) if len(failed) < len(self.model.classes) else ())]
