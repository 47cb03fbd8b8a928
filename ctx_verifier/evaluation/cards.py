"""Which tracks a person is shown, and in what order. A card is a track, or one box of a still."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.evaluation.tracks import BoxTable, has_area
from ctx_verifier.evidence.view import MIN_HEIGHT
from ctx_verifier.frames import Verdict
from ctx_verifier.recordings import Recording

FATES = REMOVED, DEMOTED, KEPT = "removed", "demoted", "kept"
MAX_CARDS = 300  # More make a larger page, which takes longer to write.
# The cards of each fate in each round. The first is short, so that whoever stops after a hundred
# has also seen the ghosts that were kept, which teach the most. Later rounds repeat the last.
_ROUNDS = ((30, 20, 50), (60, 40, 100))
_SAMPLE_SIZE = 60  # Of the removed tracks. More narrow the interval, and teach less.
_DEMOTED_DROP = 0.05  # A track whose mean score falls by this much is demoted.
_SMALL_WEIGHT = 0.2  # Of a box that is too small for most people to judge.
_MIN_DOUBT = 0.02  # A model can be sure of a steady ghost, so a long track always has some weight.
_RARE_CLASS_DELAY = 0.1  # In cards. At 0, every class gets a card before any gets its second.


class Card(NamedTuple):
    """Boxes that are shown, and marked, together.

    recording: an index into the recordings.
    boxes: each box's frame index and its row in that frame's detections, in time order.
    name: the class, as the detector spells it.
    fate: one of FATES.
    sampled: whether it is in the random sample of removed tracks, of which any first few are a
        random sample too.
    """

    recording: int
    boxes: list[tuple[int, int]]
    name: str
    fate: str
    sampled: bool = False


def review_cards(
    recordings: Sequence[Recording], verdicts: Sequence[Sequence[Verdict]]
) -> list[Card]:
    """The cards of the review page, in its order. The same input gives the same cards."""
    return choose_cards(BoxTable.of(recordings, verdicts))


def fates_of(table: BoxTable) -> Ints:
    """(tracks,) indices into FATES. A track is removed when at least half of its boxes are."""
    demoted = table.mean(table.raw - table.published) >= _DEMOTED_DROP
    return np.where(table.mean(table.rejected) >= 0.5, 0, np.where(demoted, 1, 2))


def choose_cards(table: BoxTable) -> list[Card]:
    """Rounds of removed, demoted and doubtful kept tracks, up to MAX_CARDS."""
    fates, drawable = fates_of(table), has_area(table.boxes)
    weights = _weights(table, fates, drawable)
    classes = np.zeros(len(fates), np.int64)
    classes[table.tracks] = table.classes
    left = table.mean(drawable) == 1
    sample = np.random.default_rng(0).permutation(np.flatnonzero(fates == 0))[:_SAMPLE_SIZE]
    left[sample] = False
    removed, demoted, kept = (
        _by_weight(np.flatnonzero(left & (fates == fate)), weights, classes) for fate in range(3)
    )
    # Two of the sample, then one that was chosen for its weight.
    mixed = zip_longest(sample[::2].tolist(), sample[1::2].tolist(), removed)
    queues = [(each for turn in mixed for each in turn if each is not None), iter(demoted)]
    return [
        card_of(table, table.tracks == track, FATES[fates[track]], track in sample)
        for track in islice(_in_rounds([*queues, iter(kept)]), MAX_CARDS)
    ]


def card_of(table: BoxTable, members: Bools, fate: str, sampled: bool = False) -> Card:
    """The card for some boxes of one track."""
    first = members.argmax()
    boxes = list(zip(table.frames[members].tolist(), table.rows[members].tolist(), strict=True))
    name = table.names[table.classes[first]]
    return Card(int(table.recordings[first]), boxes, name, fate, sampled)


def _weights(table: BoxTable, fates: Ints, drawable: Bools) -> Floats:
    """(tracks,) the score that was taken from a track, or that a kept one may not deserve."""
    doubted = table.published * np.maximum(1 - table.probabilities, _MIN_DOUBT)
    at_stake = np.where(fates[table.tracks] == 2, doubted, table.raw - table.published)
    small = drawable & (table.boxes[:, 3] < table.boxes[:, 1] + MIN_HEIGHT)
    # The root, as a track's boxes are much alike.
    return np.asarray(
        table.mean(at_stake * np.where(small, _SMALL_WEIGHT, 1)) * np.sqrt(table.lengths)
    )


def _by_weight(tracks: Ints, weights: Floats, classes: Ints) -> list[int]:
    """The heaviest of each class first. Classes take turns, by the root of their total weight."""
    tracks = tracks[np.argsort(-weights[tracks], kind="stable")]
    turns = np.zeros(len(tracks))
    for label in np.unique(classes[tracks]):
        own = classes[tracks] == label
        total = max(weights[tracks[own]].sum(), 1e-9)
        turns[own] = (np.arange(own.sum()) + _RARE_CLASS_DELAY) / np.sqrt(total)
    ordered: list[int] = tracks[np.argsort(turns, kind="stable")[:MAX_CARDS]].tolist()
    return ordered


def _in_rounds(queues: list[Iterator[int]]) -> Iterator[int]:
    sizes = _ROUNDS[0]
    while taken := [
        track for queue, size in zip(queues, sizes, strict=True) for track in islice(queue, size)
    ]:
        yield from taken
        sizes = _ROUNDS[-1]
