"""The Pareto distribution."""

from __future__ import annotations

import math
from typing import ClassVar

from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Value
from rtensor.distributions._stable import kept_positive, log_ratio, times
from rtensor.distributions.constraints import Constraint
from rtensor.distributions.exponential import Exponential
from rtensor.distributions.transformed_distribution import TransformedDistribution
from rtensor.distributions.transforms import AffineTransform, ExpTransform
from rtensor.distributions.utils import broadcast_all

__all__ = ["Pareto"]


class Pareto(TransformedDistribution):
    """Values from `scale` up, whose tail falls as the power `alpha`."""

    arg_constraints: ClassVar = {"alpha": constraints.positive, "scale": constraints.positive}

    def __init__(self, scale: Value, alpha: Value, validate_args: bool | None = None) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        base = Exponential(self.alpha, validate_args=False)
        super().__init__(base, [ExpTransform(), AffineTransform(0, self.scale)], validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Constraint:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        alpha = where(self.alpha > 1, self.alpha, 2)
        return where(self.alpha > 1, self.scale * (alpha / (alpha - 1)), math.inf)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def stddev(self) -> Tensor:
        alpha = where(self.alpha > 2, self.alpha, 3)
        return where(self.alpha > 2, self.scale / (alpha - 1) * (alpha / (alpha - 2)).sqrt(), math.inf)

    @property
    def variance(self) -> Tensor:
        return where(self.alpha > 2, where(self.alpha > 2, self.stddev, 0).square(), math.inf)

    def _from_base(self, value: Tensor) -> Tensor:
        return kept_positive(self.scale * value.exp())

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logs = self.alpha.log() - self.scale.log() - times(self.alpha + 1, log_ratio(value, self.scale))
        return where(value < self.scale, -math.inf, logs)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self.base_dist.cdf(log_ratio(value.maximum(self.scale), self.scale))

    def entropy(self) -> Tensor:
        return log_ratio(self.scale, self.alpha) + 1 + self.alpha.reciprocal()
