"""Fitting `--method cautious`: Oramas, De Raedt and Tuytelaars, 2014."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.cautious import RelationalScore
from ctx_verifier.context.densities import Tables
from ctx_verifier.context.relations import ANGLE_AXIS, distances, hypotheses, relate
from ctx_verifier.context.relationships import Relationships, nearest
from ctx_verifier.decision.kde_combiner import KdeCombiner, RelationalOnly
from ctx_verifier.decision.method import Method
from ctx_verifier.errors import InputError
from ctx_verifier.training.baking import bake
from ctx_verifier.training.calibration import fit_published_calibration
from ctx_verifier.training.examples import Example
from ctx_verifier.training.kde import share
from ctx_verifier.training.pairs import Boxes, refusing_what_cannot_be_judged, thirds
from ctx_verifier.training.paper_settings import CautiousSettings
from ctx_verifier.training.settings import Settings
from ctx_verifier.training.xmeans import xmeans

RELATIONSHIPS = (4, 64)
VOTE_CELLS = 8e6  # in all the tables of a model, at two bytes each
VOTE_DOUBT = 1.0  # Relations are sparse: one lone training pair should not decide a vote.
COMBINER_CELLS = 5e5


@refusing_what_cannot_be_judged()
def fit(examples: Sequence[Example], class_count: int, settings: Settings) -> Method:
    """Learn the densities on two thirds of the examples, and the combiner on the other third."""
    options = settings.cautious
    if options.scores == "relational":
        return fit_relational(examples, class_count, options, settings.seed)
    held_out = thirds(examples) == 2
    relational = fit_relational(
        list(compress(examples, ~held_out)), class_count, options, settings.seed
    )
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
    bake_votes = partial(bake, angle=ANGLE_AXIS.get(options.relations), doubt=VOTE_DOUBT)
    grids = [
        bake_votes(relations[members], true[members], prior, cells_per_pair * members.sum())
        for members in cluster == np.arange(len(used))[:, None]
    ]
    reach = float(np.median(distances(judged, voters)))
    return Relationships(centres[used], Tables.of(grids), reach)


def add_combiner(relational: Method, validation: Sequence[Example]) -> Method:
    """Section 4: KDE on the pairs (s_lc, s_rc) of frames that the densities have not seen."""
    boxes, rows = Boxes.of(validation), []
    for example in validation:
        local = relational.local(example.view)
        rows.append(np.column_stack([local, relational.measure(example.view, local)]))
    scores = np.concatenate(rows)
    voted = boxes.known & (scores[:, 0] != scores[:, 1])
    if not voted.any():
        raise InputError("the cautious method needs more frames with two or more boxes of a class")
    true = boxes.true[voted]
    posterior = Tables.of([bake(scores[voted], true, share(true), COMBINER_CELLS)])
    return Method(relational.calibration, relational.evidence, KdeCombiner(posterior))
