"""The Cauchy distribution."""

from __future__ import annotations

import math

import rtensor
from rtensor import Tensor, where
from rtensor.distributions._arguments import Shape
from rtensor.distributions._location_scale import LocationScale
from rtensor.distributions._stable import log1p_square
from rtensor.distributions.utils import _blank

__all__ = ["Cauchy"]


class Cauchy(LocationScale):
    """A bell with the median `loc` and the half-width `scale`, whose tails are too heavy for a mean."""

    @property
    def mean(self) -> Tensor:
        return rtensor.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        return rtensor.full_like(self.loc, math.inf)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.loc + _blank(self.loc, self._extended_shape(sample_shape)).cauchy_() * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -log1p_square(self._standardised(value)) - self.scale.log() - math.log(math.pi)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        distance = self._standardised(value)
        is_left = distance < -1
        tail = -where(is_left, distance, -1).reciprocal().atan() / math.pi
        return where(is_left, tail, distance.atan() / math.pi + 0.5)

    def icdf(self, value: Tensor) -> Tensor:
        is_middle = (value - 0.5).abs() < 0.25
        tail = (math.pi * where(value < 0.5, value, 1 - value)).tan().reciprocal()
        middle = (math.pi * where(is_middle, value - 0.5, 0)).tan()
        return self.loc + self.scale * where(is_middle, middle, where(value < 0.5, -tail, tail))

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)
