"""With images: the verifier beside other ways to the same end, and with each evidence left out.

The second opinion needs PyTorch and `transformers`, and downloads facebook/detr-resnet-50.
"""

import time
from dataclasses import replace
from functools import cache

import numpy as np
from accuracy_data import SMALL_DETECTORS, held_out, kept, recipe, without_detectors
from accuracy_pixels import CLASSES, SETS, verified
from accuracy_rig import fewer, geometric_mean, print_table
from sklearn.linear_model import LogisticRegression

from ctx_verifier import Model, Verdict, Verifier
from ctx_verifier.arrays import logit
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.evaluation.matching import IGNORED, TRUE, covers, match
from ctx_verifier.evaluation.metrics import of_class, rank
from ctx_verifier.evidence.network import crops_of, standardised
from ctx_verifier.frames import canonical_class
from ctx_verifier.geometry import ious

SOURCES = [f"{name} {detector}" for detector in SMALL_DETECTORS for name in SETS]
LEFT_OUT = ("relational", "layout", "overlap", "mrf")
DETR_EVERY = 12  # It takes a second a frame, so it sees every so many.
NMS_LEVELS = (0.2, 0.3, 0.4, 0.5)


def frames_of(runs, every=1):
    """Each frame with its image, and its labels."""
    for run in runs:
        for index in range(0, len(run.frames), every):
            if len(run.frames[index].detections):
                yield replace(run.frames[index], image=run.images(index)), run.labels[index]


def gains(pairs, scores):
    """Times fewer false boxes for each class, when (detections, labels) pairs get new scores."""
    rescored = [
        (found.with_scores(new), labels) for (found, labels), new in zip(pairs, scores, strict=True)
    ]
    raw, new = (rank(each, CLASSES, "driving") for each in (pairs, rescored))
    return [fewer(raw[name].figures(), new[name].figures()) for name in CLASSES]


def scored(runs, scorer, every=1):
    """The frames' (detections, labels), their new scores, and the milliseconds that each took."""
    pairs, scores, times = [], [], []
    for frame, labels in frames_of(runs, every):
        start = time.perf_counter()
        scores.append(scorer(frame))
        times.append(1e3 * (time.perf_counter() - start))
        pairs.append((frame.detections, labels))
    return pairs, scores, times


def stricter_nms(level):
    """Suppressed boxes go to the end of the ranking, so that recall can still be made equal."""

    def scorer(frame):
        found = frame.detections
        names = np.array(found.classes)
        close = (ious(found.boxes, found.boxes) > level) & (names[:, None] == names)
        alive = np.ones(len(found), bool)
        for row in np.argsort(-found.scores, kind="stable"):
            if alive[row]:
                alive &= ~close[row] | (found.scores >= found.scores[row])
        return found.scores - ~alive

    return scorer


def network_alone(model):
    def scorer(frame):
        found, appearance = frame.detections, model.appearance
        crops, _ = standardised(crops_of(frame.image, found.boxes, appearance.network.side))
        classes = np.array([model.classes.index(canonical_class(name)) for name in found.classes])
        return appearance.likeness(appearance.network.embed(crops), classes)

    return scorer


@cache
def detr():
    import torch
    from transformers import DetrForObjectDetection

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    return torch, DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()


