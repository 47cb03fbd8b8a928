"""The rows of Inoue et al. on VOC 2007: trained on half `a`, measured on half `b`."""

from statistics import fmean

import numpy as np

from ctx_verifier.decision.budget import MAX_RECALL_LOSS
from ctx_verifier.evaluation.metrics import rank
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.papers.inoue.method import MrfSettings
from ctx_verifier.training.settings import Settings
from ctx_verifier.training.train import train
from ctx_verifier.verifier import Verifier


def half(data, name):
    root = data / "voc2007"
    results = root / "detections" / f"mobilenet-yolov3_{name}.json"
    return read_recordings(results, root / f"instances_{name}.json")[0]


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


def inoue(data):
    """Yield (title, header, rows). F1 is over all the boxes that a row keeps."""
    a, b = half(data, "a"), half(data, "b")
    model = train([a], Settings(method="mrf", protocol="voc", jobs=1))
    # With beta = 0 the MRF is a threshold for each class, set by the same recall budget.
    unary = train([a], Settings(method="mrf", protocol="voc", jobs=1, mrf=MrfSettings(beta=0)))
    cut = best_f1_threshold(rankings(a, model.classes, lambda frame: frame.detections))

    def verified(fitted, rescore=True, **options):
        """The poster ranks by the SVM's probability, which is not the published score."""
        verifier = Verifier(fitted, **options)

        def kept(frame):
            verdict = verifier.verify(frame)
            scores = np.where(verdict.judged & rescore, verdict.probabilities, verdict.input.scores)
            return verdict.input.with_scores(scores).select(verdict.keep)

        return kept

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
