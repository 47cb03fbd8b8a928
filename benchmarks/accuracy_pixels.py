"""The bundled recipe with images, on sequences that neither its network nor its combiner saw."""

from dataclasses import replace

import numpy as np
from accuracy_data import (
    MOT15_FPS,
    SMALL_DETECTORS,
    TEST_STILLS,
    TRACKING_DETECTORS,
    held_out,
    images_root,
    read_clips,
    read_test_set,
    recipe,
    without_detectors,
)
from accuracy_downstream import downstream_rows, print_downstream
from accuracy_rig import SCALES, fewer, geometric_mean, print_table

from ctx_verifier import Model, Settings, Verifier, train
from ctx_verifier.evaluation.downstream import THRESHOLDS
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.evaluation.matching import FALSE, IGNORED, TRUE, match, objects
from ctx_verifier.evaluation.metrics import RECALL_CUTS, of_class
from ctx_verifier.evaluation.runs import verify_recordings
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.geometry import areas, intersections, ious

SETS = ("kitti", "bdd100k")
CLASSES = ("car", "pedestrian")
FEW_OBJECTS = 50  # At a threshold that passes fewer, a share says little.


def verified(model, runs, **options):
    return verify_recordings(Verifier(model, **options), runs, jobs=1)


def false_by_kind(runs, verdicts, name, scores_of):
    """False boxes at equal recall: the phantoms, and the duplicates and parts."""
    rows = []
    for run, answers in zip(runs, verdicts, strict=True):
        for index, labels in run.labelled.items():
            found = answers[index].input.with_scores(scores_of(answers[index]))
            outcomes, real = match(found, labels, "driving")[0], labels.boxes[objects(labels)]
            inside = intersections(found.boxes, real) > 0.5 * areas(found.boxes)[:, None]
            on_object = (inside | (ious(found.boxes, real) >= 0.3)).any(axis=1)
            table = np.column_stack([found.scores, outcomes, on_object])
            rows.append(table[of_class(found.classes, name) & (outcomes != IGNORED)])
    table = np.concatenate(rows)
    _, outcomes, on_object = table[np.argsort(-table[:, 0], kind="stable")].T
    ranks = np.flatnonzero(outcomes == TRUE)
    ends = ranks[np.ceil(np.array(RECALL_CUTS) * len(ranks) / 100).astype(int) - 1]
    return [np.cumsum((outcomes == FALSE) & (on_object == kind))[ends].mean() for kind in (0, 1)]


def least_objects(scores, name):
    """The lowest share of the raw boxes' objects that is published, over the usual thresholds."""
    shares = [f.objects_percent for f in scores.downstream[name] if f.raw_objects >= FEW_OBJECTS]
    return f"{min(shares):.1f}" if shares else "-"


def main_case(model, source):
    """The rows of one set and detector: ranking and pruning, thresholds, and the two gains."""
    runs = held_out(source)
    verdicts = verified(model, runs)
    scores, plain = (
        evaluate(runs, verdicts),
        evaluate(runs, verified(model, runs, appearance=False)),
    )
    ranking, thresholds, gains = [], [], []
    for name in scores.raw:
        raw, lost, main = scores.raw[name], scores.pruning[name], name in CLASSES
        gain, without = fewer(raw, scores.verified[name]), fewer(raw, plain.verified[name])
        before, after = (
            false_by_kind(runs, verdicts, name, scores_of)
            for scores_of in (lambda each: each.input.scores, lambda each: each.scores)
        )
        ranking.append(
            [
                f"{source} {name}",
                f"{gain:.2f}",
                *(f"{old:.0f} to {new:.0f}" for old, new in zip(before, after, strict=True)),
                f"{lost.false_boxes_removed_percent:.1f}",
                f"{lost.objects_lost_percent:.2f}",
                f"{without:.2f}, {plain.pruning[name].false_boxes_removed_percent:.1f}, "
                f"{plain.pruning[name].objects_lost_percent:.2f}",
            ]
        )
        if main:
            gains.append((gain, lost.false_boxes_removed_percent, without))
            figures = scores.downstream[name]
            cells = [
                f"{f.raw_objects} to {f.objects}; {f.raw_boxes_on_nothing} to {f.boxes_on_nothing}"
                for f in figures
            ]
            thresholds.append([f"{source} {name}", *cells])
    return ranking, thresholds, gains


def print_main(title, results):
    ranking, thresholds, gains = (
        [r for rows in part for r in rows] for part in zip(*results, strict=True)
    )
    header = ["Case", "Times fewer", "Phantoms", "Duplicates and parts", "False removed, %"]
    header += ["Objects lost, %", "Without images: times fewer, removed, lost"]
    print_table(title, header, ranking)
    gain, removed, without = zip(*gains, strict=True)
    print(
        f"\nCars and pedestrians: {geometric_mean(gain):.2f} times fewer, least {min(gain):.2f}; "
        f"{np.mean(removed):.1f}% removed. Without images, {geometric_mean(without):.2f}."
    )
    header = ["Case", *(f"At {each}: objects; on nothing" for each in THRESHOLDS)]
    print_table(f"{title}: thresholds", header, thresholds)


