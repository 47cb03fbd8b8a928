from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import InputError, Recording
from ctx_verifier.evidence.examples import Example
from ctx_verifier.training.folds import make_folds
from support.examples import view_of


def folds_of(names, frames=30, rate=10, sources=None):
    """The folds, and each example's drive and stamp."""
    sources = sources or [""] * len(names)
    recordings = [Recording(n, [], source=s) for n, s in zip(names, sources, strict=True)]
    drives, numbers = np.divmod(np.arange(len(names) * frames), frames)
    view = view_of([[0, 0, 9, 9]])
    examples = [
        Example(drive, replace(view, stamp=rate and number / rate), None, None, None, None)
        for drive, number in zip(drives, numbers, strict=True)
    ]
    folds = make_folds(examples, recordings)
    assert (sum(split.test.astype(int) for split in folds.splits) == 1).all()
    assert not any((train & test).any() for train, test in folds.splits)
    return folds, drives, numbers / (rate or 1)


def test_a_drives_fold_is_its_sorted_place_modulo_three():
    names = np.array(["0011", "0000", "0020", "0003", "0004"])
    folds, drives, _ = folds_of(names)
    tested = [set(names[drives[test]]) for _, test in folds.splits]
    assert tested == [{"0000", "0011"}, {"0003", "0020"}, {"0004"}]
    assert all((train | test).all() for train, test in folds.splits)
    assert not folds.by_time


@pytest.mark.parametrize("names", ["a", "ab"])
@pytest.mark.parametrize(("frames", "rate", "gap"), [(600, 10, 1), (1800, 60, 1), (30, 10, 0.15)])
def test_few_drives_are_split_in_time_with_a_gap(names, frames, rate, gap):
    folds, drives, stamps = folds_of(names, frames, rate)
    assert "blocks of time" in folds.description
    for train, test in folds.splits:
        own = drives == drives[-1]
        assert np.abs(stamps[train & own, None] - stamps[test & own]).min() >= gap - 1e-9
        assert train.mean() > 0.3


def test_stills_need_no_gap():
    folds, _, _ = folds_of("a", rate=None)
    assert all((train | test).all() for train, test in folds.splits)


def test_a_fit_sees_neither_the_source_nor_the_drive_that_it_judges():
    folds, drives, _ = folds_of("abcabc", sources="xxxyyy")
    for train, test in folds.splits:
        assert not set(drives[train] % 3) & set(drives[test] % 3)
        assert not set(drives[train] // 3) & set(drives[test] // 3)


def test_too_few_frames_are_refused():
    with pytest.raises(InputError, match=r"at least 30 frames.*29"):
        folds_of("a", frames=29)
