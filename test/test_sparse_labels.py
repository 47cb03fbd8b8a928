"""Labels on some frames only: the others give history, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import InputError, Recording, Settings, train
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.training.data import examples_of
from support.examples import CLASSES
from support.models import assert_same, run, training_drives, unseen_drive

STEP = 3


def sparse(drive):
    return replace(drive, labels=[None if n % STEP else at for n, at in enumerate(drive.labels)])


def thinned(drive):
    return Recording(drive.name, drive.frames[::STEP], drive.labels[::STEP])


def test_only_labelled_frames_are_scored(street_model):
    drive = unseen_drive()
    verdicts = run(street_model, drive.frames, max_recall_loss=0.1)
    found = evaluate([sparse(drive)], [verdicts])
    expected = evaluate([thinned(drive)], [verdicts[::STEP]])
    assert found.stages == expected.stages
    assert found.pruning["car"].objects_covered == expected.pruning["car"].objects_covered


def test_examples_keep_the_history_of_unlabelled_frames():
    drive = unseen_drive()
    dense, few = (
        examples_of(at, 0, CLASSES, "probability", "voc") for at in (drive, sparse(drive))
    )
    assert len(few) == len(dense[::STEP]) == 10
    for one, other in zip(few[1:], dense[STEP::STEP], strict=True):
        assert one.view.past.features.any()
        np.testing.assert_array_equal(one.view.past.features, other.view.past.features)


def test_unlabelled_frames_teach_a_method_without_history_nothing():
    settings = Settings(method="cautious", jobs=1)
    models = (train(list(map(cut, training_drives())), settings) for cut in (sparse, thinned))
    assert_same(*(run(model, unseen_drive().frames) for model in models))


def test_the_default_method_trains_on_sparse_labels():
    drives = list(map(sparse, training_drives()))
    model = train(drives, Settings(jobs=1))
    assert model.method.uses_history
    assert model.trained_on(drives[0])


@pytest.mark.parametrize("use", [train, evaluate])
def test_a_recording_with_no_labelled_frame_is_refused(use):
    drive = unseen_drive()
    with pytest.raises(InputError, match="has no labels"):
        use([replace(drive, labels=[None] * len(drive.frames))])
