"""Shares made from Gaussian deviates."""

from __future__ import annotations

from typing import Any, ClassVar

from rtensor import Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Value
from rtensor.distributions.normal import Normal
from rtensor.distributions.transformed_distribution import TransformedDistribution
from rtensor.distributions.transforms import StickBreakingTransform

__all__ = ["LogisticNormal"]


class LogisticNormal(TransformedDistribution):
    """A `Normal(loc, scale)` through `StickBreakingTransform`: shares of 1, one more than the last size of `loc`."""

    has_rsample = True
    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.simplex
    base_dist: Any

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, validate_args)
        super().__init__(base if base.batch_shape else base.expand([1]), StickBreakingTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        """The mean of the Gaussian."""
        return self._normal.loc

    @property
    def scale(self) -> Tensor:
        """The standard deviation of the Gaussian."""
        return self._normal.scale

    @property
    def _normal(self) -> Normal:
        normal: Normal = self.base_dist.base_dist
        return normal
