"""Appearance: what a box's crop looks like to the network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints, logit, sigmoid
from ctx_verifier.evidence.network import COVERS, Network
from ctx_verifier.evidence.view import LOOKS, Evidence, Feature, View
from ctx_verifier.reasons import LOW_SCORE, OVERLAPS, UNLIKE

FEATURES = (
    Feature("looks_like_kind", "appearance", UNLIKE),
    Feature("looks_well_fitted", "appearance", UNLIKE),
    Feature("looks_inside_kind", "appearance", UNLIKE),
    Feature("looks_like_class", "appearance", UNLIKE, smoothing=0.2),
    Feature("score_plus_look", "appearance", UNLIKE),
    Feature("looks_like_any_kind", "appearance", UNLIKE),
    Feature("looked_at", "appearance", LOW_SCORE),
    Feature("iou_with_stronger_that_looks_real", "appearance", OVERLAPS),
    Feature("share_inside_better_fitted", "appearance", OVERLAPS),
)
_OWN = 3  # The readout's column after the network's three answers: the box is of its own class.
_MIN_EXAMPLES = 20  # Of each side, to learn a class's look. With fewer, the network's answer stays.
_MAX_EXAMPLES = 8000  # For one class; more are near copies.
_INVERSE_RIDGE = 0.01  # scikit-learn's C, for standardised embeddings. More overfits rare classes.
_PRIOR_SCALE = 5.0  # The network's own answers are scaled by this, which all but frees them of it.


@dataclass(frozen=True, eq=False)
class Appearance(Evidence):
    """readout: (d + 1, classes, 4) from an embedding and a constant 1 to log odds.

    They are the network's ANSWERS for the class's kind, or 0 if it was not taught that, and last
    whether the box is on an object of its very class.
    """

    network: Network
    readout: Floats

    features = FEATURES
    needs = LOOKS

    @classmethod
    def of(cls, network: Network, classes: Sequence[str]) -> Appearance:
        """With the network's own answers, and nothing learned from labels."""
        readout = np.zeros((network.width + 1, len(classes), _OWN + 1), np.float32)
        for label, name in enumerate(classes):
            for kind, members in enumerate(network.kinds):
                if name in members:
                    readout[:, label, :_OWN] = network.readout[:, kind]
        readout[..., _OWN] = readout[..., COVERS]
        return cls(network, readout)

    @cached_property
    def known(self) -> Bools:
        """(classes,) those of whose look it can say anything."""
        return np.asarray(self.readout[..., _OWN].any(axis=0))

    def answers(self, embeddings: Floats, classes: Ints) -> Floats:
        """(n, 4) the readout of each box, for its class."""
        weights = self.readout.reshape(len(self.readout), -1)
        every = (embeddings.dot(weights[:-1]) + weights[-1]).reshape(len(classes), -1, _OWN + 1)
        own: Floats = every[np.arange(len(classes)), classes]
        return own

    def likeness(self, embeddings: Floats, classes: Ints) -> Floats:
        """(n,) the log odds that each box looks like its class."""
        return self.answers(embeddings, classes)[:, _OWN]

    def measure(self, view: View, local: Floats) -> Floats:
        """(n, 9) the FEATURES. A box without a look is taken to look as its score suggests."""
        assert view.looks is not None
        embeddings, looked = view.looks.embeddings, view.looks.looked
        answers = np.where(looked, self.answers(embeddings, view.classes).T, logit(local))
        covers, fit, inside, own = answers
        box, other, starts, (iou, share_inside, _), same_class = view.contacts
        by_contact = [
            iou * (view.scores[other] > view.scores[box]) * sigmoid(own)[other],
            share_inside * (fit[other] > fit[box]),
        ]
        overlaps = np.maximum.reduceat(same_class * np.array(by_contact), starts, axis=1)
        # A box of the wrong class may be an object's only one.
        by_kind = self.network.readout[..., COVERS]
        any_kind = np.where(looked, (embeddings.dot(by_kind[:-1]) + by_kind[-1]).max(axis=1), own)
        columns = [covers, fit, inside, own, view.scores + 0.5 * own, any_kind, looked, *overlaps]
        return np.array(columns, np.float32).T

    def answering_for_itself(self) -> Appearance:
        """With each class's own answer in place of those that the network was not taught."""
        untaught = ~self.readout[..., :_OWN].any(axis=(0, 2))
        readout = self.readout.copy()
        readout[:, untaught] = readout[:, untaught, _OWN:]
        return replace(self, readout=readout)

    def fitted(self, embeddings: Floats, classes: Ints, real: Bools) -> Appearance:
        """With each class's look learned from boxes that are `real` or not."""
        from sklearn.linear_model import LogisticRegression  # Verifying must not need it.

        if len(real) < 2 * _MIN_EXAMPLES:
            return self
        readout = self.readout.copy()
        mean, spread = embeddings.mean(axis=0), embeddings.std(axis=0).mean() + 1e-6
        standardise = np.vstack([np.eye(len(mean)), -mean]) / spread
        for label in range(readout.shape[1]):
            rows = np.flatnonzero(classes == label)
            rows = rows[:: len(rows) // _MAX_EXAMPLES + 1]
            if np.bincount(real[rows], minlength=2).min() < _MIN_EXAMPLES:
                continue
            inputs = np.hstack([standardise, _PRIOR_SCALE * readout[:, label, :_OWN]])
            # Balanced, so that 0 parts what is recognised from what is not, as in the network.
            regression = LogisticRegression(
                C=_INVERSE_RIDGE, class_weight="balanced", max_iter=1000
            )
            regression.fit(embeddings[rows] @ inputs[:-1] + inputs[-1], real[rows])
            readout[:, label, _OWN] = inputs @ regression.coef_[0]
            readout[-1, label, _OWN] += regression.intercept_[0]
        return replace(self, readout=readout)
