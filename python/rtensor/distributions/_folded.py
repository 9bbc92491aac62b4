"""What the absolute values of symmetric distributions share."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import of_base
from rtensor.distributions.transformed_distribution import TransformedDistribution


class Folded(TransformedDistribution):
    has_rsample = True
    arg_constraints: ClassVar = {"scale": constraints.positive}
    support = constraints.nonnegative
    scale: Tensor = of_base("scale", "That of the distribution before it is folded.")

    @property
    def mode(self) -> Tensor:
        return rtensor.zeros_like(self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return where(value < 0, -math.inf, self.base_dist.log_prob(value) + math.log(2))

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)
