"""What a threshold and a stock ByteTrack get from the raw boxes, and from the published ones."""

from collections import Counter, defaultdict

import numpy as np
from accuracy_rig import print_table

from ctx_verifier.evaluation.downstream import THRESHOLDS, Hits, as_probabilities
from ctx_verifier.evaluation.metrics import of_class

FPS = {"mot17-0002": 30, "mot17-0004": 30, "mot17-0013": 25}


def tracked(drive, boxes, name, scale, fps):
    """Objects covered, boxes on nothing and ghost tracks, among one class's confirmed tracks."""
    import supervision
    from trackers import ByteTrackTracker

    tracker, counts, on_nothing = ByteTrackTracker(), Counter(), defaultdict(list)
    numbers = [round(frame.stamp * fps) for frame in drive.frames]
    gaps = np.diff(numbers, prepend=numbers[0] - 1)
    for found, labels, gap in zip(boxes, drive.labels, gaps, strict=True):
        for _ in range(gap - 1):  # Files leave out the frames that hold nothing.
            tracker.update(supervision.Detections.empty())
        own = found.select(of_class(found.classes, name))
        scores, rows = as_probabilities(own.scores, scale), np.arange(len(own))
        out = tracker.update(supervision.Detections(own.boxes, confidence=scores, class_id=rows))
        confirmed = out[out.tracker_id >= 0]
        hits = Hits.of(own.select(confirmed.class_id), labels)
        counts["objects"] += int(hits.covers.any(axis=0).sum())
        counts["on nothing"] += int(hits.on_nothing.sum())
        for track, missed in zip(confirmed.tracker_id, hits.on_nothing, strict=True):
            on_nothing[track].append(missed)
    counts["ghosts"] = sum(np.mean(flags) > 0.5 for flags in on_nothing.values())
    return counts


def downstream_rows(source, drives, verdicts, scores, scale, fps=None):
    """For each class that has video, a row of threshold figures and one of the tracker's."""
    thresholds, tracker = [], []
    for name in ("car", "pedestrian"):
        if name not in scores.downstream or name not in scores.raw:
            continue
        case, figures = f"{source} {name}", scores.downstream[name]
        on_time = [each.tracks_on_time_percent for each in figures if each.tracks]
        objects = [f"{each.objects_percent:.1f}" if each.raw_objects else "-" for each in figures]
        phantoms = [f"{each.raw_boxes_on_nothing} to {each.boxes_on_nothing}" for each in figures]
        thresholds.append([case, " / ".join(objects), *phantoms, f"{min(on_time):.1f}"])

        raw, published = Counter(), Counter()
        for drive, answers in zip(drives, verdicts, strict=True):
            if answers:
                rate = (fps or FPS).get(drive.name, 10)
                raw.update(tracked(drive, [each.input for each in answers], name, scale, rate))
                published.update(tracked(drive, [v.detections for v in answers], name, scale, rate))
        cells = [f"{raw[key]} to {published[key]}" for key in ("objects", "on nothing", "ghosts")]
        share = f"{100 * published['objects'] / max(raw['objects'], 1):.1f}"
        tracker.append([case, cells[0], share, *cells[1:]])
    return thresholds, tracker


def print_downstream(title, results):
    """Two tables from some results of `downstream_rows`."""
    thresholds, tracker = (
        [row for rows in part for row in rows] for part in zip(*results, strict=True)
    )
    header = ["Case", "Objects at " + " / ".join(map(str, THRESHOLDS)) + ", % of raw"]
    header += [f"On nothing at {threshold}" for threshold in THRESHOLDS]
    print_table(f"{title}: thresholds", [*header, "On time, % (worst threshold)"], thresholds)
    header = ["Case", "Objects tracked", "% of raw", "Boxes on nothing", "Ghost tracks"]
    print_table(f"{title}: behind ByteTrack", header, tracker)
