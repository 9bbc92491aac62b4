"""Batch dimensions taken as part of one event."""

from __future__ import annotations

from typing import ClassVar, Self

from rtensor import Size, Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape
from rtensor.distributions.constraints import Constraint
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.utils import _sum_rightmost

__all__ = ["Independent"]


class Independent(Distribution):
    """Takes the last dimensions of a distribution's batch as part of its event, so that `log_prob` sums over them."""

    arg_constraints: ClassVar[dict[str, Constraint]] = {}

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        shape, rank = (
            (*base_distribution.batch_shape, *base_distribution.event_shape),
            len(base_distribution.batch_shape),
        )
        if not 0 <= reinterpreted_batch_ndims <= rank:
            raise ValueError(f"Independent: expected from 0 to {rank} dimensions, got {reinterpreted_batch_ndims}")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        kept = rank - reinterpreted_batch_ndims
        super().__init__(shape[:kept], shape[kept:], validate_args)

    def __class_getitem__(cls, base: object) -> type[Self]:
        return cls

    @property
    def has_rsample(self) -> bool:  # type: ignore[override]
        return self.base_dist.has_rsample

    @property
    def has_enumerate_support(self) -> bool:  # type: ignore[override]
        return not self.reinterpreted_batch_ndims and self.base_dist.has_enumerate_support

    @constraints.dependent_property
    def support(self) -> Constraint:
        count = self.reinterpreted_batch_ndims
        return constraints.independent(self.base_dist.support, count) if count else self.base_dist.support

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise self._lacks("enumerate_support over the combinations of several values")
        return self.base_dist.enumerate_support(expand)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    @property
    def stddev(self) -> Tensor:
        return self.base_dist.stddev

    def expand(self, batch_shape: Shape, _instance: Self | None = None) -> Self:
        result = super().expand(batch_shape, _instance)
        result.base_dist = self.base_dist.expand(
            Size((*batch_shape, *self.event_shape[: self.reinterpreted_batch_ndims]))
        )
        return result

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"
