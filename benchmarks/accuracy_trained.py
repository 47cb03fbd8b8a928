"""The default method, trained with labels, on every detector."""

import numpy as np
from accuracy_data import DATA, read_source
from accuracy_downstream import downstream_rows, print_downstream
from accuracy_rig import (
    FOLDS,
    MAIN,
    SCALES,
    fewer,
    geometric_mean,
    pooled,
    print_table,
    split,
    trained,
)

from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.evaluation.matching import FALSE, TRUE, covers, match, objects
from ctx_verifier.evaluation.metrics import calibration_error, of_class, rank
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.geometry import areas, intersections

SOURCES = (*MAIN, "yolov3", "rrc", "dpm", "mot17", "frustum")
STAGES = ("raw", "verified")


def one_fold(source, fold):
    return trained(*split(read_source(DATA, source), fold))


def summed(by_fold, stage, name):
    """False boxes with the cuts made in each fold, so that one model ranks all that is compared."""
    stages = [scores.stages[stage] for scores in by_fold]
    return {"false_at_equal_recall": sum(own[name]["false_at_equal_recall"] for own in stages)}


def by_probability(drives, verdicts):
    """Each frame's boxes with the verdict's probability for a score, and its labels."""
    for drive, answers in zip(drives, verdicts, strict=True):
        for verdict, labels in zip(answers, drive.labels, strict=True):
            yield verdict.input.with_scores(verdict.probabilities).select(verdict.judged), labels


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
    ranking, pruning, behind, gains, within_folds, removed = [], [], [], [], [], []
    downstream = []
    for source in SOURCES:
        drives = read_source(DATA, source)
        verdicts = pooled(drives, [results[source, fold] for fold in FOLDS])
        scores = evaluate(drives, verdicts)
        ranked = rank(by_probability(drives, verdicts), list(scores.raw), "driving")
        if source != "frustum":
            scale = SCALES.get(source, "probability")
            downstream.append(downstream_rows(source, drives, verdicts, scores, scale))
        tests = [(split(drives, fold)[1], [results[source, fold]]) for fold in FOLDS]
        by_fold = [evaluate(test, pooled(test, own)) for test, own in tests if test]
        for name, raw in scores.raw.items():
            case, new, lost = f"{source} {name}", scores.verified[name], scores.pruning[name]
            within_folds.append(fewer(*(summed(by_fold, stage, name) for stage in STAGES)))
            ranking.append(
                [
                    case,
                    f"{raw['ap']:.2f}",
                    f"{new['ap']:.2f}",
                    raw["false_at_equal_recall"],
                    new["false_at_equal_recall"],
                    f"{fewer(raw, new):.2f}",
                    f"{within_folds[-1]:.2f}",
                    f"{fewer(raw, ranked[name].figures()):.2f}",
                    f"{100 * calibration_error(ranked[name].scores, ranked[name].true):.1f}",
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
                gains.append(fewer(raw, new))
                removed.append(lost.false_boxes_removed_percent)
                behind.append([case, *behind_the_gain(drives, verdicts, name)])
    header = ["Case", "Raw AP", "AP", "Raw false", "False", "Times fewer", "Fold by fold"]
    print_table("Ranking", [*header, "By probability", "Its calibration error, %"], ranking)
    print(f"\nyolox and pointrcnn: {geometric_mean(gains):.2f} times fewer false boxes;")
    print(f"fold by fold, {geometric_mean(within_folds[: len(gains)]):.2f}.")
    header = ["Case", "False removed, %", "Objects lost, %", "Worst drive, %", "Never published"]
    print_table("Pruning", [*header, "Longest dropout", "Within a frame, %"], pruning)
    print(f"\nyolox and pointrcnn: {np.mean(removed):.1f}% of false boxes removed.")
    header = ["Case", "Phantoms", "Duplicates", "Parts of objects", "Uncounted real objects"]
    print_table("Boxes above the 90% cut, raw to verified", header, behind)
    print_downstream("With labels", downstream)
    voc()
