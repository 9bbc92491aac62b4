"""The von Mises distribution."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor, _host, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._stable import rounded_like
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.utils import _blank, broadcast_all

__all__ = ["VonMises"]


class VonMises(Distribution):
    """An angle around `loc`, with a density in proportion to `exp(concentration * cos(x - loc))`.

    Samples lie in `[-π, π]`, and `mean` and `variance` are the circular ones.
    """

    arg_constraints: ClassVar = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real

    def __init__(self, loc: Value, concentration: Value, validate_args: bool | None = None) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        kappa = self.concentration.double()
        t = kappa.clamp(min=1e4).reciprocal()
        series = t * (1 / 2 + t * (1 / 8 + t * (1 / 8 + t * 25 / 128)))
        plain = 1 - rtensor.special.i1e(kappa) / rtensor.special.i0e(kappa)
        return rounded_like(where(kappa > 1e4, series, plain), self.concentration)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        # Best and Fisher's rejection from a wrapped Cauchy, in distances from 1 so that a sharp peak keeps its width.
        shape, kappa = self._extended_shape(sample_shape), self.concentration.detach().double().clamp(1e-100, 1e300)
        half = 0.5 / kappa
        gap = half + half.square() / (1 + (1 + half.square()).sqrt())
        angle, is_done = kappa.new_zeros(shape), kappa.new_zeros(shape, dtype=rtensor.bool)
        while _host.is_violated(is_done):
            turn, height, side = _blank(kappa, (3, *shape)).uniform_()
            sine, cosine = (turn * (math.pi / 2)).sin(), (turn * (math.pi / 2)).cos()
            haversine = gap * sine.square() / (gap + 2 * cosine.square())
            depth = kappa * (gap + 2 * haversine)
            is_kept = ~(height > depth * (1 - depth).exp())  # NaN must not be tried for ever
            angle = where(is_kept, (2 * haversine.sqrt().clamp(max=1).asin()).copysign(side - 0.5), angle)
            is_done |= is_kept
        angle += self.loc.detach()
        return rounded_like(angle - math.tau * (angle / math.tau).round(), self.loc)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        kappa = self.concentration.double()
        haversine = ((value.double() - self.loc.double()) / 2).sin().square()
        return rounded_like(-2 * kappa * haversine - (math.tau * rtensor.special.i0e(kappa)).log(), self.loc, value)
