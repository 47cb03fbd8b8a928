"""The default method, trained with labels, on every detector."""

import numpy as np
from accuracy_rig import (
    DATA,
    FOLDS,
    MAIN,
    fewer,
    geometric_mean,
    pooled,
    print_table,
    split,
    trained,
)
from train_bundled import read_source

from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.evaluation.matching import FALSE, TRUE, covers, match, objects
from ctx_verifier.evaluation.rankings import of_class
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.geometry import areas, intersections

SOURCES = (*MAIN, "yolov3", "rrc", "dpm", "mot17", "frustum")


def one_fold(source, fold):
    return trained(*split(read_source(DATA, source), fold))


def behind_the_gain(drives, verdicts, name):
    """Boxes above the cut that keeps 90% of the true ones, raw and verified, by what they show."""
    rows = []
    for drive, answers in zip(drives, verdicts, strict=True):
        for labels, verdict in zip(drive.labels, answers, strict=True):
            found = verdict.input
            outcomes, on_object = match(found, labels, "driving")[0], covers(found, labels)
            bare = labels.boxes[objects(labels) & ~on_object.any(axis=0)]
            inside = (intersections(found.boxes, bare) > 0.5 * areas(found.boxes)[:, None]).any(1)
            table = np.column_stack(
                [found.scores, verdict.scores, outcomes, on_object.any(1), inside]
            )
            rows.append(table[of_class(found.classes, name)])
    raw, verified, outcomes, on_object, inside = np.concatenate(rows).T
    false, on_object, inside = outcomes == FALSE, on_object > 0, inside > 0
    kinds = (
        false & ~on_object & ~inside,
        false & on_object,
        false & ~on_object & inside,
        ~false & (outcomes != TRUE) & on_object,
    )
    above = [scores >= np.quantile(scores[outcomes == TRUE], 0.1) for scores in (raw, verified)]
    return [" to ".join(str((kind & kept).sum()) for kept in above) for kind in kinds]


def voc():
    root = DATA / "voc2007"
    a, b = (
        read_recordings(
            root / f"detections/mobilenet-yolov3_{h}.json", root / f"instances_{h}.json"
        )
        for h in "ab"
    )
    verdicts = pooled(b, [trained(a, b, protocol="voc")])
    scores = evaluate(b, verdicts, "coco")
    changes = {
        name: scores.verified[name]["ap50"] - raw["ap50"] for name, raw in scores.raw.items()
    }
    worst, figures = min(changes, key=changes.get), scores.pruning.values()
    print(
        f"\nvoc2007 b: AP50 {scores.mean('raw')['ap50']:.2f} to "
        f"{scores.mean('verified')['ap50']:.2f}; {sum(c < -0.05 for c in changes.values())} of "
        f"{len(changes)} classes fall, {worst} most ({changes[worst]:+.2f}). Pruning removes "
        f"{np.mean([each.false_boxes_removed_percent for each in figures]):.0f}% of false boxes; "
        f"the largest loss of a class is {max(each.objects_lost_percent for each in figures):.2f}%."
    )


def main(workers):
    calls = [(source, fold) for source in SOURCES for fold in FOLDS]
    results = dict(zip(calls, workers.map("training", one_fold, calls), strict=True))
    ranking, pruning, behind, gains, last_gains, removed = [], [], [], [], [], []
    for source in SOURCES:
        drives = read_source(DATA, source)
        verdicts = pooled(drives, [results[source, fold] for fold in FOLDS])
        scores = evaluate(drives, verdicts)
        for name, raw in scores.raw.items():
            case, new, lost = f"{source} {name}", scores.verified[name], scores.pruning[name]
            ranking.append(
                [
                    case,
                    f"{raw['ap']:.2f}",
                    f"{new['ap']:.2f}",
                    raw["false_at_equal_recall"],
                    new["false_at_equal_recall"],
                    f"{fewer(raw, new):.2f}",
                ]
            )
            timely = lost.published_within_one_frame_percent
            pruning.append(
                [
                    case,
                    f"{lost.false_boxes_removed_percent:.1f}",
                    f"{lost.objects_lost_percent:.2f}",
                ]
                + [f"{lost.worst_drive_lost_percent:.1f}"]
                + (
                    [
                        f"{lost.tracks_never_published} of {lost.tracks}",
                        lost.longest_dropout,
                        f"{timely:.1f}",
                    ]
                    if timely
                    else ["", "", ""]
                )
            )
            if source in MAIN:
                last = split(drives, 2)[1]
                alone = evaluate(last, pooled(last, [results[source, 2]]))
                last_gains.append(fewer(alone.raw[name], alone.verified[name]))
                gains.append(fewer(raw, new))
                removed.append(lost.false_boxes_removed_percent)
                behind.append([case, *behind_the_gain(drives, verdicts, name)])
    print_table("Ranking", ["Case", "Raw AP", "AP", "Raw false", "False", "Times fewer"], ranking)
    print(f"\nyolox and pointrcnn: {geometric_mean(gains):.2f} times fewer false boxes;")
    print(f"on the third fold alone, {geometric_mean(last_gains):.2f}.")
    header = ["Case", "False removed, %", "Objects lost, %", "Worst drive, %", "Never published"]
    print_table("Pruning", [*header, "Longest dropout", "Within a frame, %"], pruning)
    print(f"\nyolox and pointrcnn: {np.mean(removed):.1f}% of false boxes removed.")
    header = ["Case", "Phantoms", "Duplicates", "Parts of objects", "Uncounted real objects"]
    print_table("Boxes above the 90% cut, raw to verified", header, behind)
    voc()
