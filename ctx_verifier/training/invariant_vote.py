"""Baking the default method's cautious vote."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.calibration import sigmoid
from ctx_verifier.context.invariant_vote import InvariantVote, attributes, cell_centres, squash
from ctx_verifier.training.examples import Example
from ctx_verifier.training.kde import posterior_log_odds
from ctx_verifier.training.pairs import Boxes

_SHAPE = (13, 13, 11, 7)
_PAIRS = 100_000  # Drawn for true boxes, and as many for false ones.
_SAMPLES = 4000  # Of each kind, in one table.
_OWN_TABLES = 12
_ENOUGH = 200  # Pairs of each kind that earn two classes a table of their own.
_DOUBT = 10.0  # Neighbouring frames are near copies, so a few pairs prove little.


def fit_invariant_vote(
    examples: Sequence[Example], class_count: int, seed: int = 0
) -> InvariantVote:
    """Bake Eq. 2 for the commonest class pairs, and two pooled tables for all the others.

    Only voters that are not false are sampled: at run time a false one has little weight.
    """
    rng = np.random.default_rng(seed)
    boxes = Boxes.of(examples)
    own = np.concatenate([attributes(example.view.boxes) for example in examples], axis=1).T
    real = boxes.true | ~boxes.known
    i, j = np.concatenate([boxes.pairs(kind, real, _PAIRS, rng) for kind in (boxes.true, ~real)], 1)
    relations, true = squash(own[i] - own[j]), boxes.true[i]
    pair = boxes.classes[j] * class_count + boxes.classes[i]

    same = np.eye(class_count, dtype=np.bool_).ravel()
    table_of = same.astype(np.int32)
    tables = [_bake(relations, true, same[pair] == kind) for kind in (False, True)]
    support = np.minimum(*(np.bincount(pair[kind], minlength=len(same)) for kind in (true, ~true)))
    for common in np.argsort(-support, kind="stable")[:_OWN_TABLES]:
        if support[common] >= _ENOUGH:
            table_of[common] = len(tables)
            tables.append(_bake(relations, true, pair == common))
    return InvariantVote(np.array(tables), table_of.reshape(class_count, class_count))


def _bake(relations: Floats, true: Bools, chosen: Bools) -> Ints:
    """Votes under an even prior, so that those of different tables can be averaged."""
    rows = np.concatenate([np.flatnonzero(chosen & kind)[:_SAMPLES] for kind in (true, ~true)])
    axes = [cell_centres(size) for size in _SHAPE]
    odds = posterior_log_odds(
        axes, relations[rows], true[rows], 0.5, narrowest=1.5 / np.array(_SHAPE), doubt=_DOUBT
    )
    return np.rint(255 * sigmoid(odds)).astype(np.uint8)
