"""The Gumbel distribution."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Value
from rtensor.distributions._location_scale import standardised
from rtensor.distributions._stable import EULER
from rtensor.distributions.transformed_distribution import TransformedDistribution
from rtensor.distributions.transforms import AffineTransform, ExpTransform
from rtensor.distributions.uniform import Uniform
from rtensor.distributions.utils import broadcast_all

__all__ = ["Gumbel"]


class Gumbel(TransformedDistribution):
    """The limit of the greatest of many deviates with light tails. Its mode is `loc`."""

    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits = rtensor.finfo(self.loc.dtype)
        base = Uniform(rtensor.full_like(self.loc, limits.tiny), 1 - limits.eps, validate_args=False)
        log = ExpTransform().inv
        super().__init__(
            base, [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)], validate_args
        )

    @property
    def mean(self) -> Tensor:
        return self.loc + EULER * self.scale

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale * (math.pi / math.sqrt(6))

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    def _from_base(self, value: Tensor) -> Tensor:
        return self.icdf(value)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        distance = standardised(value - self.loc, self.scale)
        return where(distance == -math.inf, distance, -distance - (-distance).exp()) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        # Further to the left the result is 0, and an overflow would make its gradient NaN.
        return (-(-standardised(value - self.loc, self.scale).clamp(min=-7)).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + EULER)
