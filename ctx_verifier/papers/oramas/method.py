"""The relational classifier (Eq. 1, 2 and 4) and the combiner (section 4), with each option.

The paper does not prune. Here a box's keep log odds are the detector's own: the densities' tails
change too much from one fit to the next for a cut on them to keep the recall budget.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, sigmoid
from ctx_verifier.decision.method import Belief, Combiner, Method
from ctx_verifier.errors import InputError, check_choice, check_range
from ctx_verifier.evidence import wvrn
from ctx_verifier.evidence.calibration import Calibration, score_knots
from ctx_verifier.evidence.examples import Boxes, Example, thirds
from ctx_verifier.evidence.kde import posterior_log_odds, share
from ctx_verifier.evidence.view import Evidence, Feature, RelationMap, View
from ctx_verifier.papers.oramas.relations import (
    ANGLE_AXIS,
    AXES,
    distances,
    hypotheses,
    nearest,
    relate,
    xmeans,
)
from ctx_verifier.papers.oramas.tables import Tables, bake
from ctx_verifier.reasons import MISFIT

RELATIONSHIPS = (4, 64)  # The fewest and the most that X-means may find.
VOTE_CELLS = 8e6  # In all the tables of a model, at two bytes each.
VOTE_BACKGROUND = 1.0  # Relations are sparse: one lone training pair should not decide a vote.
COMBINER_CELLS = 5e5
_CALIBRATION_KNOTS = 2048
_CHUNK = 8192  # Pairs at a time, which bounds the memory that a crowded frame takes.
_MAP_STEPS = np.linspace(-1, 1, 41)


@dataclass(frozen=True)
class CautiousSettings:
    """Oramas et al. The defaults are the paper's best on KITTI.

    relations: RF1 (offset and pose), RF2 (offset, scale and aspect ratio) or RF3 (offset).
    homophily: one density for each `class`, or for each `relation`ship that X-means finds.
    neighbourhood: `global`, or `near` for boxes within the median distance of the training pairs.
    inference: `cautious` (Eq. 4) or `aggressive` (Eq. 1).
    scores: `combined` with the local score (section 4), or `relational` only (Table 1).
    max_pairs: how many training pairs of each class the densities are estimated from.
    """

    relations: str = "RF2"
    homophily: str = "relation"
    neighbourhood: str = "global"
    inference: str = "cautious"
    scores: str = "combined"
    max_pairs: int = 10_000

    def __post_init__(self) -> None:
        check_choice("cautious.relations", self.relations, tuple(AXES))
        check_choice("cautious.homophily", self.homophily, ("class", "relation"))
        check_choice("cautious.neighbourhood", self.neighbourhood, ("global", "near"))
        check_choice("cautious.inference", self.inference, ("cautious", "aggressive"))
        check_choice("cautious.scores", self.scores, ("combined", "relational"))
        check_range("cautious.max_pairs", self.max_pairs, 100, 1_000_000, int)


@dataclass(frozen=True, eq=False)
class Relationships:
    """A table for each relationship. Class-based homophily is the case of just one.

    centres: (k, d) the relationships q_1 ... q_k.
    reach: the median distance in pixels between the centres of the training pairs.
    """

    centres: Floats
    tables: Tables
    reach: float

    def votes(self, relations: Floats) -> Floats:
        """(m,) the vote for each of (m, d) relations, by the closest relationship's densities."""
        chunks = (relations[start : start + _CHUNK] for start in range(0, len(relations), _CHUNK))
        odds = [self.tables.log_odds(chunk, nearest(chunk, self.centres)) for chunk in chunks]
        return sigmoid(np.concatenate(odds))


@dataclass(frozen=True, eq=False)
class RelationalScore(Evidence):
    """One feature: wvRN among the boxes of each class. The options are CautiousSettings'.

    by_class: None for a class that never had two boxes in a training frame.
    """

    relations: str
    neighbourhood: str
    inference: str
    by_class: tuple[Relationships | None, ...]

    features = (Feature("relational_score", "relational", MISFIT),)

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 1) the relational score; exactly the local probability for a box with no voter."""
        described = hypotheses(view, self.relations)
        infer = wvrn.cautious if self.inference == "cautious" else wvrn.aggressive
        scores = local.copy()
        for label in np.flatnonzero(np.bincount(view.classes) > 1):
            relationships = self.by_class[label]
            if relationships is None:
                continue
            rows = np.flatnonzero(view.classes == label)
            count, own = len(rows), described[rows]
            judged, voters = np.tile(own, (count, 1)), own.repeat(count, axis=0)
            votes = relationships.votes(relate(judged, voters, self.relations))
            near = None
            if self.neighbourhood == "near":
                near = distances(judged, voters).reshape(count, count) <= relationships.reach
            scores[rows] = infer(votes.reshape(count, count), local[rows], near)
        return scores[:, None]

    def relation_maps(self, classes: Sequence[str]) -> Iterator[RelationMap]:
        """Each class's votes by offset, with the other axes where two boxes agree."""
        labels = AXES[self.relations]
        for name, relationships in zip(classes, self.by_class, strict=True):
            if relationships is not None:
                x, y = 2 * relationships.reach * _MAP_STEPS, relationships.reach / 2 * _MAP_STEPS
                points = np.full((len(y) * len(x), len(labels)), float(self.relations == "RF2"))
                points[:, 0], points[:, 1] = np.tile(x, len(y)), y.repeat(len(x))
                values = relationships.votes(points).reshape(len(y), len(x))
                title = f"{self.relations} vote of a {name} for another"
                yield RelationMap(title, labels[0], labels[1], x, y, values)


