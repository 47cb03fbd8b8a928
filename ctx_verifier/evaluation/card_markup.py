"""Cards as HTML, for the review page and the report: a track's pictures and facts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from ctx_verifier.arrays import Pixels
from ctx_verifier.evaluation.card_pictures import crop, whole_frame
from ctx_verifier.evaluation.cards import DEMOTED, REMOVED, Card
from ctx_verifier.evaluation.charts import Html, tag
from ctx_verifier.frames import Verdict
from ctx_verifier.images.ahead import read_ahead
from ctx_verifier.recordings import Recording
from ctx_verifier.screening import image_fault

_CROPS = 3  # Of a track: an early box, its best and a late one.
_WIDENING = 2.2  # A shorter track fills their places with ever wider views of its last box.

Box = tuple[int, int]  # A frame's index, and a row in its detections.


def card_contents(
    cards: Sequence[Card],
    recordings: Sequence[Recording],
    verdicts: Sequence[Sequence[Verdict]],
    *,
    progress: bool = False,
) -> list[list[Html]]:
    """What goes into each card's element. Every image is read once, in order, and none is kept."""
    shown = [_shown_boxes(card, verdicts[card.recording]) for card in cards]
    wanted: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for index, (card, (_, boxes)) in enumerate(zip(cards, shown, strict=True)):
        for frame, row in boxes:
            wanted[card.recording, frame].append((index, row))
    crops: list[list[Html]] = [[] for _ in cards]
    frames = [Html()] * len(cards)
    images = read_ahead(_images(recordings, sorted(wanted)))
    for owner, frame, image in tqdm(
        images, "cards", len(wanted), leave=False, disable=not progress
    ):
        recording, verdict = recordings[owner], verdicts[owner][frame]
        label = _moment(recording, frame)
        for index, row in wanted[owner, frame]:
            best, boxes = shown[index]
            if image is not None:
                steps = range(1 + (_CROPS - len(boxes)) * ((frame, row) == boxes[-1]))
                crops[index] += [crop(image, verdict, row, label, _WIDENING**n) for n in steps]
            if (frame, row) == best:
                track = np.array([verdicts[owner][f].input.boxes[r] for f, r in cards[index].boxes])
                camera = recording.frames[frame].camera
                frames[index] = whole_frame(image, camera, verdict, row, track, label)
    return [
        [
            tag("div", *crops[index], class_="crops"),
            frames[index],
            _facts(card, recordings[card.recording], verdicts[card.recording], shown[index][1]),
        ]
        for index, card in enumerate(cards)
    ]


def _shown_boxes(card: Card, verdicts: Sequence[Verdict]) -> tuple[Box, list[Box]]:
    """The box whose frame is shown, and those that get a crop. A removed track shows what went."""
    boxes = card.boxes
    if card.fate == REMOVED:
        boxes = [(frame, row) for frame, row in boxes if verdicts[frame].rejected[row]]
    best = max(boxes, key=lambda box: verdicts[box[0]].input.scores[box[1]])
    rest, margin = [box for box in boxes if box != best], len(boxes) // 8
    return best, sorted(
        [best, *([rest[margin], rest[-1 - margin]] if len(boxes) >= _CROPS else rest)]
    )


def _images(
    recordings: Sequence[Recording], frames: list[tuple[int, int]]
) -> Iterator[tuple[int, int, Pixels | None]]:
    for owner, index in frames:
        recording = recordings[owner]
        frame = recording.frames[index]
        if frame.image is None and recording.images:
            frame = replace(frame, image=recording.images(index))
        yield owner, index, None if image_fault(frame) else frame.image


def _facts(card: Card, recording: Recording, verdicts: Sequence[Verdict], shown: list[Box]) -> Html:
    columns = [
        (each.input.scores[row], each.scores[row], each.probabilities[row], each.rejected[row])
        for each, row in ((verdicts[frame], row) for frame, row in card.boxes)
    ]
    raw, published, probabilities, rejected = np.array(columns).T
    count, pruned, judged = len(raw), int(rejected.sum()), ~np.isnan(probabilities)
    if card.fate == REMOVED:
        after = "pruned" if pruned == count else "partly pruned"
    else:
        after = f"{published[rejected == 0].mean():.2f}"
    scores = f"{raw.mean():.2f} \N{RIGHTWARDS ARROW} {after}"
    extent = "1 box" if count == 1 else f"{count:,} boxes"
    if 0 < pruned < count:
        extent += f", {pruned:,} pruned"
    if judged.any():
        extent += f"; {probabilities[judged].mean():.0%} likely to be real"
    first, last = card.boxes[0][0], card.boxes[-1][0]
    heading = [tag("b", card.name), tag("span", card.fate, class_=f"badge {card.fate}")]
    if card.sampled:
        heading.append(tag("span", "random sample", class_="badge"))
    return tag(
        "div",
        tag("div", *heading, class_="heading"),
        tag("div", "score ", tag("b", scores)),
        tag("div", _reason(card, verdicts, shown, judged.any())),
        tag("small", extent),
        tag("small", f"{recording.name}: {_moment(recording, first, last)}"),
        class_="facts",
    )


def _reason(card: Card, verdicts: Sequence[Verdict], shown: list[Box], judged: bool) -> str:
    """Reasons take time, so only a few boxes are asked."""
    pruned = [(frame, row) for frame, row in card.boxes if verdicts[frame].rejected[row]]
    asked = shown if card.fate == REMOVED else pruned[:: 1 + len(pruned) // _CROPS]
    if reasons := Counter(verdicts[frame].reasons.get(row, "") for frame, row in asked):
        reason = reasons.most_common(1)[0][0]
        return reason if card.fate == REMOVED else f"pruned at times: {reason}"
    if card.fate == DEMOTED:
        looked = any(verdicts[frame].looked[row] for frame, row in card.boxes)
        return "lowered by its pixels and context" if looked else "lowered by its context"
    return "" if judged else "not judged, so passed unchanged"


def _moment(recording: Recording, first: int, last: int | None = None) -> str:
    """`1:02.5 to 1:03.0, frames 625 to 630`, or the name of a still."""
    ends = sorted({first, first if last is None else last})
    names = recording.frame_names
    named = " to ".join(names[end] if names else str(end) for end in ends)
    stamps = [stamp for end in ends if (stamp := recording.frames[end].stamp) is not None]
    if not stamps:
        return f"image {named}"
    # A file that does not list its first frames is stamped from frame 0 all the same.
    start = 0 if names and names[0] != "0" else recording.frames[0].stamp or 0
    tenths = (divmod(round(10 * max(stamp - start, 0)), 600) for stamp in stamps)
    times = " to ".join(f"{minutes}:{rest / 10:04.1f}" for minutes, rest in tenths)
    return f"{times}, frame{'s' * (len(ends) > 1)} {named}"
