"""The absolute value of a Gaussian deviate."""

from __future__ import annotations

import math

from rtensor import Tensor
from rtensor.distributions._arguments import Value
from rtensor.distributions._folded import Folded
from rtensor.distributions._location_scale import standardised
from rtensor.distributions.normal import Normal
from rtensor.distributions.transforms import AbsTransform

__all__ = ["HalfNormal"]


class HalfNormal(Folded):
    """The absolute value of a `Normal(0, scale)`."""

    def __init__(self, scale: Value, validate_args: bool | None = None) -> None:
        super().__init__(Normal(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def stddev(self) -> Tensor:
        return self.scale * math.sqrt(1 - 2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return (standardised(value.clamp(min=0), self.scale) / math.sqrt(2)).erf()

    def icdf(self, value: Tensor) -> Tensor:
        return self.scale * (value.erfinv() * math.sqrt(2))