@dataclass(frozen=True, eq=False)
class KdeCombiner(Combiner):
    """p(o | s_lc, s_rc) of section 4, from one table over the two scores."""

    posterior: Tables

    def combine(self, view: View, mode: int, local: Floats, evidence: Floats) -> Belief:
        """A box with no voter, which the paper does not cover, keeps its local probability."""
        relational = evidence[:, 0]
        only_table = np.zeros(len(view), dtype=np.intp)
        odds = self.posterior.log_odds(np.column_stack([local, relational]), only_table)
        return Belief.of(np.where(relational == local, local, sigmoid(odds)), local, view.scores)


@dataclass(frozen=True, eq=False)
class RelationalOnly(Combiner):
    """The relational score alone, as in the paper's Table 1."""

    def combine(self, view: View, mode: int, local: Floats, evidence: Floats) -> Belief:
        """The relational score is the probability."""
        return Belief.of(evidence[:, 0], local, view.scores)


def fit(
    examples: Sequence[Example], class_count: int, options: CautiousSettings, seed: int
) -> Method:
    """Learn the densities on two thirds of the examples, and the combiner on the other third."""
    if options.scores == "relational":
        return fit_relational(examples, class_count, options, seed)
    held_out = thirds(examples) == 2
    relational = fit_relational(list(compress(examples, ~held_out)), class_count, options, seed)
    return add_combiner(relational, list(compress(examples, held_out)))


def fit_relational(
    training: Sequence[Example], class_count: int, options: CautiousSettings, seed: int
) -> Method:
    """The local classifier (Eq. 3) and the relational one (Eq. 1, 2 and 4), not yet combined."""
    boxes = Boxes.of(training)
    described = np.concatenate([hypotheses(each.view, options.relations) for each in training])
    pairs = training_pairs(boxes, class_count, options.max_pairs, seed)
    cells_per_pair = VOTE_CELLS / max(sum(len(i) for i, _ in pairs), 1)
    by_class = []
    for label, (i, j) in enumerate(pairs):
        prior = share(boxes.true[boxes.known & (boxes.classes == label)])
        both_true = boxes.true[i] & boxes.true[j]
        by_class.append(
            _relationships(described[i], described[j], both_true, prior, options, cells_per_pair)
        )
    score = RelationalScore(
        options.relations, options.neighbourhood, options.inference, tuple(by_class)
    )
    calibration = fit_published_calibration(*boxes.labelled(), class_count)
    return Method(calibration, (score,), RelationalOnly())


def training_pairs(
    boxes: Boxes, class_count: int, limit: int, seed: int
) -> list[tuple[Ints, Ints]]:
    """For each class, the rows (i, j) of up to `limit` pairs of its boxes that are not ignored."""
    rng = np.random.default_rng(seed)
    members = (boxes.known & (boxes.classes == label) for label in range(class_count))
    return [boxes.pairs(own, own, limit, rng) for own in members]


def _relationships(
    judged: Floats,
    voters: Floats,
    true: Bools,
    prior: float,
    options: CautiousSettings,
    cells_per_pair: float,
) -> Relationships | None:
    if not len(true):
        return None
    relations = relate(judged, voters, options.relations)
    centres = xmeans(relations, *(RELATIONSHIPS if options.homophily == "relation" else (1, 1)))
    used, cluster = np.unique(nearest(relations, centres), return_inverse=True)
    bake_votes = partial(bake, angle=ANGLE_AXIS.get(options.relations), background=VOTE_BACKGROUND)
    grids = [
        bake_votes(relations[members], true[members], prior, cells_per_pair * members.sum())
        for members in cluster == np.arange(len(used))[:, None]
    ]
    reach = float(np.median(distances(judged, voters)))
    return Relationships(centres[used], Tables.of(grids), reach)


def add_combiner(relational: Method, validation: Sequence[Example]) -> Method:
    """Section 4: KDE on the pairs (s_lc, s_rc) of frames that the densities have not seen."""
    boxes = Boxes.of(validation)
    assessments = (relational.assess(replace(example.view)) for example in validation)
    scores = np.concatenate([np.column_stack([each.local, each.evidence]) for each in assessments])
    voted = boxes.known & (scores[:, 0] != scores[:, 1])
    if not voted.any():
        raise InputError("the cautious method needs more frames with two or more boxes of a class")
    true = boxes.true[voted]
    posterior = Tables.of([bake(scores[voted], true, share(true), COMBINER_CELLS)])
    return Method(relational.calibration, relational.evidence, KdeCombiner(posterior))


def fit_published_calibration(
    scores: Floats, classes: Ints, true: Bools, class_count: int
) -> Calibration:
    """Eq. 3 as printed. It need not rise with the score, and is flat beyond the scores seen."""
    knots = score_knots(scores, _CALIBRATION_KNOTS)
    curves = []
    for label in range(class_count):
        own = classes == label
        held = np.clip(knots, scores[own].min(), scores[own].max()) if own.any() else knots
        curves.append(posterior_log_odds([held], scores[own, None], true[own], share(true[own])))
    return Calibration(float(knots[0]), float(knots[-1]), np.array(curves))
