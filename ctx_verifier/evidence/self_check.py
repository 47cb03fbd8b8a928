"""Whether the appearance network can see on this camera, judged by boxes that are surely real.

Each such *witness* is evidence for or against, as in a sequential test. Trust is slow to gain and
quick to lose: the wrong camera's image shows a car in a car's box now and then, by chance.
"""

from __future__ import annotations

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints

WITNESS_PROBABILITY = 0.8  # The local probability from which a box counts as surely real.
_RECOGNISED = 1.0  # Log odds. A witness that looks more like its class than this speaks for trust.
_MOST_FOR, _MOST_AGAINST = 1.0, -2.5  # What one witness can count.
_TRUSTED = 1.0  # The sum from which the network has a say.
# The sum's bounds. A higher top forgives more hidden witnesses, and notices a fault later.
_LOWEST, _HIGHEST = -6.0, 5.0
_BLIND = -3.0  # The sum at which the network is reported, and at which one class loses its say.


class SelfCheck:
    """One sum for the camera, and one for each class: it may know the cars but not the people.

    turns: for each class, a number that is higher the more lately it had a witness.
    """

    def __init__(self, class_count: int) -> None:
        self.turns = [0] * class_count
        self._overall = 0.0
        self._by_class = np.zeros(class_count)

    def record(self, classes: Ints, likeness: Floats) -> None:
        """Take in the log odds that some witnesses look like their classes."""
        for label, odds in zip(classes.tolist(), likeness.tolist(), strict=True):
            self.turns[label] = max(self.turns) + 1
            step = min(max(odds - _RECOGNISED, _MOST_AGAINST), _MOST_FOR)
            self._overall = min(max(self._overall + step, _LOWEST), _HIGHEST)
            self._by_class[label] = min(max(self._by_class[label] + step, _LOWEST), _HIGHEST)

    @property
    def passed(self) -> bool:
        """Whether the network has shown that it sees on this camera."""
        return self._overall >= _TRUSTED

    @property
    def trusted(self) -> Bools:
        """(classes,) those on which the network has a say."""
        return (self._by_class > _BLIND) & self.passed

    @property
    def failed(self) -> Bools:
        """(classes,) those that it has shown not to recognise."""
        return (self._by_class <= _BLIND) | (self._overall <= _BLIND)
