"""The true boxes that were pruned, with a crop of each where there is an image."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Floats
from ctx_verifier.evaluation.matching import BOX_RULES, TRUE, match
from ctx_verifier.evaluation.report.markup import Html, tag
from ctx_verifier.evaluation.study import Study
from ctx_verifier.formats.images import ImageFolder, read_image
from ctx_verifier.verdict import Verdict

MAX_SHOWN = 120
_CROP_SIDE = 200


class Mistake(NamedTuple):
    """A true box that was pruned: row `row` of a verdict."""

    recording: str
    frame: str
    verdict: Verdict
    row: int


def pruned_true_boxes(study: Study) -> list[Mistake]:
    """Those that the detector was surest of come first."""
    return sorted(_mistakes(study), key=lambda box: -box.verdict.input.scores[box.row])


def card(mistake: Mistake, images: ImageFolder | None) -> Html:
    """What the box was, where, and why it went."""
    recording, frame, verdict, row = mistake
    box, name = verdict.input.boxes[row], verdict.input.classes[row]
    lines = (
        f"{recording}, frame {frame}",
        "box " + " ".join(f"{corner:.0f}" for corner in box),
        f"score {verdict.input.scores[row]:.2f}, rescored {verdict.scores[row]:.2f}",
        verdict.reasons.get(row, ""),
    )
    caption = tag("figcaption", name, *(tag("small", line) for line in lines))
    if path := images and images.find(recording, frame):
        return tag("figure", tag("img", src=_crop(path, box), alt=f"{name} in {lines[0]}"), caption)
    return tag("figure", caption)


def _mistakes(study: Study) -> Iterator[Mistake]:
    rules = BOX_RULES[study.evaluation.protocol]
    for recording, verdicts in zip(study.recordings, study.verdicts or (), strict=True):
        for index, labels in recording.labelled.items():
            verdict = verdicts[index]
            if not verdict.keep.all():
                outcomes, _ = match(verdict.input.with_scores(verdict.scores), labels, rules)
                frame = recording.frame_names[index] if recording.frame_names else str(index)
                for row in np.flatnonzero((outcomes == TRUE) & ~verdict.keep).tolist():
                    yield Mistake(recording.name, frame, verdict, row)


def _crop(path: Path, box: Floats) -> str:
    """A square around the box, with the box drawn, as a data URL."""
    import cv2

    scale = _CROP_SIDE / (1.6 * max(box[2] - box[0], box[3] - box[1]))
    shift = _CROP_SIDE / 2 - scale * (box[:2] + box[2:]) / 2
    placing = np.column_stack([scale * np.eye(2), shift])
    crop = cv2.warpAffine(read_image(path), placing, (_CROP_SIDE, _CROP_SIDE))
    corners = np.rint(scale * box.reshape(2, 2) + shift).astype(int).tolist()
    cv2.rectangle(crop, tuple(corners[0]), tuple(corners[1]), (40, 40, 255), 2)
    jpeg = cv2.imencode(".jpg", crop, (cv2.IMWRITE_JPEG_QUALITY, 80))[1].tobytes()
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
