"""The beta distribution."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor
from rtensor.distributions._arguments import POSITIVE, UNIT, Shape, Value, broadcast
from rtensor.distributions._gamma import log_dirichlet_density
from rtensor.distributions._stable import (
    rounded_like,
)
from rtensor.distributions.dirichlet import Dirichlet
from rtensor.distributions.distribution import Distribution

__all__ = ["Beta"]


class Beta(Distribution):
    """The first share of a `Dirichlet` over two."""

    _parameters: ClassVar = {"concentration1": POSITIVE, "concentration0": POSITIVE}
    _support = UNIT

    def __init__(self, concentration1: Value, concentration0: Value, validate_args: bool | None = None) -> None:
        self.concentration1, self.concentration0 = broadcast(concentration1, concentration0)
        super().__init__(self.concentration1.shape, (), validate_args)

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(rtensor.stack([self.concentration1, self.concentration0], -1), validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    @property
    def stddev(self) -> Tensor:
        return self._dirichlet.stddev[..., 0]

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._dirichlet.sample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        alpha, x = self._dirichlet.concentration, value.double()
        result = log_dirichlet_density(alpha.double(), rtensor.stack([x, 1 - x], -1))
        return rounded_like(result, alpha[..., 0], value)

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()
