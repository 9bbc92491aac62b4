"""The uniform distribution over an interval."""

from __future__ import annotations

import math

import rtensor
from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions.constraints import Constraint
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.utils import _blank, broadcast_all

__all__ = ["Uniform"]


class Uniform(Distribution):
    """An even density on `[low, high)`."""

    has_rsample = True

    def __init__(self, low: Value, high: Value, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)

    @property
    def arg_constraints(self) -> dict[str, Constraint]:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def _radius(self) -> Tensor:
        """Half of the width, which itself may overflow."""
        return self.high / 2 - self.low / 2

    @property
    def mean(self) -> Tensor:
        return self.low / 2 + self.high / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    @property
    def stddev(self) -> Tensor:
        return self._radius / math.sqrt(3)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        value = self.icdf(_blank(self.low, self._extended_shape(sample_shape)).uniform_())
        # Rounding may reach `high`, which is excluded. The step back keeps the gradient.
        limits = rtensor.finfo(value.dtype)
        below = (self.high - self.high.abs().clamp(min=limits.tiny) * limits.eps).maximum(self.low)
        return value + where(value < self.high, 0, below - value).detach()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((self.low <= value) & (value < self.high)).type_as(self.low).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((value / 2 - self.low / 2) / self._radius).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return (self.low / 2 + value * self._radius) * 2

    def entropy(self) -> Tensor:
        return self._radius.log() + math.log(2)
