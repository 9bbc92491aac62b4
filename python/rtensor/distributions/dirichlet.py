"""The Dirichlet distribution."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions._arguments import POSITIVE, SIMPLEX, Shape
from rtensor.distributions._gamma import log_dirichlet_density, log_gamma_noise
from rtensor.distributions._stable import (
    complement,
    digamma_rest,
    lgamma_rest,
    rounded_like,
)
from rtensor.distributions.distribution import Distribution

__all__ = ["Dirichlet"]


class Dirichlet(Distribution):
    """Shares that add up to 1, along the last dimension of `concentration`."""

    _parameters: ClassVar = {"concentration": POSITIVE}
    _support = SIMPLEX

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.dim() == 0:
            raise ValueError("Dirichlet: expected a concentration with a dimension, got a 0-dim tensor")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    def _shares(self) -> tuple[Tensor, Tensor]:
        """The mean and the total concentration, in float64."""
        alpha = self.concentration.double()
        total = alpha.sum(-1, keepdim=True)
        return alpha / total, total

    @property
    def mean(self) -> Tensor:
        shares, _ = self._shares()
        return rounded_like(where(shares > 0.75, 1 - complement(shares), shares), self.concentration)

    def _variance(self) -> Tensor:
        shares, total = self._shares()
        return shares * complement(shares) / (total + 1)

    @property
    def variance(self) -> Tensor:
        return rounded_like(self._variance(), self.concentration)

    @property
    def stddev(self) -> Tensor:
        return rounded_like(self._variance().sqrt(), self.concentration)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        logs = log_gamma_noise(self.concentration, self._extended_shape(sample_shape))
        shares = rounded_like(logs.softmax(-1), self.concentration)
        limits = rtensor.finfo(shares.dtype)
        # The least normal float16 is so large that a few of them would show in the sum.
        least = limits.tiny * limits.eps if shares.dtype == rtensor.float16 else limits.tiny
        return shares.clamp(least, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        alpha, x = self.concentration.double(), value.double()
        # The density depends on the sum of the value, but a large concentration must not magnify its rounding error.
        excess = x.sum(-1) - 1
        excess = excess - where(SIMPLEX.holds(rounded_like(value, value)), excess.detach(), 0)
        return rounded_like(log_dirichlet_density(alpha, x) + alpha.sum(-1) * excess, self.concentration, value)

    def entropy(self) -> Tensor:
        alpha = self.concentration.double()
        total = alpha.sum(-1, keepdim=True)
        spread = (1 - alpha) * (digamma_rest(alpha) - digamma_rest(total))
        result = (lgamma_rest(alpha) + spread + alpha.log() - total.log()).sum(-1) - lgamma_rest(total.squeeze(-1))
        return rounded_like(result, self.concentration)
