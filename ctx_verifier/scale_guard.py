"""Noticing, over a stream of frames, that the scores are not on the model's scale."""

from __future__ import annotations

from ctx_verifier.arrays import Bools
from ctx_verifier.context.view import CannotJudgeError, View
from ctx_verifier.frames import Frame
from ctx_verifier.screening import Screen, WrongScaleError, like_probabilities

_DOUBT_PER_FRAME = 10
_MAX_DOUBT = 100


class ScaleGuard:
    """A screen that remembers: one frame of logits may well lie within 0 to 1.

    Each frame that breaks the range of probabilities makes the next few pass unchanged too, so
    logits are never judged and one faulty frame costs little. A model for logits or margins waits
    for a score outside that range, unless the user has stated the scale.
    """

    def __init__(self, screen: Screen, *, stated: bool) -> None:
        self._screen = screen
        self._needs_proof = not stated and screen.score_scale != "probability"
        self.reset()

    def reset(self) -> None:
        """Forget the scores seen."""
        self._doubt = 0
        self._unproven = self._needs_proof

    def __call__(self, frame: Frame) -> tuple[View | None, Bools, list[str]]:
        """As Screen, but raises CannotJudgeError while the scale is in doubt."""
        try:
            view, judged, notices = self._screen(frame)
        except WrongScaleError:
            self._doubt = min(self._doubt + _DOUBT_PER_FRAME, _MAX_DOUBT)
            raise _not_probabilities() from None
        if view is None:
            return view, judged, notices
        if self._doubt:
            self._doubt -= 1
            raise _not_probabilities()
        if self._unproven and like_probabilities(view.scores):
            raise CannotJudgeError(
                f"the model takes {self._screen.score_scale} scores, but all so far lie within "
                "0 to 1: set score_scale (--score-scale) to what the detector gives"
            )
        self._unproven = False
        return view, judged, notices


def _not_probabilities() -> CannotJudgeError:
    return CannotJudgeError(
        "the model takes probabilities, but scores lie outside 0 to 1: "
        "set score_scale (--score-scale) to logit or margin, or train a model for this detector"
    )