def second_opinion(frame):
    """(n, 4) a box's score, its overlap with a stronger one, and DETR's score and IoU for it."""
    (torch, network), found = detr(), frame.detections
    rgb = (frame.image[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    output = network(pixel_values=torch.tensor(rgb, dtype=torch.float32).permute(2, 0, 1)[None])
    centres, sizes = np.split(
        output.pred_boxes[0].numpy() * np.tile(rgb.shape[1::-1], 2), 2, axis=1
    )
    overlap = ious(found.boxes, np.hstack([centres - sizes / 2, centres + sizes / 2]))
    chances = output.logits[0].softmax(-1).numpy()
    people, vehicles = chances[:, 1], chances[:, [3, 6, 8]].sum(axis=1)
    own = np.where(of_class(found.classes, "pedestrian")[:, None], people, vehicles)
    names = np.array(found.classes)
    stronger = (found.scores > found.scores[:, None]) & (names[:, None] == names)
    columns = [
        logit(found.scores),
        (ious(found.boxes, found.boxes) * stronger).max(axis=1),
        logit((own * (overlap >= 0.3)).max(axis=1).clip(1e-3, 1 - 1e-3)),
        (own * overlap).max(axis=1),
    ]
    return np.column_stack(columns)


def with_detr(source):
    """DETR's gains and time, and the verifier's gains on the same frames.

    Its opinion is weighed by a logistic that is fitted to these very boxes, which flatters it.
    """
    runs = held_out(source)
    pairs, features, times = scored(runs, second_opinion, DETR_EVERY)
    outcomes = np.concatenate([match(*pair, "driving")[0] for pair in pairs])
    names, values = [name for found, _ in pairs for name in found.classes], np.concatenate(features)
    odds = np.zeros(len(names))
    for name in CLASSES:
        own = of_class(names, name)
        known = own & (outcomes != IGNORED)
        fit = LogisticRegression().fit(values[known], outcomes[known] == TRUE)
        odds[own] = fit.decision_function(values[own])
    ours = [
        verdict.scores
        for run in verified(without_detectors(source.split()[1]), runs)
        for verdict in run[::DETR_EVERY]
        if len(verdict.input)
    ]
    theirs = np.split(odds, np.cumsum([len(each) for each in features])[:-1])
    return gains(pairs, theirs), times, gains(pairs, ours)


def threshold_removes(runs, lost_percent):
    """For each class, the percentage of false boxes that a threshold removes at the same loss."""
    cuts = {}
    for name in CLASSES:
        best = []
        for run in runs:
            for frame, labels in zip(run.frames, run.labels, strict=True):
                own = frame.detections.select(of_class(frame.detections.classes, name))
                best.extend((covers(own, labels) * own.scores[:, None]).max(axis=0, initial=0))
        cuts[name] = np.percentile([each for each in best if each], lost_percent[name])

    def verdict(found):
        low = found.scores < [cuts.get(canonical_class(name), 0) for name in found.classes]
        return replace(Verdict.unchanged(found, ()), rejected=low, keep=~low)

    verdicts = [[verdict(frame.detections) for frame in run.frames] for run in runs]
    return [evaluate(runs, verdicts).pruning[name].false_boxes_removed_percent for name in CLASSES]


def alternatives(source):
    """By method: each class's gain, and each frame's milliseconds. Then the two ways of pruning."""
    runs, model = held_out(source), without_detectors(source.split()[1])
    verifier = Verifier(model)
    scorers = {f"NMS at IoU {level}": stricter_nms(level) for level in NMS_LEVELS}
    scorers["The network alone"] = network_alone(model)
    scorers["The verifier"] = lambda frame: verifier.verify(frame).scores
    pairs, results = [], {name: ([], []) for name in scorers}
    for run in runs:
        verifier.reset()
        for frame, labels in frames_of([run]):
            pairs.append((frame.detections, labels))
            for name, scorer in scorers.items():
                start = time.perf_counter()
                results[name][0].append(scorer(frame))
                results[name][1].append(1e3 * (time.perf_counter() - start))
    ours = evaluate(runs, verified(model, runs)).pruning
    lost = {name: ours[name].objects_lost_percent for name in CLASSES}
    removed = [ours[name].false_boxes_removed_percent for name in CLASSES]
    by_method = {name: (gains(pairs, scores), times) for name, (scores, times) in results.items()}
    return by_method, removed, threshold_removes(runs, lost)


def without(group):
    """The gains and pruning of a combiner that lacks one kind of evidence, or none."""

    def build():
        runs = [run for run in recipe().combiner if run.images]
        settings = replace(recipe().settings, without=(group,) if group else ())
        return replace(recipe(), combiner=runs, settings=settings).fit(Model.bundled())

    model, figures = kept(f"images-without-{group}", build), []
    for source in SOURCES:
        scores = evaluate(held_out(source), verified(model, held_out(source)))
        figures += [
            (fewer(scores.raw[name], scores.verified[name]), scores.pruning[name])
            for name in CLASSES
        ]
    return [
        f"`{group}`" if group else "Nothing",
        f"{geometric_mean([gain for gain, _ in figures]):.2f}",
        f"{np.mean([each.false_boxes_removed_percent for _, each in figures]):.1f}",
        f"{max(each.objects_lost_percent for _, each in figures):.2f}",
    ]


def row(name, all_gains, times):
    all_gains = np.concatenate(all_gains)
    cost = f"{np.median(np.concatenate(times)):.2f}" if times else ""
    return [name, f"{geometric_mean(all_gains):.2f}", f"{all_gains.min():.2f}", cost]


HEADER = ["Method", "Times fewer", "The least", "Milliseconds a frame"]


def print_alternatives(workers):
    calls = [(source,) for source in SOURCES]
    methods, ours, threshold = zip(*workers.map("comparing", alternatives, calls), strict=True)
    rows = [row(name, *zip(*(each[name] for each in methods), strict=True)) for name in methods[0]]
    print_table("Alternatives", HEADER, rows)
    print(
        f"\nAt the same loss of objects in each case, the verifier removes {np.mean(ours):.1f}% of "
        f"false boxes, and a threshold {np.mean(threshold):.1f}%."
    )


def print_detr(workers):
    calls = [(source,) for source in SOURCES]
    theirs, times, ours = zip(*workers.map("asking DETR", with_detr, calls), strict=True)
    rows = [row("Score, overlap and DETR", theirs, times), row("The verifier", ours, None)]
    print_table(f"On every {DETR_EVERY}th frame", HEADER, rows)


def print_left_out(workers):
    rows = workers.map("training", without, [(group,) for group in ("", *LEFT_OUT)])
    print_table(
        "Evidence", ["Left out", "Times fewer", "False removed, %", "Largest loss, %"], rows
    )


def main(workers):
    print_alternatives(workers)
    print_left_out(workers)
    print_detr(workers)
