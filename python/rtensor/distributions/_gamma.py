"""The gamma distribution, and those of its normalised samples. They have no `rsample`."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor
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


def _log_gamma_noise(concentration: Tensor) -> Tensor:
    """Logarithms of standard gamma deviates, by Marsaglia and Tsang's rejection method.

    The deviates themselves underflow for a small concentration.
    """
    alpha = concentration.detach().double()
    # It draws for a concentration that is greater by 1, where the method holds, and the last line scales that down.
    d = alpha + 2 / 3
    cube, is_open = rtensor.ones_like(alpha), (alpha > 0) & alpha.isfinite()
    while is_open.any():
        normal = rtensor.randn_like(alpha)
        trial = (1 + normal / (9 * d).sqrt()) ** 3
        accepted = is_open & (rtensor.rand_like(alpha).log() < normal.square() / 2 + d * (1 - trial + trial.log()))
        cube, is_open = rtensor.where(accepted, trial, cube), is_open & ~accepted
    return (d * cube).log() - rtensor.empty_like(alpha).exponential_() / alpha


def log_beta(concentration: Tensor) -> Tensor:
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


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

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        value = (
            _log_gamma_noise(self.concentration.expand(self._extended_shape(sample_shape))).exp() / self.rate.detach()
        )
        return value.type_as(self.rate).clamp(min=rtensor.finfo(self.rate.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        alpha = self.concentration
        return alpha * self.rate.log() + (alpha - 1).xlogy(value) - self.rate * value - alpha.lgamma()

    def entropy(self) -> Tensor:
        alpha = self.concentration
        return alpha - self.rate.log() + alpha.lgamma() + (1 - alpha) * alpha.digamma()


class Dirichlet(Distribution):
    """Shares that add up to 1, along the last dimension of `concentration`."""

    _parameters: ClassVar = {"concentration": POSITIVE}
    _support = SIMPLEX

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.dim() == 0:
            raise ValueError("Dirichlet: expected a concentration with a dimension, got a 0-dim tensor")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        shares = _log_gamma_noise(self.concentration.expand(self._extended_shape(sample_shape))).softmax(-1)
        limits = rtensor.finfo(self.concentration.dtype)
        return shares.type_as(self.concentration).clamp(limits.tiny, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return (self.concentration - 1).xlogy(value).sum(-1) - log_beta(self.concentration)

    def _mean_logarithm(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    def entropy(self) -> Tensor:
        return log_beta(self.concentration) - ((self.concentration - 1) * self._mean_logarithm()).sum(-1)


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

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._dirichlet.sample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._dirichlet.log_prob(rtensor.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()
