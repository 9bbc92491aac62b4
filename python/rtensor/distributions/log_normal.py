"""The distribution whose logarithm is Gaussian."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import rtensor
from rtensor import Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Value, of_base
from rtensor.distributions._stable import rounded_like
from rtensor.distributions.normal import Normal
from rtensor.distributions.transformed_distribution import TransformedDistribution
from rtensor.distributions.transforms import ExpTransform

__all__ = ["LogNormal"]


class LogNormal(TransformedDistribution):
    """The exponential of a `Normal(loc, scale)`."""

    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.positive
    has_rsample = True
    loc: Tensor = of_base("loc", "The mean of the logarithm.")
    scale: Tensor = of_base("scale", "The standard deviation of the logarithm.")

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args=False), ExpTransform(), validate_args)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "base_dist" not in state:  # format version 1
            state = state | {"base_dist": Normal(state["loc"], state["scale"], False), "transforms": [ExpTransform()]}
        self._set_state(state)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    def _log_variance(self) -> Tensor:
        square = self.scale.double().square()
        return 2 * (self.loc.double() + square) + (-(-square).expm1()).log()

    @property
    def variance(self) -> Tensor:
        return rounded_like(self._log_variance().exp(), self.loc, self.scale)

    @property
    def stddev(self) -> Tensor:
        return rounded_like((self._log_variance() / 2).exp(), self.loc, self.scale)

    def _from_base(self, value: Tensor) -> Tensor:
        limits = rtensor.finfo(value.dtype)
        greatest = math.log(limits.max) * (1 - limits.eps)
        return value.clamp(max=greatest).exp().clamp(min=limits.tiny * limits.eps)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self.base_dist.log_prob(value.log()) - value.log()

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self.base_dist.cdf(value.log())

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf(value).exp()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc
