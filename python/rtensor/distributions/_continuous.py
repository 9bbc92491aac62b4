"""Distributions over real numbers, whose samples are simple functions of standard noise."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions._base import (
    NOT_NEGATIVE,
    POSITIVE,
    REAL,
    Distribution,
    Domain,
    Shape,
    Value,
    broadcast,
)
from rtensor.distributions._stable import LOG_ROOT_TAU, rounded_like, times


class _LocationScale(Distribution):
    has_rsample = True
    _parameters: ClassVar = {"loc": REAL, "scale": POSITIVE}

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _standardised(self, value: Tensor) -> Tensor:
        """An infinite value passes by the division, where it would make the gradient of `scale` NaN."""
        distance = value - self.loc
        is_infinite = distance.isinf()
        return where(is_infinite, distance, where(is_infinite, 0, distance) / self.scale)


class Normal(_LocationScale):
    """The Gaussian with the mean `loc` and the standard deviation `scale`."""

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.loc + self.loc.new_empty(self._extended_shape(sample_shape)).normal_() * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -((value - self.loc) / self.scale).square() / 2 - self.scale.log() - LOG_ROOT_TAU

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return rtensor.special.ndtr(self._standardised(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * rtensor.special.ndtri(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_ROOT_TAU)


class LogNormal(_LocationScale):
    """The exponential of a `Normal(loc, scale)`."""

    _support = POSITIVE

    @property
    def base_dist(self) -> Normal:
        return Normal(self.loc, self.scale, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    def _log_variance(self) -> Tensor:
        square = self.scale.double().square()
        return 2 * (self.loc.double() + square) + (-(-square).expm1()).log()

    @property
    def variance(self) -> Tensor:
        return rounded_like(self._log_variance().exp(), self.loc, self.scale)

    @property
    def stddev(self) -> Tensor:
        return rounded_like((self._log_variance() / 2).exp(), self.loc, self.scale)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        logs = self.base_dist.rsample(sample_shape)
        limits = rtensor.finfo(logs.dtype)
        greatest = math.log(limits.max) * (1 - limits.eps)
        return logs.clamp(max=greatest).exp().clamp(min=limits.tiny * limits.eps)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self.base_dist.log_prob(value.log()) - value.log()

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self.base_dist.cdf(value.log())

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf(value).exp()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class Laplace(_LocationScale):
    """A density that falls by a factor of e with each `scale` of distance from `loc`."""

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    @property
    def stddev(self) -> Tensor:
        return math.sqrt(2) * self.scale

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape))
        noise.uniform_(rtensor.finfo(noise.dtype).eps - 1, 1)  # -1 would give infinity
        return self.loc + self.scale * (-noise.abs()).log1p().copysign(noise)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -(value - self.loc).abs() / self.scale - self.scale.log() - math.log(2)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        distance = self._standardised(value)
        tail = where(distance < 0, distance, -distance).exp() / 2
        return where(distance < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        depth = (2 * where(value < 0.5, value, 1 - value)).log()
        return self.loc + self.scale * where(value < 0.5, depth, -depth)

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + math.log(2))


class Uniform(Distribution):
    """An even density on `[low, high)`."""

    has_rsample = True
    _parameters: ClassVar = {"low": REAL, "high": REAL}

    def __init__(self, low: Value, high: Value, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast(low, high)
        super().__init__(self.low.shape, (), validate_args)
        self._check("high - low", self.high - self.low, POSITIVE)

    def _validate_sample(self, value: Tensor) -> None:
        super()._validate_sample(value)
        self._check("the value", value, Domain("numbers in [low, high]", lambda x: (self.low <= x) & (x <= self.high)))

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
        value = self.icdf(self.low.new_empty(self._extended_shape(sample_shape)).uniform_())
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


class Exponential(Distribution):
    """The wait for an event that comes at a steady `rate`."""

    has_rsample = True
    _parameters: ClassVar = {"rate": POSITIVE}
    _support = NOT_NEGATIVE

    def __init__(self, rate: Value, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate.reciprocal()

    @property
    def mode(self) -> Tensor:
        return rtensor.zeros_like(self.rate)

    @property
    def variance(self) -> Tensor:
        return self.mean.square()

    @property
    def stddev(self) -> Tensor:
        return self.mean

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.rate.new_empty(self._extended_shape(sample_shape)).exponential_() / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self.rate.log() - self.rate * value

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -(-times(self.rate, value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()
