"""A generated drive as Detection2DArray bytes, and what the Python API makes of it."""

from dataclasses import replace
from functools import cache

import numpy as np

from ctx_verifier import Detections, Frame, Verifier
from ctx_verifier.messages import cdr
from support.street import street_recording

BUDGET = 0.1  # wide, so that any sound model prunes something


@cache
def drive():
    return [with_faint_duplicate(frame) for frame in street_recording(seed=3, frames=40).frames]


def with_faint_duplicate(frame):
    """Something to prune even without pixels."""
    found = frame.detections
    more = found.select(np.append(np.arange(len(found)), found.scores.argmax()))
    more.boxes[-1] += 2
    more.scores[-1] = 0.1
    return replace(frame, detections=more)


def wire(frame, stamp=None, **changes):
    """A frame's bytes, with another stamp in seconds or other boxes, scores or classes."""
    detections = Detections(**(vars(frame.detections) | changes))
    return cdr.encode(detections, round((frame.stamp if stamp is None else stamp) * 1e9), "camera")


def verdicts(frames, camera=None, model=None, **options):
    verifier = Verifier(model, **({"max_recall_loss": BUDGET} | options))
    return [verifier.verify(Frame(f.detections, camera, f.stamp, f.scene)) for f in frames]


def assert_answers(verified, expected, rejected=None):
    """Serialised answers hold the scores of the boxes that the verdicts keep, and reject."""
    assert any(verdict.rejected.any() for verdict in expected)
    for data, verdict in zip(verified, expected, strict=True):
        np.testing.assert_allclose(cdr.decode(data).scores, verdict.scores[verdict.keep], atol=1e-6)
    for data, verdict in zip(rejected or [], expected, strict=rejected is not None):
        scores = verdict.scores[verdict.rejected]
        np.testing.assert_allclose(cdr.decode(data).scores, scores, atol=1e-6)


BONNET = "0,375 0,368 1242,368 1242,375"


def with_bonnet(frame, name="car"):
    """With a sure box in BONNET first."""
    found = frame.detections
    boxes, scores = np.vstack([[5, 367, 1237, 375], found.boxes]), np.append(0.97, found.scores)
    poses = None if found.poses is None else np.append(0, found.poses)
    return replace(frame, detections=Detections(boxes, scores, [name, *found.classes], poses))
