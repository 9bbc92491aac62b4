"""The distribution of the reciprocal of a gamma deviate."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Value, of_base
from rtensor.distributions._gamma import log_gamma_density
from rtensor.distributions._stable import digamma_rest, lgamma_rest, log_ratio, rounded_like
from rtensor.distributions.gamma import Gamma
from rtensor.distributions.transformed_distribution import TransformedDistribution
from rtensor.distributions.transforms import PowerTransform

__all__ = ["InverseGamma"]


class InverseGamma(TransformedDistribution):
    """The reciprocal of a `Gamma(concentration, rate)`."""

    has_rsample = True
    arg_constraints: ClassVar = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.positive
    concentration: Tensor = of_base("concentration", "That of the reciprocal.")
    rate: Tensor = of_base("rate", "That of the reciprocal.")

    def __init__(self, concentration: Value, rate: Value, validate_args: bool | None = None) -> None:
        base = Gamma(concentration, rate, validate_args=False)
        super().__init__(base, PowerTransform(-base.rate.new_ones(())), validate_args)

    @property
    def mean(self) -> Tensor:
        exists = self.concentration > 1
        return where(exists, self.rate / where(exists, self.concentration - 1, 1), math.inf)

    @property
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Tensor:
        exists = self.concentration > 2
        alpha = where(exists, self.concentration, 3)
        return where(exists, (self.rate / (alpha - 1)).square() / (alpha - 2), math.inf)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        x = value.double()
        logs = log_gamma_density(self.concentration.double(), self.rate.double(), x.reciprocal()) - 2 * x.log()
        return rounded_like(where((x == 0) | (x == math.inf), -math.inf, logs), self.rate, value)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        result = rtensor.special.gammaincc(self.concentration.double(), self.rate.double() / value.double())
        return rounded_like(result, self.rate, value)

    def entropy(self) -> Tensor:
        alpha = self.concentration.double()
        result = lgamma_rest(alpha) - (1 + alpha) * digamma_rest(alpha) + log_ratio(self.rate.double(), alpha)
        return rounded_like(result, self.rate)