def small_detector(detector):
    model = without_detectors(detector)
    return [main_case(model, f"{name} {detector}") for name in SETS]


def clips(detector):
    """The held-out clips behind a detector: its rows of ranking, and of `downstream_rows`."""
    model = without_detectors(*([detector] if detector in SMALL_DETECTORS else TRACKING_DETECTORS))
    runs = read_clips(detector, {run.name for run in recipe().held_out})
    verdicts = verified(model, runs, score_scale=SCALES.get(detector))
    scores = evaluate(runs, verdicts)
    rows = [
        [
            f"{detector} {name}",
            f"{scores.raw[name]['ap']:.2f} to {scores.verified[name]['ap']:.2f}",
            f"{scores.raw[name]['false_at_equal_recall']:.0f} to "
            f"{scores.verified[name]['false_at_equal_recall']:.0f}",
            f"{scores.pruning[name].false_boxes_removed_percent:.1f}",
            f"{scores.pruning[name].objects_lost_percent:.2f}",
        ]
        for name in CLASSES
        if name in scores.raw
    ]
    return rows, downstream_rows(
        detector, runs, verdicts, scores, SCALES.get(detector, "probability")
    )


def unseen_set(name, detector):
    """What the shipped model loses on a set that had no part in it."""
    runs = read_test_set(name, detector)
    verdicts = verified(Model.bundled(), runs)
    scores = evaluate(runs, verdicts)
    judged = [each for run in verdicts for each in run if each.judged.any()]
    rows = [
        [
            f"{name} {detector} {each}",
            f"{lost.objects_lost} of {lost.objects_covered}",
            f"{lost.objects_lost_percent:.2f}",
            least_objects(scores, each),
            f"{lost.false_boxes_removed_percent:.1f}",
            f"{100 * np.mean([verdict.looked.any() for verdict in judged]):.0f}",
        ]
        for each, lost in scores.pruning.items()
        if lost.objects_covered >= FEW_OBJECTS
    ]
    if name in TEST_STILLS:
        return rows, ([], [])
    case = f"{name} {detector}"
    return rows, downstream_rows(case, runs, verdicts, scores, "probability", MOT15_FPS)


def voc():
    """Trained with images on half `a`, for all twenty classes."""
    root = images_root() / "voc2007"
    a, b = (
        read_recordings(
            root / f"detections/mobilenet-yolov3_{half}.json",
            root / f"instances_{half}.json",
            ReadOptions(images=root / "images"),
        )
        for half in "ab"
    )
    # The bundled combiner saw `a`, but only its network is used here, which did not.
    model = train(a, Settings(protocol="voc", jobs=1))
    for title, runs in (("with", b), ("without", [replace(run, images=None) for run in b])):
        scores = evaluate(runs, verified(model, runs), "coco")
        print(
            f"\nvoc2007 b, {title} images: AP50 {scores.mean('raw')['ap50']:.2f} to "
            f"{scores.mean('verified')['ap50']:.2f}; the largest loss of a class is "
            f"{max(each.objects_lost_percent for each in scores.pruning.values()):.2f}%."
        )


def print_clips(workers):
    calls = [(detector,) for detector in (*SMALL_DETECTORS, *TRACKING_DETECTORS)]
    rows, downstream = zip(*workers.map("verifying", clips, calls), strict=True)
    header = ["Case", "AP", "False at equal recall", "False removed, %", "Objects lost, %"]
    print_table("Clips", header, [row for own in rows for row in own])
    print_downstream("Clips", downstream)


def print_unseen_sets(workers):
    calls = [(name, detector) for name in (*TEST_STILLS, "mot15") for detector in SMALL_DETECTORS]
    rows, downstream = zip(*workers.map("verifying", unseen_set, calls), strict=True)
    header = ["Case", "Objects lost", "%", "Objects at the worst threshold, % of raw"]
    header += ["False removed, %", "Frames with looks, %"]
    print_table("Other sets", header, [row for own in rows for row in own])
    print_downstream("mot15", downstream)


def print_small_detectors(workers):
    results = workers.map("training", small_detector, [(each,) for each in SMALL_DETECTORS])
    print_main("The detector left out", [case for own in results for case in own])


def main(workers):
    print_small_detectors(workers)
    shipped = [(Model.bundled(), f"{name} {each}") for each in SMALL_DETECTORS for name in SETS]
    print_main("As shipped", workers.map("verifying", main_case, shipped))
    print_clips(workers)
    print_unseen_sets(workers)
    voc()
