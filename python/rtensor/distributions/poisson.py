"""The Poisson distribution."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor, _host
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._stable import MODERATE, deviance, factorial_rest, log_or_minus_inf, rounded_like, times
from rtensor.distributions.exp_family import ExponentialFamily
from rtensor.distributions.utils import broadcast_all

__all__ = ["Poisson"]


class Poisson(ExponentialFamily):
    """The number of independent events, of which `rate` are expected."""

    arg_constraints: ClassVar = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer

    def __init__(self, rate: Value, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return rtensor.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        count, rate = value.double(), self.rate.double()
        if not _host.may_hold(~(count < MODERATE)):
            return rounded_like(times(count, log_or_minus_inf(rate)) - rate - (count + 1).lgamma(), self.rate, value)
        return rounded_like(-deviance(count, rate) - factorial_rest(count), self.rate, value)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.rate.log(),)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        (log_rate,) = natural_params
        return log_rate.exp()
