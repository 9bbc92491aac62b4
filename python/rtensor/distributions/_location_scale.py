"""What the families with a location and a scale share."""

from __future__ import annotations

from typing import ClassVar

from rtensor import Tensor, where
from rtensor.distributions._arguments import POSITIVE, REAL, Value, broadcast
from rtensor.distributions.distribution import Distribution


class LocationScale(Distribution):
    has_rsample = True
    _parameters: ClassVar = {"loc": REAL, "scale": POSITIVE}

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _standardised(self, value: Tensor) -> Tensor:
        """An infinite value passes by the division, where it would make the gradient of `scale` NaN."""
        distance = value - self.loc
        is_infinite = distance.isinf()
        return where(is_infinite, distance, where(is_infinite, 0, distance) / self.scale)
