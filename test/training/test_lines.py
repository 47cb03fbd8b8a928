import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from ctx_verifier.arrays import sigmoid
from ctx_verifier.training.lines import drive_weights, fit_lines

RNG = np.random.default_rng(0)
VALUES, CLASSES, WEIGHTS = RNG.normal(5, 2, 6000), np.arange(6000) % 2, RNG.uniform(0, 2, 6000)
TRUE = sigmoid(np.where(CLASSES, VALUES - 4, VALUES / 2 - 3)) > RNG.random(6000)


def sklearn_line(rows):
    fitted = LogisticRegression(C=1e6, tol=1e-8).fit(VALUES[rows, None], TRUE[rows], WEIGHTS[rows])
    return pytest.approx([fitted.intercept_[0], fitted.coef_[0, 0]], abs=0.01)


def test_a_weak_ridge_gives_each_class_its_own_logistic_fit():
    lines = fit_lines(VALUES, TRUE, CLASSES, 2, WEIGHTS, ridge=1e-3)
    assert lines.T.tolist() == [sklearn_line(CLASSES == 0), sklearn_line(CLASSES == 1)]


def test_a_strong_ridge_gives_every_class_the_shared_fit_also_one_without_boxes():
    lines = fit_lines(VALUES, TRUE, CLASSES, 3, WEIGHTS, ridge=1e9)
    assert lines.T.tolist() == [sklearn_line(CLASSES >= 0)] * 3


def test_a_line_never_reverses_the_ranking():
    assert (fit_lines(-VALUES, TRUE, CLASSES, 2, WEIGHTS, ridge=1)[1] > 0).all()


def test_a_long_drive_has_about_the_say_of_a_short_one():
    drives = np.repeat([0, 1], [10_000, 500])
    long, short = np.bincount(drives, drive_weights(drives, 0 * drives))
    assert long == pytest.approx(short, rel=0.1)
