"""The Poisson distribution."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor, _host, where
from rtensor.distributions._arguments import COUNTS, NOT_NEGATIVE, Shape, Value, broadcast
from rtensor.distributions._stable import (
    MODERATE,
    deviance,
    lgamma_rest,
    log_or_minus_inf,
    rounded_like,
    times,
)
from rtensor.distributions.distribution import Distribution

__all__ = ["Poisson"]


class Poisson(Distribution):
    """The number of independent events, of which `rate` are expected."""

    _parameters: ClassVar = {"rate": NOT_NEGATIVE}
    _support = COUNTS

    def __init__(self, rate: Value, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast(rate)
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
        positive = where(count == 0, 1, count)
        factorial_rest = where(count == 0, 0, lgamma_rest(positive) + positive.log())
        return rounded_like(-deviance(count, rate) - factorial_rest, self.rate, value)
