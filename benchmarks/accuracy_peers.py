"""The default method beside the alternatives, and with each ingredient left out."""

from collections import defaultdict
from functools import partial

import numpy as np
from accuracy_data import DATA, as_probabilities, read_source
from accuracy_rig import (
    FOLDS,
    MAIN,
    fewer,
    geometric_mean,
    pooled,
    print_table,
    split,
    trained,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ctx_verifier import Verdict
from ctx_verifier.arrays import logit
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.evaluation.matching import IGNORED, TRUE, match
from ctx_verifier.evaluation.metrics import Ranking, of_class, rank
from ctx_verifier.training.settings import INGREDIENTS

CLASSES = ("car", "pedestrian")
RESAMPLES = 300


def rescored(test, scores_of):
    """Verdicts that only change scores. `scores_of` takes a drive of probabilities."""
    verdicts = {}
    for drive in test:
        verdicts[drive.name] = [
            Verdict.unchanged(frame.detections.with_scores(scores), ())
            for frame, scores in zip(drive.frames, scores_of(in_unit_range(drive)), strict=True)
        ]
    return verdicts


def in_unit_range(drive):
    return as_probabilities(drive) if drive.source == "pointrcnn" else drive


def raw_score(training, test):
    return rescored(test, lambda drive: [frame.detections.scores for frame in drive.frames])


def soft_nms(training, test):
    from ensemble_boxes.ensemble_boxes_nms import cpu_soft_nms_float

    def decayed(found):
        # This call returns the boxes in their new order but not their new scores, which it leaves
        # in its argument, in that order.
        scores = found.scores.copy()
        for name in CLASSES:
            rows = np.flatnonzero(of_class(found.classes, name))
            own = scores[rows]
            order = cpu_soft_nms_float(
                found.boxes[rows], own, Nt=0.5, sigma=0.5, thresh=-1, method=2
            )
            scores[rows[order]] = own
        return scores

    return rescored(test, lambda drive: [decayed(frame.detections) for frame in drive.frames])


def bytetrack_mean(training, test):
    """The mean score of a box's track so far; a box that is in no track keeps its own."""
    import supervision
    from trackers import ByteTrackTracker

    def means(drive):
        trackers = {name: ByteTrackTracker(frame_rate=10) for name in CLASSES}
        seen = defaultdict(list)
        for found in (frame.detections for frame in drive.frames):
            scores = found.scores.copy()
            for name, tracker in trackers.items():
                rows = np.flatnonzero(of_class(found.classes, name))
                boxes = supervision.Detections(
                    found.boxes[rows], confidence=scores[rows], data={"row": rows}
                )
                tracked = tracker.update(boxes)
                for row, track in zip(tracked.data.get("row", []), tracked.tracker_id, strict=True):
                    if track >= 0:
                        seen[name, track].append(found.scores[row])
                        scores[row] = np.mean(seen[name, track])
            yield scores

    return rescored(test, means)


def logistic(training, test):
    def features(found):
        sides = np.log(np.maximum(found.boxes[:, 2:] - found.boxes[:, :2], 1))
        return np.column_stack([logit(found.scores), found.boxes, sides])

    images = [
        (frame.detections, labels)
        for drive in map(in_unit_range, training)
        for frame, labels in zip(drive.frames, drive.labels, strict=True)
    ]
    values = np.concatenate([features(found) for found, _ in images])
    outcomes = np.concatenate([match(*image, "driving")[0] for image in images])
    names = [name for found, _ in images for name in found.classes]
    models = []
    for name in CLASSES:
        rows = of_class(names, name) & (outcomes != IGNORED)
        model = make_pipeline(StandardScaler(), LogisticRegression())
        models.append(model.fit(values[rows], outcomes[rows] == TRUE))

    def scores(drive):
        found = [frame.detections for frame in drive.frames]
        values = np.concatenate([features(each) for each in found])
        is_car = of_class([name for each in found for name in each.classes], CLASSES[0])
        odds = np.where(is_car, *(model.decision_function(values) for model in models))
        return np.split(odds, np.cumsum([len(each) for each in found])[:-1])

    return rescored(test, scores)


METHODS = {
    "Raw score": raw_score,
    "Soft-NMS": soft_nms,
    "ByteTrack's track mean": bytetrack_mean,
    "Logistic on score and box": logistic,
    "`cautious`": partial(trained, method="cautious"),
    "`mrf`": partial(trained, method="mrf"),
    "`context`": trained,
    **{
        f"without `{name}`": partial(trained, without=(name,))
        for name in INGREDIENTS
        if name != "appearance"
    },
}


def measure(method, source):
    """Each drive's rankings by class, and the pruning figures of all the drives."""
    drives = read_source(DATA, source)
    verdicts = pooled(drives, [METHODS[method](*split(drives, fold)) for fold in FOLDS])
    rankings = []
    for drive, answers in zip(drives, verdicts, strict=True):
        found = [verdict.input.with_scores(verdict.scores) for verdict in answers]
        rankings.append(rank(zip(found, drive.labels, strict=True), CLASSES, "driving", every=True))
    return rankings, list(evaluate(drives, verdicts).pruning.values())


def figures(by_source, drives):
    """The figures of the four cases, pooled over some drives, which may repeat."""
    cases = [[rankings[i][name] for i in drives] for rankings, _ in by_source for name in CLASSES]
    return [
        Ranking(
            np.concatenate([each.scores for each in case]),
            np.concatenate([each.true for each in case]),
            max(sum(each.objects for each in case), 1),
        ).figures()
        for case in cases
    ]


def main(workers):
    calls = [(method, source) for method in METHODS for source in MAIN]
    results = dict(zip(calls, workers.map("comparing", measure, calls), strict=True))
    count = len(results[calls[0]][0])
    draws = [range(count), *np.random.default_rng(0).integers(count, size=(RESAMPLES, count))]
    scored = {
        method: [figures([results[method, source] for source in MAIN], draw) for draw in draws]
        for method in METHODS
    }
    gains = {
        method: np.array(
            [
                geometric_mean(list(map(fewer, *pair)))
                for pair in zip(scored["Raw score"], own, strict=True)
            ]
        )
        for method, own in scored.items()
    }

    def with_interval(values):
        return "{:.2f} ({:.2f} to {:.2f})".format(values[0], *np.percentile(values[1:], [5, 95]))

    rows = []
    for method, gain in gains.items():
        pruning = [each for source in MAIN for each in results[method, source][1]]
        removed = np.mean([each.false_boxes_removed_percent for each in pruning])
        lost = max(each.objects_lost_percent for each in pruning)
        rows.append(
            [
                method,
                f"{np.mean([case['ap'] for case in scored[method][0]]):.2f}",
                with_interval(gain),
                with_interval(gain / gains["`context`"]),
                f"{removed:.1f}, {lost:.2f}" if removed else "",
            ]
        )
    header = ["Method", "Mean AP", "Times fewer false boxes", "Relative to `context`"]
    print_table("Alternatives", [*header, "False removed and largest loss, %"], rows)
