"""Gaussian product-kernel density estimates, evaluated exactly on a grid."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ctx_verifier.arrays import Bools, Floats

# The density added to both sides of Bayes' rule, in peaks of one sample's kernel. It makes the
# posterior fall back to the prior far from all samples.
BACKGROUND = 0.01
NARROWEST = 1e-3  # The least bandwidth, for samples that all agree.
FEW = 10  # Fewer samples give no bandwidth of their own.
_CHUNK = 2048  # Samples at a time, which bounds memory.


def silverman(samples: Floats, narrowest: Floats | float = NARROWEST) -> Floats:
    """(d,) bandwidths h = 1.06 min(std, iqr) n^(-1/5) for (n, d) samples."""
    lower, upper = np.percentile(samples, [25, 75], axis=0)
    deviation = samples.std(axis=0)
    # Tied values can leave no interquartile range.
    spread = np.where(upper > lower, np.minimum(deviation, upper - lower), deviation)
    bandwidths: Floats = np.maximum(1.06 * spread * len(samples) ** -0.2, narrowest)
    return bandwidths


def bandwidths_of(samples: Floats, true: Bools, narrowest: Floats | float = NARROWEST) -> Floats:
    """(2, d) for the true samples and the false. A handful borrows the bandwidths of all."""
    groups = (samples[true], samples[~true])
    return np.array([silverman(own if len(own) >= FEW else samples, narrowest) for own in groups])


def _row_products(kernels: Sequence[Floats], count: int) -> Floats:
    product: Floats = np.ones((count, 1))
    for kernel in kernels:
        product = (product[:, :, None] * kernel[:, None, :]).reshape(count, -1)
    return product


def kernel_sums(
    axes: Sequence[Floats], samples: Floats, bandwidths: Floats, angle: int | None = None
) -> Floats:
    """The sum of kernels of peak 1 at each point of a grid. Axis number `angle` wraps at pi.

    A product kernel separates, so the whole grid is one matrix product.
    """
    sums = np.zeros([len(knots) for knots in axes])
    for start in range(0, len(samples), _CHUNK):
        chunk = samples[start : start + _CHUNK]
        kernels = []
        for axis, knots in enumerate(axes):
            gaps: Floats = knots - chunk[:, axis, None]
            if axis == angle:
                gaps = wrap(gaps)
            # The cap keeps products clear of subnormal numbers, which are very slow.
            kernels.append(np.exp(-np.minimum(0.5 * (gaps / bandwidths[axis]) ** 2, 100)))
        middle = len(axes) // 2
        left, right = (_row_products(k, len(chunk)) for k in (kernels[:middle], kernels[middle:]))
        sums += (left.T @ right).reshape(sums.shape)
    return sums


def share(true: Bools) -> float:
    """The share of true cases, kept off 0 and 1 by half a case each way."""
    return (float(true.sum()) + 0.5) / (len(true) + 1)


def log_odds(probability: float) -> float:
    """The logit."""
    return float(np.log(probability / (1 - probability)))


def posterior_log_odds(
    axes: Sequence[Floats],
    samples: Floats,
    true: Bools,
    prior: float,
    *,
    angle: int | None = None,
    narrowest: Floats | float = NARROWEST,
    background: float = BACKGROUND,
) -> Floats:
    """Bayes' rule on a grid, with one density for the true samples and one for the false."""
    odds = np.full([len(knots) for knots in axes], log_odds(prior))
    if not len(samples):
        return odds
    floor = background / (len(samples) * silverman(samples, narrowest).prod())
    groups, widths = (samples[true], samples[~true]), bandwidths_of(samples, true, narrowest)
    for sign, group, bandwidths in zip((1, -1), groups, widths, strict=True):
        if len(group):
            density = kernel_sums(axes, group, bandwidths, angle) / (len(group) * bandwidths.prod())
            odds += sign * np.log1p(density / floor)
    return odds


def wrap(angles: Floats) -> Floats:
    """The same angles, from -pi up to pi."""
    return (angles + np.pi) % (2 * np.pi) - np.pi
