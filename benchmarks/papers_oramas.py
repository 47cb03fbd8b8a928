"""Tables 1 to 3 of Oramas et al. on KITTI cars, with every label counted at IoU 0.5."""

from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np

from ctx_verifier.evaluation.metrics import average_precision, of_class, rank
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.frames import Detections
from ctx_verifier.papers.oramas.method import CautiousSettings, add_combiner, fit_relational
from ctx_verifier.training.data import examples_of
from support.literal_cautious import LiteralCautious

# A detector without poses has RF3 in RF1's place, as StreetScenes has in the paper.
DETECTORS = {"dpm": ("margin", "RF1"), "yolox": ("probability", "RF3")}
SETS = {"2-3": (2, 3), "4-7": (4, 7), "8+": (8, np.inf), "all": (2, np.inf)}
INFERENCES = ("aggressive", "cautious")


def splits(data, detector):
    """Each drive's second half is the test set; each third of its first half validates in turn."""
    root = data / "kitti-tracking"
    thirds, test = ([], [], []), []
    for drive, run in enumerate(read_recordings(root / "detections" / detector, root / "label_02")):
        cars = [
            replace(frame, detections=frame.detections.select(of_class(names, "car")))
            for frame in run.frames
            for names in [frame.detections.classes]
        ]
        scale, end = DETECTORS[detector][0], run.frames[-1].stamp
        for example in examples_of(replace(run, frames=cars), drive, ["car"], scale, "voc"):
            sixth = int(6 * example.view.stamp / end)
            (thirds[sixth] if sixth < 3 else test).append(example)
    test = [example for example in test if len(example.view) > 1]
    return [(thirds[held - 1] + thirds[held - 2], thirds[held], test) for held in range(3)]


def published_scores(method, view):
    return method.assess(view).belief.probabilities


def ap_by_set(test, score):
    """AP on each set of images by their number of boxes, matched again after rescoring."""
    images = [
        (Detections(each.view.boxes, score(each.view), ["car"] * len(each.view)), each.labels)
        for each in test
    ]
    figures = []
    for fewest, most in SETS.values():
        chosen = [image for image in images if fewest <= len(image[0]) <= most]
        ranking = rank(chosen, ["car"], "voc").get("car")
        figures.append(
            average_precision(ranking.scores, ranking.true, ranking.objects) if ranking else np.nan
        )
    return figures


def measure(data, detector):
    """Each column's (splits, sets) AP."""
    results, rng = defaultdict(list), np.random.default_rng(0)
    forms = dict.fromkeys([DETECTORS[detector][1], "RF2"])
    fits = dict.fromkeys([*product(forms, ("class", "relation")), ("RF3", "class")])
    for training, validation, test in splits(data, detector):
        results["detector"].append(ap_by_set(test, lambda view: view.scores))
        results["random"].append(ap_by_set(test, lambda view: rng.random(len(view))))
        for form, homophily in fits:
            fitted = fit_relational(training, 1, CautiousSettings(form, homophily), seed=0)
            for scope, inference in product(("global", "near"), INFERENCES):
                score = replace(fitted.evidence[0], neighbourhood=scope, inference=inference)
                methods = {scope: replace(fitted, evidence=(score,))}
                if scope == "global" and (form == "RF2") == (homophily == "relation"):
                    methods["combined"] = add_combiner(methods[scope], validation)
                for name, method in methods.items():
                    figures = ap_by_set(test, lambda view, m=method: published_scores(m, view))
                    results[form, homophily, name, inference].append(figures)
    return {column: np.array(figures) for column, figures in results.items()}


def oramas(data):
    """Yield (title, header, rows) for each table."""
    for detector, (_, first) in DETECTORS.items():
        results = measure(data, detector)
        columns = product((first, "RF2"), ("class", "relation"), ("global", "near"), INFERENCES)
        rows = [[*key, *(f"{ap:.1f}" for ap in results[key].mean(axis=0))] for key in columns]
        rows.append(
            ["random order", "", "", "", *(f"{ap:.1f}" for ap in results["random"].mean(0))]
        )
        header = ["Relations", "Homophily", "Neighbourhood", "Inference", *SETS]
        yield f"Table 1 on {detector}: relational AP, mean of three splits", header, rows

        rows = [["detector", "", "", *(f"{ap:.1f}" for ap in results["detector"][0])]]
        for key, figures in results.items():
            if "combined" in key:
                spreads = zip(figures.mean(axis=0), figures.std(axis=0), strict=True)
                rows.append([*key[:2], key[3], *(f"{ap:.1f} ± {sd:.1f}" for ap, sd in spreads)])
        header = ["Relations", "Homophily", "Inference", *SETS]
        yield f"Tables 2 and 3 on {detector}: combined AP, global neighbourhood", header, rows


def exact(data):
    """The default options on the first split, from baked tables and from exact sums."""
    rows = []
    for detector in DETECTORS:
        training, validation, test = splits(data, detector)[0]
        options = CautiousSettings()
        literal = LiteralCautious(training, validation, options)
        both = {each.view: literal.both(each.view) for each in test}
        relational = fit_relational(training, 1, options, seed=0)
        for name, method, oracle in (
            ("relational", relational, lambda pairs: pairs[:, 1]),
            ("combined", add_combiner(relational, validation), literal.combine),
        ):
            slow = ap_by_set(test, {view: oracle(pairs) for view, pairs in both.items()}.get)[-1]
            baked = ap_by_set(test, lambda view, m=method: published_scores(m, view))[-1]
            rows.append([detector, name, f"{slow:.2f}", f"{baked:.2f}", f"{baked - slow:+.2f}"])
    header = ["Detector", "Score", "Exact", "Tables", "Difference"]
    yield "AP from baked tables and from exact sums", header, rows
