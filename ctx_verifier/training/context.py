"""Fitting the default method."""

import numpy as np

from ctx_verifier.context.calibration import Calibration
from ctx_verifier.decision.method import Method
from ctx_verifier.decision.network import Network, Score


def fit(examples, class_count, settings):
    return Method(Calibration(-1.0, 1.0, np.tile([-0.7, 1.7], (class_count, 1)), 1.2), (Score(),), Network())
