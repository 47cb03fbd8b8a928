from itertools import groupby

import numpy as np

from ctx_verifier import Detections, Frame, Recording, Verifier
from ctx_verifier.evaluation.cards import MAX_CARDS, review_cards
from ctx_verifier.evaluation.runs import verify_recordings
from ctx_verifier.frames import Verdict
from support.street import street_recording
from support.verdicts import verdict_on

BOX = (20, 20, 60, 60)


def stills(count=600):
    """Each has a removed, a demoted and a kept box. The first still's are of a rare class."""
    verdicts = []
    for index, score in enumerate(np.linspace(0.3, 0.9, count)):
        found = Detections([BOX] * 3, [score] * 3, ["car" if index else "bus"] * 3)
        verdicts.append(verdict_on(found, [score, score - 0.2, score], [False, True, True]))
    return [Recording("stills", [Frame(each.input) for each in verdicts])], [verdicts]


def test_the_first_hundred_cards_have_every_fate_and_class():
    cards = review_cards(*stills())
    runs = [(fate, len(list(run))) for fate, run in groupby(card.fate for card in cards)]
    assert runs[:3] == [("removed", 30), ("demoted", 20), ("kept", 50)]
    assert {card.fate for card in cards[:100] if card.name == "bus"} >= {"demoted", "kept"}
    assert len({tuple(card.boxes) for card in cards}) == len(cards) == MAX_CARDS
    assert cards == review_cards(*stills())


def test_the_sample_starts_at_once_and_ignores_the_score():
    removed = [card for card in review_cards(*stills()) if card.fate == "removed"]
    assert [card.sampled for card in removed[:6]] == [True, True, False] * 2
    sampled = [card.boxes[0][0] for card in removed if card.sampled]
    chosen = [card.boxes[0][0] for card in removed if not card.sampled]
    assert 230 < np.mean(sampled) < 370
    assert np.median(chosen) > 550


def test_a_card_is_one_track_of_one_recording(street_model):
    drives = [street_recording(seed, 15) for seed in range(2)]
    verdicts = [verify_recordings(Verifier(street_model), [each])[0] for each in drives]
    cards = review_cards(drives, verdicts)
    for card in cards:
        tracks = {verdicts[card.recording][frame].tracks[row] for frame, row in card.boxes}
        assert len(tracks) == 1
    boxes = sum(len(frame.detections) for drive in drives for frame in drive.frames)
    assert sum(len(card.boxes) for card in cards) == boxes > 2 * len(cards)


def test_boxes_that_were_not_judged_are_linked_too():
    def frame(index, stamp):
        boxes = [np.add(BOX, 3 * index), BOX, (5, 5, 5, 9), (np.nan, 0, np.inf, 9)]
        return Frame(Detections(boxes, [0.5] * 4, ["cone", "pole", "cone", "cone"]), stamp=stamp)

    frames = [frame(index, stamp) for index, stamp in enumerate([0, 0.1, 0.3, 5])]
    verdicts = [Verdict.unchanged(each.detections, []) for each in frames]
    cards = review_cards([Recording("site", frames)], [verdicts])
    assert sorted((card.name, card.boxes) for card in cards) == [
        ("cone", [(0, 0), (1, 0), (2, 0)]),
        ("cone", [(3, 0)]),
        ("pole", [(0, 1), (1, 1), (2, 1)]),
        ("pole", [(3, 1)]),
    ]


def test_no_boxes_give_no_cards():
    assert review_cards([Recording("empty", [])], [[]]) == []
