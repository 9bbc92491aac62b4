"""The absolute value of a Cauchy deviate."""

from __future__ import annotations

import math

import rtensor
from rtensor import Tensor
from rtensor.distributions._arguments import Value
from rtensor.distributions._folded import Folded
from rtensor.distributions._location_scale import standardised
from rtensor.distributions.cauchy import Cauchy
from rtensor.distributions.transforms import AbsTransform

__all__ = ["HalfCauchy"]


class HalfCauchy(Folded):
    """The absolute value of a `Cauchy(0, scale)`."""

    def __init__(self, scale: Value, validate_args: bool | None = None) -> None:
        super().__init__(Cauchy(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return rtensor.full_like(self.scale, math.inf)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return standardised(value.clamp(min=0), self.scale).atan() * (2 / math.pi)

    def icdf(self, value: Tensor) -> Tensor:
        return self.scale * (value * (math.pi / 2)).sin() / ((1 - value) * (math.pi / 2)).sin()
