"""Verdicts made by hand, for testing what consumes them."""

import numpy as np

from ctx_verifier.frames import Verdict
from ctx_verifier.images.overlay import draw_marks, marks_of


def verdict_on(detections, scores=None, keep=None):
    keep = np.ones(len(detections), bool) if keep is None else np.array(keep, bool)
    scores = detections.scores if scores is None else np.array(scores, float)
    return Verdict(detections, scores, scores, np.ones(len(detections), bool), ~keep, keep)


def draw_verdict(image, verdict):
    return draw_marks(image, marks_of(verdict))
