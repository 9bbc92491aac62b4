"""The Gaussian distribution."""

from __future__ import annotations

import math

import rtensor
from rtensor import Tensor
from rtensor.distributions._arguments import Shape
from rtensor.distributions._location_scale import LocationScale
from rtensor.distributions._stable import LOG_ROOT_TAU
from rtensor.distributions.exp_family import ExponentialFamily
from rtensor.distributions.utils import _blank

__all__ = ["Normal"]


class Normal(LocationScale, ExponentialFamily):
    """The Gaussian with the mean `loc` and the standard deviation `scale`."""

    _mean_carrier_measure = 0

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.loc + _blank(self.loc, self._extended_shape(sample_shape)).normal_() * self.scale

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

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.loc / self.scale.square(), -0.5 / self.scale.square()

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        linear, square = natural_params
        return -linear.square() / (4 * square) + (-math.pi / square).log() / 2
