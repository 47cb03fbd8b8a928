"""`adapt` with a hundred marks, simulated from the labels of other images of the same camera.

The bundled model is reviewed on one part of the held-out sequences.
What it learns is measured on the other part, beside a model trained on the first part's labels.
"""

from dataclasses import replace

import numpy as np
from accuracy_data import SMALL_DETECTORS, held_out, read_clips, recipe
from accuracy_pixels import CLASSES, SETS, least_objects, verified
from accuracy_rig import fewer, geometric_mean, print_table

from ctx_verifier import InputError, Model, Settings, adapt, train
from ctx_verifier.evaluation.cards import review_cards
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.evaluation.matching import covers, in_dont_care
from ctx_verifier.formats.marks import Mark

MARKS = 100


def simulated_marks(runs, verdicts, wrong_share=0.0):
    """The first cards of the page: real if most of their boxes are an object's best one."""
    marks = []
    for card in review_cards(runs, verdicts)[:MARKS]:
        run, on_object, unlabelled = runs[card.recording], [], []
        for frame, row in card.boxes:
            found, labels = run.frames[frame].detections, run.labels[frame]
            covered = covers(found, labels)
            better = (found.scores > found.scores[row]) & (np.array(found.classes) == card.name)
            on_object.append((covered[row] & ~covered[better].any(axis=0)).any())
            unlabelled.append(in_dont_care(found, labels)[row])
        mark = "unsure" if np.mean(unlabelled) >= 0.5 else "ghost"
        mark = "real" if np.mean(on_object) >= 0.5 else mark
        marks.append(Mark(card.recording, card.boxes, mark, card.sampled))
    opposite = {"real": "ghost", "ghost": "real", "unsure": "unsure"}
    for index in np.random.default_rng(0).permutation(len(marks))[
        : round(wrong_share * len(marks))
    ]:
        marks[index] = marks[index]._replace(mark=opposite[marks[index].mark])
    return marks


def compare(base, reviewed, tested):
    """By model and class: the gain, false boxes removed, objects lost, and those at a threshold."""
    verdicts = verified(base, reviewed)
    bare = [replace(run, labels=None) for run in reviewed]
    models = {"Bundled": base}
    try:
        models["No marks"] = adapt(bare, base=base, jobs=1)
    except InputError:  # Stills have no hindsight.
        models["No marks"] = base
    for name, wrong_share in (("100 marks", 0.0), ("100 marks, a tenth wrong", 0.1)):
        marks = simulated_marks(reviewed, verdicts, wrong_share)
        models[name] = adapt(bare, marks=marks, base=base, jobs=1)
    models["All the labels"] = train(reviewed, Settings(jobs=1, without=("placement",)))
    figures = {}
    for name, model in models.items():
        scores = evaluate(tested, verified(model, tested))
        figures[name] = [
            (
                fewer(scores.raw[each], scores.verified[each]),
                scores.pruning[each].false_boxes_removed_percent,
                scores.pruning[each].objects_lost_percent,
                float(least_objects(scores, each).replace("-", "inf")),
            )
            for each in CLASSES
        ]
    return figures


def one_case(name, detector):
    if name == "clips":
        runs = read_clips(detector, {run.name for run in recipe().held_out})
        parts = [run for run in runs if run.name == "0001"], [r for r in runs if r.name != "0001"]
    else:
        runs = held_out(f"{name} {detector}")
        parts = runs[::2], runs[1::2]
    return compare(Model.bundled(), *parts)


def print_results(title, results):
    rows = []
    for model in results[0]:
        gain, removed, lost, objects = np.concatenate([each[model] for each in results]).T
        by_case = " ".join(f"{each:.0f}" for each in removed)
        cells = [f"{removed.mean():.1f} ({by_case})", f"{lost.max():.2f}", f"{objects.min():.1f}"]
        rows.append([model, f"{geometric_mean(gain):.2f}", *cells])
    header = ["Model", "Times fewer", "False removed, % (each case)", "Largest loss, %"]
    print_table(title, [*header, "Objects at the worst threshold, % of raw"], rows)


def main(workers):
    for title, names in (("Marks on stills", SETS), ("Marks on video", ("clips",))):
        calls = [(name, detector) for name in names for detector in SMALL_DETECTORS]
        print_results(title, workers.map("adapting", one_case, calls))
