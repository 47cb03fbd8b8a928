"""`--method mrf`."""

import itertools
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.metrics import rank
from ctx_verifier.evidence.view import CannotJudgeError
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.frames import Detections, canonical_class
from ctx_verifier.papers.inoue.context import fit_window_context
from ctx_verifier.papers.inoue.method import MrfSettings, Scene, SvmRescorer, WindowCoupling, fit
from ctx_verifier.training.data import examples_of
from ctx_verifier.training.settings import Settings
from ctx_verifier.training.train import train
from support.examples import CLASSES, believe, street_examples, view_of
from support.models import training_drives, with_frames

MRF = MrfSettings()


@pytest.fixture(scope="module")
def drives():
    return street_examples(range(3))


def with_views(examples, **fields):
    return [replace(each, view=replace(each.view, **fields)) for each in examples]


def scene_sizes(method):
    return [kind.size for kind in method.evidence if isinstance(kind, Scene)]


def test_the_posters_sigmoid_by_hand():
    svm = SvmRescorer(np.array([0.5, 1, 2, 3]), np.array([[9, 9], [1, -1]]), -0.25)
    evidence = np.array([[0.1, 0.2, -0.1, 0.75, 0.25]])
    belief = svm.combine(view_of([[0, 0, 9, 9]], 1), 0, np.array([0.8]), evidence)
    decision = 0.5 * np.log(4) + 0.1 + 0.4 - 0.3 + 0.5 - 0.25
    assert belief.probabilities == pytest.approx([1 / (1 + np.exp(-3 * decision))])
    assert belief.keep_log_odds == pytest.approx([np.log(4)])


def test_a_model_without_a_scene_term_needs_no_images(drives):
    method = fit(drives, 2, MrfSettings(beta=3), seed=0)
    assert (scene_sizes(method), method.coupling.beta) == ([], 3)
    assert np.isfinite(believe(method, drives[0].view).probabilities).all()
    assert len(method.relation_maps(CLASSES)) == 3


def test_a_scene_raises_the_class_that_it_goes_with(drives):
    # In scene 0 only cars are true, and in scene 1 only pedestrians.
    examples = [
        replace(
            each,
            view=replace(each.view, scene=np.eye(2)[index % 2]),
            true=each.true & (each.view.classes == index % 2),
            known=each.known | (each.view.classes != index % 2),
        )
        for index, each in enumerate(drives)
    ]
    method = fit(examples, 2, MRF, seed=0)
    view = view_of([[100, 180, 160, 220], [300, 170, 320, 230]], [0, 1], 2.0)
    first, second = (
        believe(method, replace(view, scene=scene)).probabilities for scene in np.eye(2)
    )
    assert scene_sizes(method) == [2]
    assert first[0] > 0.5 > second[0]
    assert first[1] < 0.5 < second[1]
    for scene in (None, np.ones(3) / 3, np.full(2, np.nan)):
        with pytest.raises(CannotJudgeError, match="scene"):
            believe(method, replace(view, scene=scene))


def test_training_says_what_is_missing(drives):
    bare = [with_frames(d, lambda frame: replace(frame, camera=None)) for d in training_drives()]
    with pytest.raises(InputError, match="image size"):
        train(bare, Settings("mrf", jobs=1))
    with pytest.raises(InputError, match="every frame"):
        fit(with_views(drives[:9], scene=np.ones(1)) + drives[9:], 2, MRF, seed=0)
    with pytest.raises(InputError, match="true and false"):
        fit(
            [replace(each, true=each.true & False, known=each.known | True) for each in drives],
            2,
            MRF,
            seed=0,
        )


def test_rescoring_raises_map_on_voc(data):
    root = data / "voc2007"
    a, b = (
        read_recordings(
            root / f"detections/mobilenet-yolov3_{half}.json", root / f"instances_{half}.json"
        )[0]
        for half in "ab"
    )
    classes = sorted({canonical_class(name) for labels in a.labels for name in labels.classes})
    method = fit(examples_of(a, 0, classes, "probability", "voc"), len(classes), MRF, seed=0)
    test = examples_of(b, 0, classes, "probability", "voc")

    def mean_ap(score):
        images = [
            (Detections(v.boxes, score(v), [classes[c] for c in v.classes]), each.labels)
            for each in test
            for v in [each.view]
        ]
        return fmean(ranking.figures()["ap"] for ranking in rank(images, classes, "voc").values())

    assert method.coupling.beta > 0
    assert mean_ap(lambda v: believe(method, v).probabilities) >= mean_ap(lambda v: v.scores) + 0.3


def test_the_energy_rewards_each_kept_pair_by_its_affinity():
    examples = street_examples([0, 1])
    context = fit_window_context(examples, 2, 0.5, seed=0)
    view = next(e.view for e in examples if 4 <= len(e.view) <= 8 and len(set(e.view.classes)) > 1)
    local, affinity = np.linspace(0.1, 0.9, len(view)), context.affinities(view).mean(axis=0)
    assert affinity == pytest.approx(affinity.T)
    linear, first, second, weights = WindowCoupling(context, 2.0).energy(view, local)

    def literal(y):
        return sum(
            -2.0 * affinity[i, j] * local[j] / (1 + local.sum()) * (1 - y[i]) * (1 - y[j])
            for i, j in itertools.combinations(range(len(y)), 2)
        )

    for y in np.array(list(itertools.product([0, 1], repeat=len(view)))):
        found = linear @ y + weights @ (y[first] * y[second])
        assert found == pytest.approx(literal(y) - literal(0 * y))
