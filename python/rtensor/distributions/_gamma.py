"""The gamma distribution, and those of its normalised samples. They have no `rsample`.

The textbook formulas subtract terms that grow with the concentration. These have cancelled them on paper.
"""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor, _ops, where
from rtensor.distributions._base import (
    NOT_NEGATIVE,
    POSITIVE,
    SIMPLEX,
    UNIT,
    Distribution,
    Shape,
    Value,
    broadcast,
)
from rtensor.distributions._stable import (
    MODERATE,
    complement,
    deviance,
    digamma_rest,
    lgamma_rest,
    log_or_minus_inf,
    rounded_like,
    times,
)


def _log_gamma_noise(concentration: Tensor, shape: Shape) -> Tensor:
    """Logarithms of standard gamma deviates, in float64. The deviates underflow for a small concentration."""
    return _ops._log_standard_gamma(concentration.detach().double().expand(shape))


def _log_gamma_density(alpha: Tensor, rate: Tensor, x: Tensor) -> Tensor:
    """In float64. The terms cancel only around the mean of a large concentration."""
    scaled = rate * x
    logs = times(alpha - 1, log_or_minus_inf(x)) + alpha * rate.log() - scaled - alpha.lgamma()
    if (alpha >= MODERATE).any():
        is_near = (alpha >= MODERATE) & (scaled > alpha / 2) & (scaled < 2 * alpha)
        near = -deviance(alpha, where(is_near, scaled, alpha)) - where(is_near, x, 1).log() - lgamma_rest(alpha)
        logs = where(is_near, near, logs)
    return where(x == math.inf, -math.inf, logs)


def _log_dirichlet_density(alpha: Tensor, x: Tensor) -> Tensor:
    """That of independent gamma deviates over that of their sum, which is 1."""
    total = alpha.sum(-1)
    return _log_gamma_density(alpha, total.unsqueeze(-1), x).sum(-1) + lgamma_rest(total)


class Gamma(Distribution):
    """The wait for as many events as `concentration`, which come at a steady `rate`."""

    _parameters: ClassVar = {"concentration": POSITIVE, "rate": POSITIVE}
    _support = NOT_NEGATIVE

    def __init__(self, concentration: Value, rate: Value, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    @property
    def stddev(self) -> Tensor:
        return self.concentration.sqrt() / self.rate

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        logs = _log_gamma_noise(self.concentration, self._extended_shape(sample_shape))
        value = rounded_like((logs - self.rate.detach().double().log()).exp(), self.concentration, self.rate)
        limits = rtensor.finfo(value.dtype)
        return value.clamp(limits.tiny, limits.max)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        result = _log_gamma_density(self.concentration.double(), self.rate.double(), value.double())
        return rounded_like(result, self.mean, value)

    def entropy(self) -> Tensor:
        alpha = self.concentration.double()
        result = lgamma_rest(alpha) + (1 - alpha) * digamma_rest(alpha) + alpha.log() - self.rate.double().log()
        return rounded_like(result, self.concentration, self.rate)


class Dirichlet(Distribution):
    """Shares that add up to 1, along the last dimension of `concentration`."""

    _parameters: ClassVar = {"concentration": POSITIVE}
    _support = SIMPLEX

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.dim() == 0:
            raise ValueError("Dirichlet: expected a concentration with a dimension, got a 0-dim tensor")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    def _shares(self) -> tuple[Tensor, Tensor]:
        """The mean and the total concentration, in float64."""
        alpha = self.concentration.double()
        total = alpha.sum(-1, keepdim=True)
        return alpha / total, total

    @property
    def mean(self) -> Tensor:
        shares, _ = self._shares()
        return rounded_like(where(shares > 0.75, 1 - complement(shares), shares), self.concentration)

    def _variance(self) -> Tensor:
        shares, total = self._shares()
        return shares * complement(shares) / (total + 1)

    @property
    def variance(self) -> Tensor:
        return rounded_like(self._variance(), self.concentration)

    @property
    def stddev(self) -> Tensor:
        return rounded_like(self._variance().sqrt(), self.concentration)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        logs = _log_gamma_noise(self.concentration, self._extended_shape(sample_shape))
        shares = rounded_like(logs.softmax(-1), self.concentration)
        limits = rtensor.finfo(shares.dtype)
        # The least normal float16 is so large that a few of them would show in the sum.
        least = limits.tiny * limits.eps if shares.dtype == rtensor.float16 else limits.tiny
        return shares.clamp(least, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        alpha, x = self.concentration.double(), value.double()
        # The density depends on the sum of the value, but a large concentration must not magnify its rounding error.
        excess = x.sum(-1) - 1
        excess = excess - where(SIMPLEX.holds(rounded_like(value, value)), excess.detach(), 0)
        return rounded_like(_log_dirichlet_density(alpha, x) + alpha.sum(-1) * excess, self.concentration, value)

    def entropy(self) -> Tensor:
        alpha = self.concentration.double()
        total = alpha.sum(-1, keepdim=True)
        spread = (1 - alpha) * (digamma_rest(alpha) - digamma_rest(total))
        result = (lgamma_rest(alpha) + spread + alpha.log() - total.log()).sum(-1) - lgamma_rest(total.squeeze(-1))
        return rounded_like(result, self.concentration)


class Beta(Distribution):
    """The first share of a `Dirichlet` over two."""

    _parameters: ClassVar = {"concentration1": POSITIVE, "concentration0": POSITIVE}
    _support = UNIT

    def __init__(self, concentration1: Value, concentration0: Value, validate_args: bool | None = None) -> None:
        self.concentration1, self.concentration0 = broadcast(concentration1, concentration0)
        super().__init__(self.concentration1.shape, (), validate_args)

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(rtensor.stack([self.concentration1, self.concentration0], -1), validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    @property
    def stddev(self) -> Tensor:
        return self._dirichlet.stddev[..., 0]

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._dirichlet.sample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        alpha, x = self._dirichlet.concentration, value.double()
        result = _log_dirichlet_density(alpha.double(), rtensor.stack([x, 1 - x], -1))
        return rounded_like(result, alpha[..., 0], value)

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()
