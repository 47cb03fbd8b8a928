"""The downstream figures, against a count made box by box."""

from dataclasses import asdict

import numpy as np
import pytest

from ctx_verifier import Detections, Frame, Labels, Recording
from ctx_verifier.evaluation.downstream import THRESHOLDS, downstream_figures
from ctx_verifier.evaluation.evaluate import Comparison, evaluate
from ctx_verifier.evaluation.tables import caveats
from support.verdicts import verdict_on

SCORES = (0.1, 0.3, 0.4, 0.5, 0.7, 0.8, 0.85, 0.95)
BOX = (0, 0, 50, 50)


def random_drive(rng):
    def boxes(count):
        corners = rng.integers(0, 30, (count, 2))
        return np.hstack([corners, corners + rng.integers(10, 40, (count, 2))])

    frames, labels, verdicts = [], [], []
    for n, m in rng.integers(0, 6, (25, 2)):
        found = Detections(boxes(n), rng.choice(SCORES, n), rng.choice(["car", "bus"], n).tolist())
        names = rng.choice(["Car", "Tram", "DontCare"], m).tolist()
        truth = Labels(boxes(m), names, tracks=rng.integers(-1, 9, m))
        frames.append(Frame(found))
        labels.append(truth if rng.random() < 0.8 else None)
        verdicts.append(verdict_on(found, rng.choice(SCORES, n), rng.random(n) < 0.8))
    return Recording("a", frames, labels), verdicts


def pixels(box):
    x1, y1, x2, y2 = map(int, box)
    return {(x, y) for x in range(x1, x2) for y in range(y1, y2)}


def count(drives, name, threshold, published):
    objects, on_nothing, first = set(), 0, {}
    for drive, (recording, verdicts) in enumerate(drives):
        for frame, (labels, verdict) in enumerate(zip(recording.labels, verdicts, strict=True)):
            found = verdict.detections if published else verdict.input
            for box, score, kind in zip(found.boxes, found.scores, found.classes, strict=True):
                if labels is None or kind != name or score < threshold:
                    continue
                own, excused = pixels(box), False
                for row, other in enumerate(map(pixels, labels.boxes)):
                    if labels.classes[row] == "DontCare":
                        excused |= 2 * len(own & other) > len(own)
                    elif 10 * len(own & other) >= 3 * len(own | other):
                        excused = True
                        objects.add((drive, frame, row))
                        if labels.tracks[row] >= 0:
                            first.setdefault((drive, labels.tracks[row]), frame)
                on_nothing += not excused
    return objects, on_nothing, first


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_equal_a_count_of_pixels(seed):
    rng = np.random.default_rng(seed)
    drives = [random_drive(rng) for _ in range(3)]
    figures = downstream_figures(*zip(*drives, strict=True), "probability")
    assert list(figures) == ["bus", "car"]
    for name, rows in figures.items():
        for threshold, row in zip(THRESHOLDS, rows, strict=True):
            raw, raw_on_nothing, due = count(drives, name, threshold, published=False)
            new, on_nothing, first = count(drives, name, threshold, published=True)
            on_time = sum(first.get(track, np.inf) <= frame + 1 for track, frame in due.items())
            assert asdict(row) == {
                "threshold": threshold,
                "raw_objects": len(raw),
                "objects": len(new),
                "objects_percent": pytest.approx(100 * len(new) / len(raw)),
                "objects_lost": len(raw - new),
                "raw_boxes_on_nothing": raw_on_nothing,
                "boxes_on_nothing": on_nothing,
                "tracks": len(due),
                "tracks_on_time": on_time,
                "tracks_on_time_percent": pytest.approx(100 * on_time / len(due)),
            }


def one_car(raw, published, **options):
    frames = [Frame(Detections([BOX], [score], ["Car"])) for score in raw]
    recordings = [Recording("a", frames, [Labels([BOX], ["Car"])] * len(raw))]
    answers = [verdict_on(at.detections, [new]) for at, new in zip(frames, published, strict=True)]
    return Comparison(recordings, evaluate(recordings, [answers], **options))


@pytest.mark.parametrize(
    ("scale", "raw", "published"),
    [(None, 0.85, 0.5), (None, 1.8, 0), (None, 9, 0.8), ("logit", 2, 0.2), ("percent", 85, 50)],
)
def test_thresholds_follow_the_score_scale(scale, raw, published):
    rows = one_car([raw], [published], score_scale=scale).evaluation.downstream["car"]
    assert [(row.raw_objects, row.objects) for row in rows] == [(1, 1), (1, 1), (1, 0), (1, 0)]
    assert rows[0].tracks_on_time_percent is None


def test_a_class_is_named_below_99_percent():
    assert not caveats(one_car([0.9] * 100, [0.9] * 99 + [0.6]))
    [caveat] = caveats(one_car([0.9] * 100, [0.9] * 98 + [0.6] * 2))
    assert caveat.endswith("Car (at 0.7, 0.85)")
