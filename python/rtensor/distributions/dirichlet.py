"""The Dirichlet distribution."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape
from rtensor.distributions._gamma import log_dirichlet_density, log_gamma_noise
from rtensor.distributions._stable import complement, digamma_rest, kept_in_unit, lgamma_rest, rounded_like
from rtensor.distributions.exp_family import ExponentialFamily

__all__ = ["Dirichlet"]


class Dirichlet(ExponentialFamily):
    """Shares that add up to 1, along the last dimension of `concentration`."""

    has_rsample = True
    arg_constraints: ClassVar = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex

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

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        # With every concentration below 1, the density is unbounded at each corner. The first stands for them all.
        corner = rtensor.arange(excess.shape[-1], device=excess.device) == 0
        excess = where((self.concentration < 1).all(-1, keepdim=True), corner.type_as(excess), excess)
        return excess / excess.sum(-1, keepdim=True)

    def _variance(self) -> Tensor:
        shares, total = self._shares()
        return shares * complement(shares) / (total + 1)

    @property
    def variance(self) -> Tensor:
        return rounded_like(self._variance(), self.concentration)

    @property
    def stddev(self) -> Tensor:
        return rounded_like(self._variance().sqrt(), self.concentration)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        logs = log_gamma_noise(self.concentration, self._extended_shape(sample_shape))
        return kept_in_unit(rounded_like(logs.softmax(-1), self.concentration))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        alpha, x = self.concentration.double(), value.double()
        # The density depends on the sum of the value, but a large concentration must not magnify its rounding error.
        excess = x.sum(-1) - 1
        excess = excess - where(constraints.simplex.check(rounded_like(value, value)), excess.detach(), 0)
        return rounded_like(log_dirichlet_density(alpha, x) + alpha.sum(-1) * excess, self.concentration, value)

    def entropy(self) -> Tensor:
        alpha = self.concentration.double()
        total = alpha.sum(-1, keepdim=True)
        spread = (1 - alpha) * (digamma_rest(alpha) - digamma_rest(total))
        result = (lgamma_rest(alpha) + spread + alpha.log() - total.log()).sum(-1) - lgamma_rest(total.squeeze(-1))
        return rounded_like(result, self.concentration)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.concentration,)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        (alpha,) = natural_params
        return alpha.lgamma().sum(-1) - alpha.sum(-1).lgamma()
