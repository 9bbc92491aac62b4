"""What the families with a location and a scale share."""

from __future__ import annotations

from typing import ClassVar

from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Value
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.utils import broadcast_all


class LocationScale(Distribution):
    has_rsample = True
    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _standardised(self, value: Tensor) -> Tensor:
        return standardised(value - self.loc, self.scale)


def standardised(distance: Tensor, scale: Tensor) -> Tensor:
    """An infinite distance passes by the division, where it would make the gradient of `scale` NaN."""
    is_infinite = distance.isinf()
    return where(is_infinite, distance, where(is_infinite, 0, distance) / scale)
