"""Student's t distribution."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._gamma import log_gamma_noise
from rtensor.distributions._location_scale import LocationScale, standardised
from rtensor.distributions._stable import digamma_rest, log1p_square, log_beta, rounded_like, times
from rtensor.distributions.utils import _blank, broadcast_all

__all__ = ["StudentT"]


class StudentT(LocationScale):
    """A Gaussian whose variance is itself estimated, with `df` degrees of freedom."""

    arg_constraints: ClassVar = {"df": constraints.positive, "loc": constraints.real, "scale": constraints.positive}

    def __init__(self, df: Value, loc: Value = 0.0, scale: Value = 1.0, validate_args: bool | None = None) -> None:
        self.df, loc, scale = broadcast_all(df, loc, scale)
        super().__init__(loc, scale, validate_args)

    @property
    def mean(self) -> Tensor:
        return where(self.df > 1, self.loc, math.nan)

    @property
    def stddev(self) -> Tensor:
        df = where(self.df > 2, self.df, 3)
        return where(self.df > 2, self.scale * (df / (df - 2)).sqrt(), math.inf).masked_fill(self.df <= 1, math.nan)

    @property
    def variance(self) -> Tensor:
        df = where(self.df > 2, self.df, 3)
        return where(self.df > 2, self.scale.square() * (df / (df - 2)), math.inf).masked_fill(self.df <= 1, math.nan)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape, half = self._extended_shape(sample_shape), self.df.double() / 2
        noise = _blank(self.loc, shape).normal_()
        log_stretch = ((half.log() - log_gamma_noise(half, shape)) / 2).clamp(max=700)
        value = rounded_like(self.loc + self.scale * (noise * log_stretch.exp()), self.loc, self.scale)
        return value.clamp(rtensor.finfo(value.dtype).min, rtensor.finfo(value.dtype).max)

    def _log_width(self) -> Tensor:
        df = self.df.double()
        return log_beta(df / 2, df.new_tensor(0.5)) + df.log() / 2 + self.scale.double().log()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        df = self.df.double()
        distance = standardised(value.double() - self.loc.double(), self.scale.double() * df.sqrt())
        return rounded_like(-times((df + 1) / 2, log1p_square(distance)) - self._log_width(), self.scale, value)

    def entropy(self) -> Tensor:
        df = self.df.double()
        step = digamma_rest((df + 1) / 2) - digamma_rest(df / 2) + df.reciprocal().log1p()
        return rounded_like((df + 1) / 2 * step + self._log_width(), self.scale)
