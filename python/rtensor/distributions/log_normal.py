"""The distribution whose logarithm is Gaussian."""

from __future__ import annotations

import math

import rtensor
from rtensor import Tensor
from rtensor.distributions._arguments import POSITIVE, Shape
from rtensor.distributions._location_scale import LocationScale
from rtensor.distributions._stable import rounded_like
from rtensor.distributions.normal import Normal

__all__ = ["LogNormal"]


class LogNormal(LocationScale):
    """The exponential of a `Normal(loc, scale)`."""

    _support = POSITIVE

    @property
    def base_dist(self) -> Normal:
        """The Gaussian of the logarithm."""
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
