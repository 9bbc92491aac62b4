"""The gamma distribution."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._gamma import log_gamma_density, log_gamma_noise
from rtensor.distributions._stable import digamma_rest, lgamma_rest, rounded_like, times
from rtensor.distributions.exp_family import ExponentialFamily
from rtensor.distributions.utils import broadcast_all

__all__ = ["Gamma"]


class Gamma(ExponentialFamily):
    """The wait for as many events as `concentration`, which come at a steady `rate`."""

    has_rsample = True
    _mean_carrier_measure = 0
    arg_constraints: ClassVar = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative

    def __init__(self, concentration: Value, rate: Value, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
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

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        logs = log_gamma_noise(self.concentration, self._extended_shape(sample_shape))
        value = rounded_like((logs - self.rate.double().log()).exp(), self.concentration, self.rate)
        limits = rtensor.finfo(value.dtype)
        return value.clamp(limits.tiny, limits.max)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        result = log_gamma_density(self.concentration.double(), self.rate.double(), value.double())
        return rounded_like(result, self.mean, value)

    def entropy(self) -> Tensor:
        alpha = self.concentration.double()
        result = lgamma_rest(alpha) + (1 - alpha) * digamma_rest(alpha) + alpha.log() - self.rate.double().log()
        return rounded_like(result, self.concentration, self.rate)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        result = rtensor.special.gammainc(self.concentration.double(), times(self.rate.double(), value.double()))
        return rounded_like(result, self.mean, value)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        power, slope = natural_params
        return (power + 1).lgamma() - (power + 1) * (-slope).log()
