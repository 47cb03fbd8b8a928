"""The page of `review`: what a verifier did to unlabelled recordings, with cards to mark."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from ctx_verifier.evaluation.card_markup import card_contents
from ctx_verifier.evaluation.cards import DEMOTED, FATES, KEPT, REMOVED, Card, fates_of
from ctx_verifier.evaluation.charts import Html, dot_chart, tag
from ctx_verifier.evaluation.page import asset, document, section, table_section
from ctx_verifier.evaluation.summary import Summary
from ctx_verifier.evaluation.tracks import BoxTable
from ctx_verifier.formats.marks import empty_file, first_numbers
from ctx_verifier.frames import Verdict
from ctx_verifier.recordings import Recording

_MAX_CHARTS = 4  # For the commonest classes.
_MAX_DOTS = 1500  # In one chart.
_GROUPS = {
    REMOVED: "At least half of the boxes were pruned. A real object here is a loss.",
    DEMOTED: "Published with a clearly lower score, which a threshold may then remove.",
    KEPT: "Published, the most doubtful first. A ghost here teaches the most.",
}


def render(
    recordings: Sequence[Recording],
    verdicts: Sequence[Sequence[Verdict]],
    table: BoxTable,
    cards: Sequence[Card],
    source: str,
    caveats: Sequence[str] = (),
    *,
    progress: bool = False,
) -> str:
    """One page that needs no other file. `table` is of the verdicts, and `cards` are of that.

    The recordings are whole, even if only stretches of them were verified.
    """
    totals = dict(zip(FATES, np.bincount(fates_of(table), minlength=3).tolist(), strict=True))
    stills = all(frame.stamp is None for recording in recordings for frame in recording.frames)
    unit = "boxes" if stills else "tracks"
    contents = card_contents(cards, recordings, verdicts, progress=progress)
    links, groups = _groups(cards, _elements(cards, contents, recordings))
    frames = sum(len(recording.frames) for recording in recordings)
    counts = {"frames": frames} | {f"{unit} {fate}": count for fate, count in totals.items()}
    tiles = (tag("div", tag("b", f"{count:,}"), name) for name, count in counts.items())
    if not any(recording.images for recording in recordings):
        caveats = [*caveats, "There are no images, so the cards show only boxes: add --images."]
    body = [
        tag("div", *tiles, class_="tiles"),
        *(tag("p", caveat, class_="caveat") for caveat in caveats),
        tag("p", _coverage(cards, totals, unit)),
        tag("nav", *links, aria_label="Groups of cards"),
        table_section(Summary.of(verdicts).table()),
        _scores_section(table),
    ]
    if not cards:
        return document(f"Review of {source}", body)
    about = {"file": empty_file(recordings), "removed": totals[REMOVED], "unit": unit}
    marking = tag("main", asset("marking.html"), *groups, data_about=json.dumps(about))
    return document(f"Review of {source}", [*body, marking], asset("marking.js"))


def _coverage(cards: Sequence[Card], totals: dict[str, int], unit: str) -> str:
    if len(cards) == sum(totals.values()):
        return f"Each of the {len(cards):,} {unit} has a card." if cards else "There are no boxes."
    shown = Counter(card.fate for card in cards)
    shares = ", ".join(f"{shown[fate]} of {total:,} {fate}" for fate, total in totals.items())
    return (
        "The counts are of every box that was verified. To keep the page small, the cards are a "
        f"sample of the {unit}: {shares}. Those with the label 'random sample' were drawn by "
        "chance, and the others chosen for the score at stake."
    )


def _elements(
    cards: Sequence[Card], contents: list[list[Html]], recordings: Sequence[Recording]
) -> list[Html]:
    """Each card with its entry in the marks file, which lacks only the mark."""
    firsts, elements = [first_numbers(each) for each in recordings], []
    for card, content in zip(cards, contents, strict=True):
        numbers = [int(firsts[card.recording][frame] + row) for frame, row in card.boxes]
        entry = {"recording": card.recording, "sampled": card.sampled, "boxes": numbers}
        data = json.dumps(entry, separators=(",", ":"))
        elements.append(tag("article", *content, class_="card", data_entry=data, tabindex=-1))
    return elements


def _groups(cards: Sequence[Card], elements: list[Html]) -> tuple[list[Html], list[Html]]:
    """A link and a section for each run of cards of one fate."""
    links: list[Html] = []
    sections, seen = [], set()
    for fate, run in groupby(range(len(cards)), lambda index: cards[index].fate):
        members = [elements[index] for index in run]
        title, anchor = f"More {fate}" if fate in seen else fate.title(), f"group-{len(links)}"
        links.append(tag("a", f"{title} ({len(members)})", href=f"#{anchor}", class_=fate))
        sections.append(section(title, [_GROUPS[fate]], members, "cards", id=anchor))
        seen.add(fate)
    return links, sections


def _scores_section(table: BoxTable) -> Html:
    charts = []
    for label in np.argsort(-np.bincount(table.classes), kind="stable")[:_MAX_CHARTS]:
        rows = np.flatnonzero(table.classes == label)
        shown = np.random.default_rng(0).permutation(rows)[:_MAX_DOTS]
        styles = {KEPT: shown[~table.rejected[shown]], REMOVED: shown[table.rejected[shown]]}
        dots = {style: (table.raw[own], table.published[own]) for style, own in styles.items()}
        note = f"{len(shown):,} of {len(rows):,} boxes"
        charts.append(dot_chart(table.names[label], ("raw", "published"), dots, note))
    text = (
        "Each dot is a box, with its scores on a scale of 0 to 1. Those above the diagonal were "
        "raised, and those below it lowered. Pruned boxes lie at the bottom, in orange."
    )
    return section("Raw and published scores", [text], charts, "charts small")
