"""How much say the steadied score and the trees get: only as much as helps on unseen drives."""

from __future__ import annotations

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints
from ctx_verifier.context.calibration import sigmoid
from ctx_verifier.evaluation.metrics import average_precision, calibration_error
from ctx_verifier.training.lines import drive_weights, fit_lines
from ctx_verifier.training.pairs import Boxes

_TRUSTS = (0.0, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75)
# What a choice must gain over the raw ranking, as a share of the AP that it lacks. Less is a fluke.
_TOLLS = np.array([0, 0.005, *[0.02] * (len(_TRUSTS) - 1)])
_OWN_SAY = 500  # With this many true boxes, a class's own gain counts as much as all classes'.
_HARM = 0.03  # AP points that a source may lose.
_CLASS_RIDGE = 500.0
_WELL_CALIBRATED = 0.06
_STEADYING = 2.0  # Log odds for each unit by which steadying moves a score.


def choose_blend(
    terms: Floats, boxes: Boxes, rows: Bools, sources: Ints, drives: Ints, class_count: int
) -> Floats:
    """(5, classes) a constant, and a weight for each of the terms (4, n), from the given rows.

    The choices are the calibrated score, and the calibrated steadied score plus a share of the
    trees, which must be out of fold. Each class takes the one of best AP that harms no source.
    """
    known, rows = boxes.known, rows & boxes.known
    error = calibration_error(sigmoid(boxes.scores[known]), boxes.true[known])
    if error < _WELL_CALIBRATED and not sources.any():
        raw, steadied = _from_the_detector(terms[:, rows], class_count)
    else:
        # The score's line takes every frame, so that it is the same in all modes.
        raw = _from_a_line(terms, 1, known, boxes, drives, class_count)
        steadied = _from_a_line(terms, 2, rows, boxes, drives, class_count)
    terms, sources = terms[:, rows], sources[rows]
    true, classes = boxes.true[rows], boxes.classes[rows]
    blends = np.array([raw, *(np.append(steadied[:-1], [[t] * class_count], 0) for t in _TRUSTS)])
    rankings = np.array([terms[0], *((blend[1:, classes] * terms).sum(0) for blend in blends[1:])])

    gains = np.zeros((class_count, sources.max(initial=0) + 1, len(blends)))
    counts, lacking = np.zeros((2, *gains.shape[:2], 1))
    for label, source in np.ndindex(*gains.shape[:2]):
        own = (classes == label) & (sources == source)
        if found := np.count_nonzero(true[own]):
            ap = np.array([average_precision(each, true[own], found) for each in rankings[:, own]])
            gains[label, source], counts[label, source] = ap - ap[0], found
            lacking[label, source] = 100 - ap[0]
    safe = _expected(gains, counts).min(axis=1) >= -_HARM
    worth = _expected(gains - _TOLLS * lacking, counts).sum(axis=1)
    chosen: Floats = blends[np.where(safe, worth, -np.inf).argmax(axis=1), :, range(class_count)].T
    return chosen


def _from_the_detector(terms: Floats, class_count: int) -> Floats:
    """A detector that is right about itself keeps its scale: a few drives cannot better it."""
    usual = float(np.median(terms[2] - terms[1])) if terms.size else 0.0
    both = np.array([[0, 1, 0, 0, 0], [-_STEADYING * usual, 1, -_STEADYING, _STEADYING, 0]])
    return np.repeat(both[:, :, None], class_count, axis=2)


def _from_a_line(
    terms: Floats, term: int, rows: Bools, boxes: Boxes, drives: Ints, class_count: int
) -> Floats:
    classes, blend = boxes.classes[rows], np.zeros((1 + len(terms), class_count))
    weights = drive_weights(drives[rows], classes)
    blend[[0, 1 + term]] = fit_lines(
        terms[term, rows], boxes.true[rows], classes, class_count, weights, _CLASS_RIDGE
    )
    return blend


def _expected(gains: Floats, counts: Floats) -> Floats:
    """A class with few true boxes is expected to gain what the others do."""
    say = counts / (counts + _OWN_SAY)
    overall = (say * gains).sum(axis=(0, 1)) / max(say.sum(), 1e-9)
    expected: Floats = say * gains + (1 - say) * overall
    return expected
