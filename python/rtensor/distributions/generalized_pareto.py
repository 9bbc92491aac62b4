"""The generalised Pareto distribution."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._location_scale import LocationScale, standardised
from rtensor.distributions._stable import log1mexp, rounded_like, times
from rtensor.distributions.constraints import Constraint
from rtensor.distributions.utils import _blank, broadcast_all

__all__ = ["GeneralizedPareto"]


def _over(function: Callable[[Tensor], Tensor], series: Sequence[float], bend: Tensor, x: Tensor) -> Tensor:
    """`function(bend * x) / bend`, which tends to `x` as `bend` does to 0."""
    product = times(bend, x)
    is_small = product.abs() < 1e-4
    t = where(is_small, product, 0)
    near = times(1 + t * (series[0] + t * (series[1] + t * series[2])), x)
    return where(is_small, near, times(where(is_small, 1, bend).reciprocal(), function(where(is_small, 1, product))))


class GeneralizedPareto(LocationScale):
    """The excess over a high threshold `loc`. A positive `concentration` gives a heavy tail, a negative one an end."""

    arg_constraints: ClassVar = {
        "loc": constraints.real,
        "scale": constraints.positive,
        "concentration": constraints.real,
    }

    def __init__(self, loc: Value, scale: Value, concentration: Value, validate_args: bool | None = None) -> None:
        loc, scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(loc, scale, validate_args)

    def _end(self) -> Tensor:
        is_bounded = self.concentration < 0
        return where(is_bounded, self.loc - self.scale / where(is_bounded, self.concentration, -1), math.inf)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Constraint:
        return constraints.interval(self.loc, self._end())

    @property
    def mean(self) -> Tensor:
        exists = self.concentration < 1
        return where(exists, self.loc + self.scale / (1 - where(exists, self.concentration, 0)), math.nan)

    @property
    def mode(self) -> Tensor:
        return where(self.concentration < -1, self._end(), self.loc)

    @property
    def variance(self) -> Tensor:
        exists = self.concentration < 0.5
        bend = where(exists, self.concentration, 0)
        return where(exists, (self.scale / (1 - bend)).square() / (1 - 2 * bend), math.nan)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        value = self.icdf(_blank(self.loc, self._extended_shape(sample_shape)).uniform_())
        return value.minimum(self._end()).clamp(max=rtensor.finfo(value.dtype).max)

    def _hazard(self, value: Tensor) -> Tensor:
        """Minus the logarithm of the upper tail, in float64."""
        distance = standardised(value.double() - self.loc.double(), self.scale.double()).clamp(min=0)
        return _over(lambda t: t.clamp(min=-1).log1p(), (-1 / 2, 1 / 3, -1 / 4), self.concentration.double(), distance)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logs = -times(1 + self.concentration.double(), self._hazard(value)) - self.scale.double().log()
        return rounded_like(where((value < self.loc) | (value > self._end()), -math.inf, logs), self.scale, value)

    def log_survival_function(self, value: Tensor) -> Tensor:
        """The logarithm of `1 - cdf(value)`."""
        self._validate_sample(value)
        return rounded_like(-self._hazard(value), self.scale, value)

    def log_cdf(self, value: Tensor) -> Tensor:
        """The logarithm of `cdf(value)`."""
        self._validate_sample(value)
        return rounded_like(log1mexp(-self._hazard(value)), self.scale, value)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return rounded_like(-(-self._hazard(value)).expm1(), self.scale, value)

    def icdf(self, value: Tensor) -> Tensor:
        distance = _over(rtensor.expm1, (1 / 2, 1 / 6, 1 / 24), self.concentration.double(), -(-value.double()).log1p())
        return rounded_like(self.loc + self.scale * distance, self.scale, value)

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1
