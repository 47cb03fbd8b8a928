import numpy as np
import pytest

from ctx_verifier.decision.correction import Correction
from ctx_verifier.decision.forest import Forest
from ctx_verifier.decision.method import Belief
from ctx_verifier.decision.reasons import explain
from ctx_verifier.decision.svm import SvmRescorer
from ctx_verifier.evidence.features import DUPLICATE, LOW_SCORE, MISFIT, ODD_SHAPE, UNSEEN

# An odd shape costs 1 in log odds, and being new costs 2.
TREE = Forest(
    np.array([[0], [1], [0], [0]]), np.full((4, 1), 0.5), -(np.arange(16.0)[None] % 4), np.zeros(1)
)
TREES = Correction((TREE,), (0,), (), -100, np.zeros(2), (), (ODD_SHAPE, UNSEEN), np.zeros(2))
NO_BLAME = SvmRescorer(np.zeros(4), np.zeros((1, 0)), 0)


def reasons(combiner, evidence=(0, 0), worth=-0.5, pruned=(False, True), copies=False):
    """For two boxes under a cut at zero, of which the second is described."""
    duplicates = np.array([[0, 1], [1, 0]])[:, : 2 * copies]
    belief, values = (
        Belief(np.zeros(2), np.zeros(2), np.array([-9, worth])),
        np.array([(0, 0), evidence]),
    )
    return explain(combiner, 0, values, belief, np.zeros(2), np.array(pruned), duplicates)


@pytest.mark.parametrize(
    ("evidence", "worth", "reason"),
    [
        ((1, 0), -0.5, ODD_SHAPE),
        ((1, 1), -0.5, UNSEEN),
        ((0, 0), -0.5, LOW_SCORE),
        ((1, 1), -2.5, LOW_SCORE),
    ],
)
def test_evidence_is_named_when_the_box_would_be_kept_but_for_it(evidence, worth, reason):
    assert reasons(TREES, evidence, worth) == [reason]


def test_only_a_copy_of_a_kept_box_is_a_duplicate():
    assert reasons(TREES, (1, 0), copies=True) == [DUPLICATE]
    assert reasons(TREES, (1, 0), copies=True, pruned=(True, True)) == [LOW_SCORE, ODD_SHAPE]


def test_without_blame_a_box_that_its_score_would_keep_is_a_misfit():
    assert reasons(NO_BLAME, worth=0.4) == [MISFIT]
    assert reasons(NO_BLAME, worth=-0.4) == [LOW_SCORE]
