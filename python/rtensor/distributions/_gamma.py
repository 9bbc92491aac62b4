"""Noise and densities for the gamma distribution, and for those of its normalised samples.

The textbook formulas subtract terms that grow with the concentration. These have cancelled them on paper.
"""

from __future__ import annotations

import math

from rtensor import Tensor, _host, _ops, where
from rtensor.distributions._arguments import Shape
from rtensor.distributions._stable import (
    MODERATE,
    deviance,
    lgamma_rest,
    log_or_minus_inf,
    times,
)


def log_gamma_noise(concentration: Tensor, shape: Shape) -> Tensor:
    """Logarithms of standard gamma deviates, in float64. The deviates underflow for a small concentration."""
    return _ops._log_standard_gamma(concentration.double().expand(shape))


def log_gamma_density(alpha: Tensor, rate: Tensor, x: Tensor) -> Tensor:
    """In float64. The terms cancel only around the mean of a large concentration."""
    scaled = rate * x
    logs = times(alpha - 1, log_or_minus_inf(x)) + alpha * rate.log() - scaled - alpha.lgamma()
    if _host.may_hold(alpha >= MODERATE):
        is_near = (alpha >= MODERATE) & (scaled > alpha / 2) & (scaled < 2 * alpha)
        near = -deviance(alpha, where(is_near, scaled, alpha)) - where(is_near, x, 1).log() - lgamma_rest(alpha)
        logs = where(is_near, near, logs)
    return where(x == math.inf, -math.inf, logs)


def log_dirichlet_density(alpha: Tensor, x: Tensor) -> Tensor:
    """That of independent gamma deviates over that of their sum, which is 1."""
    total = alpha.sum(-1)
    return log_gamma_density(alpha, total.unsqueeze(-1), x).sum(-1) + lgamma_rest(total)
