"""The structured retrieval of Inoue et al.: pairs of boxes that relate as a given pair does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats, Ints, sigmoid
from ctx_verifier.decision.method import Method
from ctx_verifier.errors import InputError
from ctx_verifier.evidence.view import CannotJudgeError
from ctx_verifier.frames import Frame
from ctx_verifier.papers.inoue.context import WindowContext
from ctx_verifier.recordings import Recording
from ctx_verifier.screening import Screen


class Pair(NamedTuple):
    """Two boxes of one frame, all as indices: of the recording, its frame and the frame's boxes."""

    recording: int
    frame: int
    first: int
    second: int


class Hit(NamedTuple):
    """A pair and its distance from the query."""

    distance: float
    pair: Pair


class _Windows(NamedTuple):
    """The n boxes of a frame that the model knows, and (2, n, n) their p_pos and p_scale."""

    rows: Ints
    classes: Ints
    local: Floats
    relations: Floats


def retrieve(
    method: Method,
    screen: Screen,
    recordings: Sequence[Recording],
    query: Pair,
    *,
    scene_weight: float = 0.0,
    min_probability: float = 0.5,
    any_class: bool = False,
) -> list[Hit]:
    """The closest pair of each other frame, closest first.

    dist = (1 - w) |(p_pos, p_scale)_q - (p_pos, p_scale)_t| + w |scene_q - scene_t|, with w the
    `scene_weight`. Candidates have the query's two classes, unless `any_class`, and a local
    probability of at least `min_probability`.
    """
    describe = _Describer(method, screen)
    asked = recordings[query.recording].frames[query.frame]
    if scene_weight and asked.scene is None:
        raise InputError("a scene weight above 0 needs the scene probabilities of the query")
    windows = describe(asked)
    rows = [] if windows is None else windows.rows.tolist()
    if windows is None or query.first == query.second or not {*query[2:]} <= {*rows}:
        raise InputError(
            "the query needs two different boxes with area, of the classes "
            + ", ".join(screen.classes)
        )
    first, second = rows.index(query.first), rows.index(query.second)
    wanted, classes = windows.relations[:, first, second], windows.classes[[first, second]]

    hits = []
    for place, frame in _frames(recordings):
        if place == query[:2] or (windows := describe(frame)) is None:
            continue
        likely = windows.local >= min_probability
        left, right = (likely & (any_class | (windows.classes == label)) for label in classes)
        allowed = left[:, None] & right & ~np.eye(len(likely), dtype=np.bool_)
        if allowed.any():
            gaps = np.linalg.norm(windows.relations[:, allowed] - wanted[:, None], axis=0)
            distance = (1 - scene_weight) * float(gaps.min())
            if scene_weight and asked.scene is not None:
                if frame.scene is None:  # Its image is missing.
                    continue
                distance += scene_weight * float(np.linalg.norm(asked.scene - frame.scene))
            best = windows.rows[np.argwhere(allowed)[gaps.argmin()]]
            hits.append(Hit(distance, Pair(*place, *best.tolist())))
    return sorted(hits)


def _frames(recordings: Sequence[Recording]) -> Iterator[tuple[tuple[int, int], Frame]]:
    for drive, recording in enumerate(recordings):
        for index, frame in enumerate(recording.frames):
            yield (drive, index), frame


class _Describer:
    def __init__(self, method: Method, screen: Screen) -> None:
        contexts = [kind for kind in method.evidence if isinstance(kind, WindowContext)]
        if not contexts:
            raise InputError("retrieval needs a model that was trained with the method mrf")
        self._calibration, self._context, self._screen = method.calibration, contexts[0], screen

    def __call__(self, frame: Frame) -> _Windows | None:
        try:
            view, judged, *_ = self._screen(frame)
            if view is None:
                return None
            relations = sigmoid(self._context.pair_log_odds(view))
        except CannotJudgeError as error:
            raise InputError(error.notice.cause) from None
        local = self._calibration.probabilities(view)
        return _Windows(np.flatnonzero(judged), view.classes, local, relations)
