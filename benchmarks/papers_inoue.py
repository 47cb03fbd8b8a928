"""The rows of Inoue et al. on VOC 2007: trained on half `a`, measured on half `b`."""

import sys
from dataclasses import replace
from statistics import fmean

import numpy as np

from ctx_verifier.decision.budget import MAX_RECALL_LOSS
from ctx_verifier.evaluation.metrics import average_precision, rank
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.images.scene import SceneClassifier, with_scenes
from ctx_verifier.papers.inoue.method import MrfSettings
from ctx_verifier.training.settings import Settings
from ctx_verifier.training.train import train
from ctx_verifier.verifier import Verifier

SETTINGS = Settings(method="mrf", protocol="voc", jobs=1)
RESAMPLES = 1000


def half(data, name, images=None):
    root = data / "voc2007"
    results = root / "detections" / f"mobilenet-yolov3_{name}.json"
    return read_recordings(results, root / f"instances_{name}.json", ReadOptions(images=images))[0]


def rankings(recording, classes, keep):
    images = zip(map(keep, recording.frames), recording.labels, strict=True)
    return list(rank(images, classes, "voc").values())


def pooled(ranked):
    """The scores and truth of every class's boxes, and the number of objects."""
    scores, true = zip(*((ranking.scores, ranking.true) for ranking in ranked), strict=True)
    return np.concatenate(scores), np.concatenate(true), sum(each.objects for each in ranked)


def best_f1_threshold(ranked):
    scores, true, objects = pooled(ranked)
    order = np.argsort(-scores)
    f1 = true[order].cumsum() / (np.arange(1, len(order) + 1) + objects)
    return scores[order[f1.argmax()]]


def verified(fitted, rescore=True, **options):
    """The poster ranks by the SVM's probability, which is not the published score."""
    verifier = Verifier(fitted, **options)

    def kept(frame):
        verdict = verifier.verify(frame)
        scores = np.where(verdict.judged & rescore, verdict.probabilities, verdict.input.scores)
        return verdict.input.with_scores(scores).select(verdict.keep)

    return kept


def inoue(data, images=None, scene_model=None):
    """Yield (title, header, rows). F1 is over all the boxes that a row keeps."""
    a, b = half(data, "a"), half(data, "b")
    model = train([a], SETTINGS)
    # With beta = 0 the MRF is a threshold for each class, set by the same recall budget.
    unary = train([a], replace(SETTINGS, mrf=MrfSettings(beta=0)))
    cut = best_f1_threshold(rankings(a, model.classes, lambda frame: frame.detections))

    keepers = {
        "Baseline": lambda frame: frame.detections,
        "Threshold with the best F1": lambda f: f.detections.select(f.detections.scores >= cut),
        "Rescoring alone": verified(model, prune=False),
    }
    for loss in (model.budget.default, MAX_RECALL_LOSS):
        for name, fitted, rescore in (
            ("Thresholds", unary, False),
            ("Pruning", model, False),
            ("Pruning + rescoring", model, True),
        ):
            keep = verified(fitted, rescore=rescore, max_recall_loss=loss)
            keepers[f"{name}, budget {loss:.0%}"] = keep

    rows = []
    for name, keep in keepers.items():
        ranked = rankings(b, model.classes, keep)
        _, true, objects = pooled(ranked)
        mean_ap = fmean(ranking.figures()["ap"] for ranking in ranked)
        f1 = 200 * true.sum() / (len(true) + objects)
        rows.append([name, f"{mean_ap:.2f}", f"{f1:.1f}", f"{true.sum():,}", f"{(~true).sum():,}"])
    title = f"Inoue et al. on voc2007 b (beta {model.method.coupling.beta}, threshold {cut:.2f})"
    yield title, ["Row", "mAP", "F1", "True boxes", "False boxes"], rows
    if scene_model:
        yield scene_term(data, images / "voc2007" / "images", scene_model, model)


def scene_term(data, images, scene_model, plain):
    """The whole method beside the `plain` model, which has no scene term, at the default budget."""
    halves = [half(data, name, images) for name in "ab"]
    a, b = with_scenes(halves, SceneClassifier(scene_model), progress=sys.stderr.isatty())
    keepers = {
        "Baseline": lambda frame: frame.detections,
        "Without the scene term": verified(plain),
        "With the scene term": verified(train([replace(a, images=None)], SETTINGS)),
    }
    # How often each image counts: once, and then as drawn with replacement.
    once = np.ones(len(b.frames), int)
    draws = [once, *np.random.default_rng(0).multinomial(len(once), once / len(once), RESAMPLES)]
    rows, before = [], None
    for name, keep in keepers.items():
        scored = zip(map(keep, b.frames), b.labels, strict=True)
        ranked = [rank([image], plain.classes, "voc", every=True) for image in scored]
        by_class = ([image[each] for image in ranked] for each in plain.classes)
        aps = np.column_stack([resampled_aps(own, draws) for own in by_class])
        rows.append([name, f"{aps[0].mean():.2f}", *gain_cells(aps, before)])
        before = aps
    header = ["Row", "mAP", "Gain on the row above", "95% interval", "Classes that gain"]
    return f"The scene term, with {scene_model.name}", header, rows


def resampled_aps(by_image, draws):
    """One class's AP in each draw of images."""
    scores, true, _ = pooled(by_image)
    boxes, objects = np.array([(len(each.scores), each.objects) for each in by_image]).T
    copies = ((np.repeat(draw, boxes), draw @ objects) for draw in draws)
    return [average_precision(scores.repeat(n), true.repeat(n), total) for n, total in copies]


def gain_cells(aps, before):
    """Of (draws, classes) APs."""
    if before is None:
        return ["", "", ""]
    gains = aps - before
    low, high = np.percentile(gains[1:].mean(axis=1), [2.5, 97.5])
    gained = f"{np.count_nonzero(gains[0] > 0)} of {gains.shape[1]}"
    return [f"{gains[0].mean():+.2f}", f"{low:+.2f} to {high:+.2f}", gained]
