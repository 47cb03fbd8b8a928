"""Draws a verdict on its image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctx_verifier.verdict import Verdict

Pixels = NDArray[np.uint8]

# Blue, green, red. Orange and blue stay apart for colour-blind eyes.
KEPT, REJECTED, PASSED = (255, 190, 60), (0, 110, 255), (190, 190, 190)
_MAX_NAME = 24


@dataclass(frozen=True)
class Mark:
    """One box to draw: its corners in image pixels, its colour and its caption."""

    box: list[float]
    colour: tuple[int, int, int]
    caption: str


def marks_of(verdict: Verdict) -> list[Mark]:
    """A mark for each box; rejected ones carry their reason, and come last to lie on top."""
    others, rejected = [], []
    boxes, scores = verdict.input.boxes.tolist(), verdict.scores.tolist()
    reasons, judged = verdict.reasons, verdict.judged.tolist()
    for row, is_rejected in enumerate(verdict.rejected.tolist()):
        name = verdict.input.classes[row][:_MAX_NAME]
        if is_rejected:
            rejected.append(Mark(boxes[row], REJECTED, f"{name}: {reasons.get(row, 'rejected')}"))
        else:
            colour = KEPT if judged[row] else PASSED
            others.append(Mark(boxes[row], colour, f"{name} {scores[row]:.2f}"))
    return others + rejected


def draw_verdict(image: Pixels, verdict: Verdict) -> Pixels:
    """A copy of a (height, width, 3) BGR image with the kept, rejected and passed boxes on it."""
    return draw_marks(image, marks_of(verdict))


def draw_marks(image: Pixels, marks: list[Mark]) -> Pixels:
    """A copy of a (height, width, 3) BGR image with the marks on it."""
    import cv2  # here, so that the node can list marks without loading OpenCV

    canvas: Any = image.copy()
    height, width = image.shape[:2]
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.4, height / 1600)
    corners = np.array([mark.box for mark in marks], dtype=np.float64).reshape(-1, 4)
    pixels = np.nan_to_num(corners).clip(0, [width - 1, height - 1] * 2).round().astype(int)
    visible = np.count_nonzero(np.isfinite(corners), axis=1) == 4
    for mark, (x1, y1, x2, y2), shown in zip(marks, pixels.tolist(), visible, strict=True):
        if not shown:
            continue
        cv2.rectangle(canvas, (x1, y1), (x2, y2), mark.colour, max(2, height // 400))
        caption = "".join(letter if " " <= letter <= "~" else "?" for letter in mark.caption)
        (across, down), below = cv2.getTextSize(caption, font, scale, 1)
        tall = down + below + 2
        # Reasons go under their boxes, where they do not hide the caption of a kept twin.
        top = min(y2, height - tall) if mark.colour == REJECTED else max(y1 - tall, 0)
        left = max(min(x1, width - across - 2), 0)
        cv2.rectangle(canvas, (left, top), (left + across + 2, top + tall), mark.colour, cv2.FILLED)
        origin = (left + 1, top + down + 2)
        cv2.putText(canvas, caption, origin, font, scale, (0, 0, 0), 1, cv2.LINE_AA)
    drawn: Pixels = canvas
    return drawn
