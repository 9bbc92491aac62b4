"""The Laplace distribution."""

from __future__ import annotations

import math

import rtensor
from rtensor import Tensor, where
from rtensor.distributions._arguments import Shape
from rtensor.distributions._location_scale import LocationScale
from rtensor.distributions.utils import _blank

__all__ = ["Laplace"]


class Laplace(LocationScale):
    """A density that falls by a factor of e with each `scale` of distance from `loc`."""

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    @property
    def stddev(self) -> Tensor:
        return math.sqrt(2) * self.scale

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = _blank(self.loc, self._extended_shape(sample_shape))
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
